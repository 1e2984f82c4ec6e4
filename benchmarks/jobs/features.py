"""Each feature and front on each shape of input, from a fresh process and an empty cache to its whole result.

The sides do different work, so there is no ratio. A side that is slow on one shape stands out in its row.
"""

from __future__ import annotations

import collections
import csv
import itertools
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Side
from benchmarks.jobs.shapes import BERT, SHAPES, write_files

BATCH_SIZE, WIDTH = 64, 128


def job(corpus: Corpus, shape: str, name: str = "en.txt") -> Job:
    sides = [
        Side(title, timed, {"work": work.__name__}, needs=needs, setups=[write_files, write_vocabularies])
        for title, work, *needs in [
            (OURS, words),
            ("map and filter", python_functions),
            ("CausalLM", packed),
            ("MaskedLM", masked),
            ("torchtext front", torchtext_front, "torch"),
            ("tfds front", tfds_front),
            ("tfnlp front", tfnlp_front),
            ("create-pretraining-data", records),
            ("inspect", inspect),
            ("export", export),
        ]
    ]
    options = {"shape": shape, "tokenizer": corpus.tokenizer(BERT)}
    return Job(f"Features and fronts on the shape {shape!r}", corpus.file(name), "s", sides, (), options)


def write_vocabularies(run: Run) -> None:
    import textfeed

    pieces = textfeed.Text(run.options["tokenizer"]).vocab.tokens
    (run.kept / "pieces").write_text("\n".join(pieces) + "\n", "utf-8")
    counts = collections.Counter(re.findall(r"\w+", run.file.read_text("utf-8")))
    (run.kept / "words").write_text(" ".join(word for word, _ in counts.most_common(20_000)), "utf-8")


def timed(run: Run, work: str) -> dict[str, Any]:
    function: Callable[[Run, str], Any] = globals()[work]
    batches = sum(1 for _ in function(run, str(run.kept / "*.txt*")))
    run.stop()
    return {"batches": batches}


def words(run: Run, files: str) -> Any:
    import textfeed

    encoded = textfeed.read(files).encode(text=textfeed.Text("basic_english"))
    return textfeed.Loader(encoded, BATCH_SIZE, shuffle=True, bucket=True)


def python_functions(run: Run, files: str) -> Any:
    import textfeed

    textfeed.read(files).filter(lambda row: len(row["text"]) > 3).map(
        lambda row: {"text": row["text"].lower()}
    )
    return ()


def _with_task(run: Run, files: str, task: str) -> Any:
    import textfeed

    encoded = textfeed.read(files).encode(text=textfeed.Text(run.options["tokenizer"]))
    return textfeed.Loader(
        encoded, BATCH_SIZE, shuffle=True, task=getattr(textfeed.tasks, task)("text", WIDTH)
    )


def packed(run: Run, files: str) -> Any:
    return _with_task(run, files, "CausalLM")


def masked(run: Run, files: str) -> Any:
    return _with_task(run, files, "MaskedLM")


def torchtext_front(run: Run, files: str) -> Any:
    from textfeed.torchtext import data

    field, plain = data.Field(tokenize="basic_english"), {"quoting": csv.QUOTE_NONE}
    dataset = data.TabularDataset(files, "tsv", [("text", field)], csv_reader_params=plain)
    field.build_vocab(dataset)
    return data.BucketIterator(dataset, BATCH_SIZE, sort_key=lambda example: len(example.text))


def tfds_front(run: Run, files: str) -> Any:
    from textfeed import tfds

    encoder = tfds.features.text.TokenTextEncoder((run.kept / "words").read_text("utf-8").split())
    return encoder.encode_dataset(tfds.TextLineDataset(files)).shuffle(1000).padded_batch(BATCH_SIZE)


def tfnlp_front(run: Run, files: str) -> Any:
    from textfeed.tfnlp import pretrain_text_dataloader as module

    config = module.BertPretrainTextDataConfig(
        input_path=files, file_type="text", vocab_file_path=str(run.kept / "pieces"), seq_length=WIDTH,
        global_batch_size=BATCH_SIZE, is_training=False, drop_remainder=False,
    )  # fmt: skip
    return module.BertPretrainTextDataLoader(config).load(to="numpy")


def _command(*arguments: Any) -> Any:
    from textfeed.cli import main

    if main(list(map(str, arguments))):
        raise RuntimeError("the command failed")
    return ()


def records(run: Run, files: str) -> Any:
    flags = {"input_file": files, "output_file": run.scratch / "records", "vocab_file": run.kept / "pieces"}
    flags |= {"do_lower_case": False, "dupe_factor": 1}
    return _command("create-pretraining-data", *itertools.starmap("--{}={}".format, flags.items()))


def inspect(run: Run, files: str) -> Any:
    return _command("inspect", files, "--tokenizer", run.options["tokenizer"])


def export(run: Run, files: str) -> Any:
    return _command(
        "export", files, "--tokenizer", run.options["tokenizer"], "-o", run.scratch / "ids.parquet"
    )


JOBS = {f"features-{shape}": partial(job, shape=shape) for shape in SHAPES} | {
    "features-chinese": partial(job, shape="lines", name="zh.txt")
}
