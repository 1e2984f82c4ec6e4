"""Every original template in the `trl` wheel, beside transformers and TRL's patched copy of it."""

import importlib.util
import itertools
import random
from pathlib import Path

import pytest

import textfeed
from tests.chat_fixtures import MASK, answers, chat, write_tokenizer
from textfeed import Build, Text
from textfeed.encoding.chat.segments import Segments
from textfeed.encoding.chat.stencils import Stencils
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.encoding.chat.turns import Row, Turns
from textfeed.errors import DataError

pytestmark = pytest.mark.slow

CALL = {"type": "function", "id": "abcdefgh1", "function": {"name": "fn", "arguments": {"k": "v", "n": 2}}}
PARAMETERS = {
    "type": "object",
    "properties": {"k": {"type": "string", "description": "key"}},
    "required": ["k"],
}
TOOLS = [{"type": "function", "function": {"name": "fn", "description": "Do", "parameters": PARAMETERS}}]
RESULT = {"role": "tool", "name": "fn", "tool_call_id": "abcdefgh1", "content": "Result."}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
THINKING = {"role": "assistant", "content": "Yes.", "thinking": "Hmm.", "reasoning_content": "Hmm."}
# Each with a text that shows whether a template has what the row needs.
ROWS = [
    (chat("Why?", "Yes."), ""),
    (chat("Why?", "Yes.", "And?", "Yes.", "So", "Yes."), ""),
    ([{"role": "system", "content": "Be brief."}, *chat("Why?", "Yes.", "And?", "Yes.")], "Be brief."),
    ([*chat("Why?"), THINKING, *chat("And?"), THINKING], "Hmm."),
    ([*chat("Why?"), CALLING, RESULT, THINKING | {"thinking": None, "reasoning_content": None}], "Result."),
]
# These twins do not learn the reasoning, or not the `</think>` that stands for dropped reasoning.
OTHER_MASKS = {
    *((name, 3) for name in ("laguna", "laguna_v2", "minicpmv4_7", "qwen3_5_nothink")),
    *itertools.product(("deepseekv4_1_flash", "deepseekv4_1_flash_1017"), (1, 2, 3)),
}


@pytest.fixture(scope="module")
def originals():
    if not (trl := importlib.util.find_spec("trl")):
        pytest.skip("trl is not installed")
    folder = Path(trl.origin).with_name("chat_templates")
    return sorted(path for path in folder.glob("*.jinja") if not path.stem.endswith("_training"))


def random_chats(count):
    rng, words = (
        random.Random(0),
        ["Yes.", "/no_think", "<b>", "<tool_response>", "</tool_response>", " ", "\n", '"é'],
    )
    text = lambda: "".join(rng.choices(words, k=rng.randint(0, 1))) + "zq" + rng.choice(words)  # noqa: E731
    return [chat(text(), text()) for _ in range(count)]


def test_ids_equal_those_of_transformers_and_masks_those_of_the_twins(originals, tmp_path):
    model = write_tokenizer(tmp_path / "model")
    tokenizer = pytest.importorskip("transformers").TokenizersBackend.from_pretrained(model)
    differences, compared = set(), 0

    def reference(path, messages, tools):
        """None if the template refuses the row, in either form."""
        given = [{key: value for key, value in each.items() if value is not None} for each in messages]
        parts = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in given]
        source = path.read_text()
        options = {"chat_template": source, "return_assistant_tokens_mask": "endgeneration" in source}
        for form in (given, parts):
            try:
                found = tokenizer.apply_chat_template(form, tools, **options)
            except Exception:
                continue
            if messages[-1]["content"].strip() in tokenizer.decode(found["input_ids"]):
                return found
        return None

    for path in originals:
        cases = []
        for number, (messages, sign) in enumerate([*ROWS, *((each, "") for each in random_chats(4))]):
            tools = TOOLS if number == 4 and "tools" in path.read_text() else None
            expected = reference(path, messages, tools)
            shown = tokenizer.decode(expected["input_ids"]) if expected else ""
            assert expected or number > 1, path.stem
            if expected and sign in shown and (number != 4 or shown.rfind("fn") > shown.find("Why?")):
                cases.append((number, {"messages": messages, "tools": tools}, expected["input_ids"]))
        raw = textfeed.read([row for _, row, _ in cases])
        dataset = raw.encode(Build(cache=False, workers=1), messages=Text(model, chat_template=path))
        twin = path.with_stem(path.stem + "_training")
        for (number, row, expected), found, learned in zip(cases, dataset, answers(dataset), strict=True):
            ids = found["messages"].tolist()
            assert ids[: len(expected)] == expected, (path.stem, number)
            assert tokenizer.decode(ids[len(expected) :]) in ("", "<|user|>"), (path.stem, number)
            if number < len(ROWS):
                assert "".join(learned).count("Yes.") == str(row["messages"]).count("Yes."), (
                    path.stem,
                    number,
                )
                assert not any(text in "".join(learned) for text in ("Why?", "And?", "Result.", "Be brief."))
                patched = reference(twin, row["messages"], row["tools"]) if twin.exists() else None
                if patched and patched["input_ids"] == ids:
                    compared += 1
                    if patched["assistant_masks"] != found[MASK].tolist():
                        differences.add((path.stem, number))
    assert differences <= OTHER_MASKS
    assert compared > 2 * len(originals) > 200


def test_new_layouts_get_the_spans_that_each_gets_alone(originals, monkeypatch):
    monkeypatch.setattr("textfeed.encoding.chat.stencils.ROWS_BEFORE_A_STENCIL", 12)
    steps = [[], [CALLING, RESULT], [CALLING, RESULT] * 2]
    exchanges = [[*chat("Why?"), *each, chat("", "Yes.")[1]] for each in steps]
    rows = [Row([*itertools.chain(*each)], TOOLS) for each in itertools.product(exchanges, repeat=3)]
    served, cut = [], Segments.cut
    monkeypatch.setattr(Segments, "cut", lambda *args: served.append(cut(*args)) or served[-1])
    for path in originals[::5]:
        template = ChatTemplate(
            path.read_text(), "", {"bos_token": "", "eos_token": "</s>"}, "2020-01-01", {}
        )
        stencils = Stencils(turns := Turns(template, "", "answers", False))
        for row in rows:
            try:
                expected = turns(row).spans
            except DataError:
                break
            assert stencils(row)[0] == expected, path.stem
    assert sum(map(bool, served)) > 100
