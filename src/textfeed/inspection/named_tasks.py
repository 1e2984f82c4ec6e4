"""Building a task for the inspected columns from a name such as `masked-lm`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from textfeed import tasks
from textfeed.batching.task import Task
from textfeed.encoding import Feature, Text
from textfeed.encoding.alignment.columns import Align
from textfeed.errors import UsageError, check_choice
from textfeed.reading.tables.columns import fold

# Each task, and the fewest and the most text columns that it takes.
TASKS: dict[str, tuple[Callable[..., Task], int, int]] = {
    "causal-lm": (tasks.CausalLM, 1, 1),
    "chat": (tasks.Chat, 1, 1),
    "preference": (tasks.Preference, 1, 2),
    "masked-lm": (tasks.MaskedLM, 1, 1),
    "classify": (tasks.Classify, 1, 2),
    "tag": (tasks.Tag, 1, 1),
    "qa": (tasks.QA, 2, 2),
}


def named_task(
    name: str,
    features: Mapping[str, Feature],
    columns: list[str],
    seq_length: int | None,
    overflow: str | None = None,
) -> Task:
    make, fewest, most = TASKS[check_choice("task", name, tuple(TASKS))]
    texts = [column for column, each in features.items() if isinstance(each, Text)]
    target = next((column for column in features if column not in texts), None)
    if not fewest <= len(texts) <= most:
        wanted = {(1, 1): "one text column", (1, 2): "one text column or two", (2, 2): "two text columns"}
        raise UsageError(f"the task {name} takes {wanted[fewest, most]}, not {texts}")
    options: dict[str, Any] = {} if seq_length is None else {"seq_length": seq_length}
    if overflow is not None:
        if "overflow" not in inspect.signature(make).parameters:
            raise UsageError(f"the task {name} has no overflow=")
        options["overflow"] = overflow
    if name == "qa":
        texts.sort(key=lambda column: "question" not in fold(column))
        options["answers"] = "answers" if "answers" in columns else None
        options |= {"max_question": min(64, seq_length // 2 or 1)} if seq_length else {}
    elif name == "preference" and len(texts) == 1:
        options["label"] = target or "label"
    elif name == "preference":
        texts.sort(key=lambda column: "rejected" in fold(column))
    elif name == "classify":
        options["label"] = target
    elif name == "tag":
        options["tags"] = target
    return make(*texts, **options)


def alignment_for(task: Task | None) -> Align | None:
    return "words" if isinstance(task, tasks.Tag) else "characters" if isinstance(task, tasks.QA) else None
