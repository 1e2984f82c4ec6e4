"""Which column plays which part in a row."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from textfeed.errors import UsageError, show, show_all
from textfeed.reading.tables.columns import fold

# From each part that a row has, named as the arguments of `as_chat` are, to its column.
Form = dict[str, str]

USUAL_NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "prompt": ("prompt", "instruction", "question", "query", "problem"),
    "input": ("input", "context"),
    "completion": ("completion", "output", "response", "answer", "solution"),
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "chosen": ("chosen", "chosen_messages", "chosen_response", "preferred_output"),
    "rejected": ("rejected", "rejected_messages", "rejected_response", "non_preferred_output"),
    "label": ("label", "kto_tag"),
    "tools": ("tools", "functions"),
    "text": ("text",),
}
# Beside other prompts, as in data for reinforcement learning, these are a reference and no completion.
_REFERENCES, _QUESTIONS = ("answer", "solution"), ("question", "problem")


@dataclass(frozen=True)
class Names:
    """The user's arguments: for some parts a column's name, or False to do without the part."""

    given: Mapping[str, str | bool]

    def of(self, part: str, columns: Collection[str]) -> list[str]:
        """Those of `columns` that may play the part."""
        if part in self.given:
            name = self.given[part]
            alike = [each for each in columns if isinstance(name, str) and fold(each) == fold(name)]
            return [str(name)] if name in alike else alike
        taken = {fold(name) for name in self.given.values() if isinstance(name, str)}
        return [each for each in columns if fold(each) in USUAL_NAMES[part] and fold(each) not in taken]

    def candidates(self, columns: Collection[str]) -> list[str]:
        return list(dict.fromkeys(name for part in USUAL_NAMES for name in self.of(part, columns)))

    def form(self, filled: Collection[str]) -> Form:
        """The form of a row that has values in these columns. It is empty if no form fits."""
        found = {part: names for part in USUAL_NAMES if (names := self.of(part, filled))}
        has_question = "prompt" not in self.given and any(
            fold(name) in _QUESTIONS for name in found.get("prompt", ())
        )
        if "completion" in found and "completion" not in self.given:
            surer = [name for name in found["completion"] if fold(name) not in _REFERENCES]
            found["completion"] = surer or (found["completion"] if has_question else [])
        if not found.keys() & {"prompt", "messages"} and "input" in found:
            found["prompt"] = found.pop("input")
        parts = self._parts({part for part, names in found.items() if names})
        for part in parts:
            if len(found[part]) > 1:
                raise UsageError(
                    f"as_chat could take the {part} from any of the columns {show_all(found[part])}; "
                    f"name one, as in {part}={show(found[part][0])}"
                )
        return {part: found[part][0] for part in parts}

    def _parts(self, found: set[str]) -> list[str]:
        named = found & self.given.keys()
        if named & {"completion", "text"}:
            found = found - ({"chosen", "rejected"} - named)
        if "text" in named:
            return ["text"]
        if found & {"chosen", "rejected"}:
            found = found - {"completion", "label"}
        if found >= {"messages", "prompt"}:  # Many datasets repeat the first message as `prompt`.
            if "completion" in found and not named & {"messages", "prompt", "completion"}:
                raise UsageError(
                    "as_chat found both whole conversations, and prompts with completions. Choose with "
                    "messages= or with prompt="
                )
            wants_prompt = named & {"prompt", "completion"} or found & {"chosen", "rejected"}
            found = found - {"messages" if wants_prompt and "messages" not in named else "prompt"}
        if "messages" in named and "completion" not in named:
            found = found - {"completion"}
        if "prompt" not in found:
            found = found - {"input"}
        if not found & {"messages", "prompt", "chosen", "rejected"}:
            return ["text"] if "text" in found and "completion" not in found else []
        return [part for part in USUAL_NAMES if part in found - {"text"}]


def unknown_form(columns: Collection[str]) -> UsageError:
    return UsageError(
        f"as_chat knows no form with the columns {show_all(columns)}. Say which column is which: messages=, "
        "or prompt= and completion=, or chosen= and rejected=, or text= for plain documents"
    )
