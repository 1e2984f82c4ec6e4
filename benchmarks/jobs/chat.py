"""Conversations through a chat template to ids."""

import itertools
import json
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, PREPARING_MEMORY, Job, Ratio, Side
from benchmarks.jobs.subwords import batches_of_lines, nonsense, timed
from benchmarks.results import Rows

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PEER = "transformers, to memory and without a mask"


def job(template: str | None, corpus: Corpus) -> Job:
    source = corpus.file("en.txt")
    file = corpus.scratch / f"conversations-from-{source.stem}.jsonl"
    with source.open(encoding="utf-8") as lines, file.open("w", encoding="utf-8") as output:
        output.writelines(f"{line}\n" for line in _conversations(lines))
    needs = ["jinja2", *(["trl"] if template else [])]
    sides = [Side(OURS, ours, needs=needs), Side(PEER, transformers_side, peer="transformers", needs=needs)]
    shown = f" with the template {template}" if template else ""
    title = f"{MODEL}{shown}, to ids and the assistant's mask on disk, beside apply_chat_template"
    options = {"tokenizer": corpus.tokenizer(MODEL), "template": template}
    return Job(title, file, "MB/s", sides, [Ratio(PEER, 20, 50), PREPARING_MEMORY], options, warms_up=False)


def _template(run: Run) -> str | None:
    """One of those in the `trl` wheel, or None for the tokenizer's own."""
    if (name := run.options["template"]) is None:
        return None
    return Path(metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")).read_text(
        "utf-8"
    )


def _conversations(lines: Iterable[str]) -> Iterator[str]:
    """Each line is a message. Conversations have one, two or three exchanges, in turn."""
    texts = filter(None, map(str.strip, lines))
    for count in itertools.cycle([2, 4, 6]):
        if len(contents := list(itertools.islice(texts, count))) < count:
            return
        turns = zip(itertools.cycle(["user", "assistant"]), contents)
        yield json.dumps(
            {"messages": [{"role": role, "content": text} for role, text in turns]}, ensure_ascii=False
        )


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    run.start()
    text = textfeed.Text(run.options["tokenizer"], chat_template=_template(run))
    warm_up = list(_conversations(nonsense()))
    dataset, figures = timed(run, lambda file: textfeed.read(file).encode(messages=text), warm_up)
    return figures | {"digest": Rows.of_arrow(dataset.to_arrow()["messages"]).digest()}


def transformers_side(run: Run) -> dict[str, Any]:
    import numpy as np
    import orjson
    from transformers import PreTrainedTokenizerFast

    run.start()
    # Not AutoTokenizer, whose class for this model drops a rule of the tokenizer's file.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(Path(run.options["tokenizer"]).parent)
    tokenizer.chat_template = _template(run) or tokenizer.chat_template

    def encode(file: Path) -> list[Rows]:
        batches = ([orjson.loads(line)["messages"] for line in lines] for lines in batches_of_lines(file))
        return [Rows.of_lists(tokenizer.apply_chat_template(batch, return_dict=False)) for batch in batches]

    parts, figures = timed(run, encode, list(_conversations(nonsense())))
    return figures | {"digest": Rows(*map(np.concatenate, zip(*parts, strict=True))).digest()}


JOBS = {"chat": partial(job, None), "chat-qwen3": partial(job, "qwen3")}
