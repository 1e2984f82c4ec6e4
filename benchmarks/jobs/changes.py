"""A run on 100 million short rows that has changed its settings 20 times."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from benchmarks.child import Run
from benchmarks.job import Job, Limit, Side
from benchmarks.jobs import scale

if TYPE_CHECKING:
    from benchmarks.corpus import Corpus

CHANGES = 20
# After so few steps, each change falls into a window that still holds pieces of all earlier ones.
STEPS = 3


def job(corpus: Corpus) -> Job:
    base = scale.job(corpus)
    sides = [
        Side(f"{layout}, {name}", first_batch, {"layout": layout, "change": change}, setups=[build])
        for layout in scale.LAYOUTS
        for name, change in (("restored", CHANGES), ("changed again", CHANGES + 1))
    ]
    targets = [Limit(side.name, *limit) for side in sides for limit in (("seconds", 1), ("state kB", 20))]
    return Job(f"to the first batch after {CHANGES} changes", base.file, "s", sides, targets, base.options)


def _loader(run: Run, layout: str, change: int) -> Any:
    import textfeed

    dataset = textfeed.open(run.kept / "rows")
    half = len(dataset) // 2
    data = textfeed.mix({"a": dataset[:half], "b": dataset[half:]}, [1 + change % 3, 2])
    if layout == "bucketed":
        return textfeed.Loader(data, 32 + change, shuffle=True, bucket=True)
    return textfeed.Loader(data, 32, shuffle=True, task=textfeed.tasks.CausalLM("text", 1024 + 64 * change))


def build(run: Run) -> None:
    scale.repeated(run, scale.REPEATS).save(run.kept / "rows")
    for layout in scale.LAYOUTS:
        state = None
        for change in range(CHANGES + 1):
            loader = _loader(run, layout, change)
            if state:
                loader.continue_from(state)
            loader.skip(STEPS)
            state = loader.state_dict()
        (run.kept / f"{layout}.json").write_text(json.dumps(state))


def first_batch(run: Run, layout: str, change: int) -> dict[str, Any]:
    loader = _loader(run, layout, change)
    loader.continue_from(json.loads((run.kept / f"{layout}.json").read_text()))
    next(iter(loader))
    run.stop()
    return {"state kB": len(json.dumps(loader.state_dict())) / 1000}


JOBS = {"changes": job}
