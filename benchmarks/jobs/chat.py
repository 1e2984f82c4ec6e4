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
# The peer keeps one rate throughout, so it gets the head of the file. The ids of those rows are compared.
SAMPLE_BYTES = 8 << 20


def job(template: str | None, corpus: Corpus, *, has_tools: bool = False) -> Job:
    source = corpus.file("en.txt")
    file, sample = (corpus.scratch / f"{name}-{has_tools}.jsonl" for name in ("conversations", "sample"))
    with source.open(encoding="utf-8") as lines, file.open("w", encoding="utf-8") as output:
        output.writelines(f"{line}\n" for line in _conversations(lines, has_tools))
    with file.open("rb") as rows:
        sample.write_bytes(b"".join(sampled := rows.readlines(SAMPLE_BYTES)))
    needs = ["jinja2", *(["trl"] if template else [])]
    sides = [
        Side(OURS, ours, needs=needs),
        Side(PEER, transformers_side, peer="transformers", needs=needs, file=sample),
    ]
    shown = (f" with the template {template}" if template else "") + " and tool calls" * has_tools
    title = f"{MODEL}{shown}, to ids and the assistant's mask on disk, beside apply_chat_template"
    options = {"tokenizer": corpus.tokenizer(MODEL), "template": template}
    options |= {"has_tools": has_tools, "sampled": len(sampled)}
    return Job(title, file, "MB/s", sides, [Ratio(PEER, 20, 50), PREPARING_MEMORY], options, warms_up=False)


def _template(run: Run) -> str | None:
    """One of those in the `trl` wheel, or None for the tokenizer's own."""
    if (name := run.options["template"]) is None:
        return None
    return Path(metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")).read_text(
        "utf-8"
    )


def _conversations(lines: Iterable[str], has_tools: bool) -> Iterator[str]:
    """Each line is a message. Conversations have one, two or three exchanges, in turn."""
    texts = filter(None, map(str.strip, lines))
    for count in itertools.cycle([2, 4, 6]):
        if len(contents := list(itertools.islice(texts, count))) < count:
            return
        turns = zip(itertools.cycle(["user", "assistant"]), contents)
        row = {"messages": [{"role": role, "content": text} for role, text in turns]}
        yield json.dumps(_with_call(row["messages"]) if has_tools else row, ensure_ascii=False)


def _with_call(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """The first question gets a tool of its own, a call and a result."""
    question, *rest = messages
    text = question["content"]
    name, types = f"look_up_{len(text)}", {"query": {"type": "string"}, "limit": {"type": "integer"}}
    tool = {"name": name, "description": text[:80], "parameters": {"type": "object", "properties": types}}
    function = {"name": name, "arguments": {"query": text[-40:], "limit": len(text)}}
    call = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": function}]}
    result = {"role": "tool", "content": text[:200]}
    return {"messages": [question, call, result, *rest], "tools": [{"type": "function", "function": tool}]}


def ours(run: Run) -> dict[str, Any]:
    import textfeed

    run.start()
    text = textfeed.Text(run.options["tokenizer"], chat_template=_template(run))
    warm_up = list(_conversations(nonsense(), run.options["has_tools"]))
    dataset, figures = timed(run, lambda file: textfeed.read(file).encode(messages=text), warm_up)
    return figures | {
        "digest": Rows.of_arrow(dataset[: run.options["sampled"]].to_arrow()["messages"]).digest()
    }


def transformers_side(run: Run) -> dict[str, Any]:
    import numpy as np
    import orjson
    from transformers import PreTrainedTokenizerFast

    run.start()
    # Not AutoTokenizer, whose class for this model drops a rule of the tokenizer's file.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(Path(run.options["tokenizer"]).parent)
    tokenizer.chat_template = _template(run) or tokenizer.chat_template

    def ids_of(rows: list[dict[str, Any]]) -> Any:
        apply = tokenizer.apply_chat_template
        if not run.options["has_tools"]:
            return apply([row["messages"] for row in rows], return_dict=False)
        # One call takes one list of tools, so only the tokenizing can be done in batches.
        texts = [apply(row["messages"], tools=row["tools"], tokenize=False) for row in rows]
        return tokenizer(texts, add_special_tokens=False)["input_ids"]

    def encode(file: Path) -> list[Rows]:
        return [Rows.of_lists(ids_of(list(map(orjson.loads, lines)))) for lines in batches_of_lines(file)]

    parts, figures = timed(run, encode, list(_conversations(nonsense(), run.options["has_tools"])))
    return figures | {"digest": Rows(*map(np.concatenate, zip(*parts, strict=True))).digest()}


JOBS = {
    "chat": partial(job, None),
    "chat-qwen3": partial(job, "qwen3"),
    "chat-tools": partial(job, "qwen3", has_tools=True),
}
