"""The everyday operations on rows that are in the cache already, beside `datasets`.

Both libraries put some work off, so each side ends by reading a column of its result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side

PREMISE, TEXT, LABEL = "premise", "hypothesis", "label"
_WARM_UP_ROWS = 100


def _is_long() -> Any:
    import pyarrow.compute as pc

    return pc.utf8_length(pc.field(TEXT)) > 40


def _are_long(batch: Any) -> Any:
    import pyarrow.compute as pc

    return pc.greater(pc.utf8_length(batch[TEXT]), 40)


def _lowered(batch: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    return pa.table({TEXT: pc.utf8_lower(batch[TEXT])})


def _our_concat(data: Any) -> Any:
    import textfeed

    return textfeed.concat([data, data])


def _their_concat(data: Any) -> Any:
    import datasets

    return datasets.concatenate_datasets([data, data])


# Our call and theirs, which has the format "arrow".
_Call = Callable[[Any], Any]
OPERATIONS: dict[str, tuple[_Call, _Call]] = {
    "concat": (_our_concat, _their_concat),
    "columns": (
        lambda data: data.rename({PREMISE: "first"}).drop(LABEL),
        lambda data: data.rename_column(PREMISE, "first").remove_columns(LABEL),
    ),
    "shuffle": (lambda data: data.shuffle(seed=1), lambda data: data.shuffle(seed=1)),
    "sort": (lambda data: data.sort(TEXT), lambda data: data.sort(TEXT)),
    "filter": (lambda data: data.filter(_is_long()), lambda data: data.filter(_are_long, batched=True)),
    "map-batches": (
        lambda data: data.map_batches(_lowered),
        lambda data: data.map(_lowered, batched=True, remove_columns=data.column_names),
    ),
    "pandas": (lambda data: data.to_pandas(), lambda data: data.to_pandas()),
}


def job(name: str, corpus: Corpus) -> Job:
    sides = [Side(OURS, ours, needs=["pandas"]), Side("datasets", datasets_side, peer="datasets")]
    title = f"The operation {name}, and reading a column of its result"
    return Job(title, corpus.file("nli.jsonl"), "s", sides, [Ratio("datasets", goal=2)], {"name": name})


def _timed(run: Run, side: int, data: Any, column_of: _Call) -> dict[str, Any]:
    import pyarrow as pa
    import xxhash

    name = run.options["name"]

    def texts(rows: Any) -> Any:
        result = OPERATIONS[name][side](rows)
        return result[TEXT] if name == "pandas" else column_of(result)

    texts(data.select(range(_WARM_UP_ROWS)))  # Imports and compiled code.
    run.start()
    column = texts(data)
    run.stop()
    values = pa.chunked_array(column).to_pylist()
    return {
        "digest": xxhash.xxh3_64_hexdigest(
            "\n".join(sorted(values) if name == "shuffle" else values).encode()
        )
    }


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    data = textfeed.read(run.file)
    return _timed(run, 0, data[:], lambda result: result.select(TEXT).to_arrow()[TEXT])


def datasets_side(run: Run) -> dict[str, Any]:
    import datasets

    datasets.disable_progress_bars()
    data = datasets.Dataset.from_json(str(run.file), cache_dir=str(run.scratch)).with_format("arrow")
    return _timed(run, 1, data, lambda result: result.select_columns(TEXT)[:][TEXT])


JOBS = {f"rows-{name}": partial(job, name) for name in OPERATIONS}
