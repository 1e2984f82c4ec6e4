"""What is learned, what a row may hold, and rows that no template renders."""

import json
import re
from pathlib import Path

import pytest

import textfeed
from tests.chat_fixtures import answers, chat, configure, encoded, tagged, untagged
from textfeed import DataError, Loader, Text, UsageError
from textfeed.tasks import Chat

END = "<|im_end|>\n"
CALLS = untagged("chatml").replace("m.tool_calls | tojson", "m.tool_calls[0].function.arguments ARGUMENTS")


def calling(arguments):
    call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
    return [*chat("q"), {"role": "assistant", "content": None, "tool_calls": [call]}]


def texts(dataset):
    return list(map(dataset.features["messages"].decode, dataset["messages"]))


@pytest.mark.parametrize("form", [tagged, untagged])
def test_case_70_an_answer_without_weight_is_not_learned(model, form):
    rows = [chat("q", "a", "q", "b") for _ in range(4)]
    for row, weight in zip(
        rows, [{"weight": 0}, {"loss_weight": 0.0}, {"train": False}, {"weight": 1}], strict=True
    ):
        row[1] |= weight
    text = Text(model, chat_template=form("chatml"))
    assert answers(encoded(rows, text)) == [["b" + END]] * 3 + [["a" + END, "b" + END]]
    last = Text(model, chat_template=form("chatml"), loss_on="last_answer")
    assert answers(encoded(rows, last)) == [["b" + END]] * 4
    rows[2][3]["weight"] = 0.5
    with pytest.raises(DataError, match=r"row 2.*1 or 0, not 0\.5"):
        encoded(rows, text)


@pytest.mark.parametrize(
    "shown", ["m.content", "m.content if m.content is string", "m.content | map(attribute='text') | join"]
)
def test_case_71_parts_and_strings_suit_any_template(model, shown):
    parts = [{"type": "text", "text": "y"}, {"type": "text", "text": "es"}]
    text = Text(model, chat_template=untagged("chatml").replace("m.content", shown))
    assert answers(encoded([chat(parts, parts), chat("q", "yes")], text)) == [["yes" + END]] * 2
    with pytest.raises(DataError, match=r"row 0.*(leaves out|cannot be followed)"):
        encoded([chat([{"type": "image"}, *parts], "a")], text)


@pytest.mark.parametrize("shown", ["| tojson", "+ ''", ""])
def test_case_72_arguments_are_encoded_once(model, shown):
    template = CALLS.replace("ARGUMENTS", shown).replace(
        "{{ m.tool", "{{ m.tool_calls[0].function.name }}{{ m.tool"
    )
    rows = [calling('{"a": "é"}'), calling({"a": "é"})][: 1 + bool(shown)]
    assert answers(encoded(rows, Text(model, chat_template=template))) == [['f{"a": "é"}' + END]] * len(rows)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (calling({}), "the tool call 'f' of message 1"),
        ([*chat("q", "a"), {"role": "system", "content": "Be brief"}], "the content 'Be brief' of message 2"),
        (
            [*chat("q"), {"role": "assistant", "content": "a", "thinking": "so"}],
            "the reasoning 'so' of message 1",
        ),
    ],
)
def test_case_73_what_a_template_leaves_out_is_an_error(model, tmp_path, row, cause):
    configure(
        model, chat_template=untagged("llama2").replace("{% else %}", "{% elif m.role == 'assistant' %}")
    )
    old_reasoning = chat("q", "a", "q", "b")
    old_reasoning[1]["reasoning"] = "so"
    path = tmp_path / "chats.jsonl"
    path.write_text(
        "".join(json.dumps({"messages": each}) + "\n" for each in (old_reasoning, row, chat("q")))
    )
    with pytest.raises(DataError, match=f"line 2.* of .*model leaves out {cause}"):
        textfeed.read(path).encode(messages=Text(model))
    kept = textfeed.read(path, skip_bad_rows=True).encode(messages=Text(model))
    assert (answers(kept), kept.report.skipped) == ([[" a </s>", " b </s>"]], 2)


def test_case_74_variables_come_from_the_option_and_the_row(model, tmp_path):
    (path := tmp_path / "own.jinja").write_text("{{ mood }}{{ '!' if loud }}" + untagged("chatml"))
    cells = [None, {"mood": "sad", "unused": 1}, {"loud": False}]

    def moods(cells, **variables):
        rows = textfeed.read([{"messages": chat("q", "a"), "chat_template_kwargs": each} for each in cells])
        dataset = rows.encode(messages=Text(model, chat_template=path, chat_template_kwargs=variables))
        return [text.partition("<")[0] for text in texts(dataset)]

    assert moods(cells) == moods(map(json.dumps, cells)) == ["", "sad", ""]
    assert moods(cells, mood="glad", loud=True) == ["glad!", "sad!", "glad"]
    with pytest.raises(UsageError, match=r"'moods', which is no variable of .*own\.jinja"):
        moods(cells, moods=1)


def test_case_75_the_next_role_ends_an_answer(model):
    template = (
        "{% for m in messages %}{{ '<s>' if m.role == 'user' else '</s>' }}:{{ m.content }}{% endfor %}"
        "{{ '</s>:' if add_generation_prompt }}"
    )
    dataset = encoded([chat("q", "a", "q", "b")], Text(model, chat_template=template))
    assert (texts(dataset), answers(dataset)) == (["<s>:q</s>:a<s>:q</s>:b<s>"], [["a<s>", "b<s>"]])


def test_case_76_long_rows_are_known_before_the_first_step(model):
    dataset = encoded([chat("q", "a")] * 5000 + [chat("q" * 40, "a")], Text(model))
    for overflow in ("error", "truncate"):
        with pytest.raises(UsageError, match=r'row 5000: .*"drop"'):
            next(iter(Loader(dataset, 2, task=Chat(seq_length=32, overflow=overflow))))
    with pytest.warns(UserWarning, match="1"):
        loader = Loader(dataset, 100, task=Chat(seq_length=32, overflow="drop"))
    assert (loader.num_dropped, len(loader)) == (1, 50)


def test_prompts_end_where_an_answer_begins(model):
    text = Text(model, add_generation_prompt=True)
    for prompt in ("q", chat("q")):
        dataset = encoded([prompt], text)
        assert texts(dataset) == [f"<|im_start|>user\nq{END}<|im_start|>assistant\n"]
        assert dataset.columns == ["messages"]
        assert dataset.features["messages"].encode(prompt) == dataset[0]["messages"].tolist()
    with pytest.raises(DataError, match="cannot end in an answer"):
        encoded([chat("q", "a")], text)


def test_a_base_model_gets_prompt_and_completion_as_plain_text(model):
    forced = encoded([chat("Q: 1+1\n", "2</s>")], Text(model, chat_template=False))
    configure(model, chat_template=None)
    found = textfeed.read([{"prompt": "Q: 1+1\n", "completion": "2"}]).as_chat().encode(messages=Text(model))
    for dataset in (forced, found):
        assert (texts(dataset), answers(dataset)) == (["<s>Q: 1+1\n2</s>"], [["2</s>"]])


def test_documents_mix_with_conversations(model):
    text = Text(model)
    documents = textfeed.read([{"text": "the hen"}]).as_chat().encode(messages=text)
    (batch,) = Loader(textfeed.mix([encoded([chat("q", "a")], text), documents]), 2, task=Chat())
    learned = [text.decode(labels[labels >= 0]) for labels in batch["labels"]]
    assert sorted(learned) == ["a" + END, "the hen</s>"]


@pytest.mark.parametrize(
    ("heading", "prompt"),
    [
        ("[{{ loop.index }}/{{ m.role }}]", "[{{ messages | length + 1 }}/assistant]"),
        ("   <{{ m.role }}>", " <assistant>"),
    ],
)
def test_a_heading_that_is_numbered_or_indented_is_not_learned(model, heading, prompt):
    source = "{% for m in messages %}HEADING{{ m.content }}{{ '</s>' if loop.index is even }}{% endfor %}"
    source = source.replace("HEADING", heading) + "{% if add_generation_prompt %}" + prompt + "{% endif %}"
    dataset = encoded([chat("q", "a", "q", "b", "q", "c")], Text(model, chat_template=source))
    assert answers(dataset) == [["a</s>", "b</s>", "c</s>"]]


def test_arguments_that_a_message_quotes_are_not_taken_for_the_templates(model):
    row = calling('{"a":1}')
    row[0]["content"] = "Pass {'a': 1}."
    source = CALLS.replace("ARGUMENTS", "| tojson ~ m.tool_calls[0].function.name")
    source += "{{ '' if messages[0].content.isascii() }}"  # So that the row itself is rendered.
    assert '{"a": 1}' in answers(encoded([row], Text(model, chat_template=source)))[0][0]


def test_a_call_may_be_named_by_its_id(model):
    source = CALLS.replace("ARGUMENTS", "| tojson ~ m.tool_calls[0].id")
    row = calling({})
    row[1]["tool_calls"][0]["id"] = "functions.f:0"
    assert answers(encoded([row], Text(model, chat_template=source)))[0][0].endswith("functions.f:0" + END)
    row[1]["tool_calls"][0]["id"] = "call_0f"
    with pytest.raises(DataError, match="leaves out the tool call 'f'"):
        encoded([row], Text(model, chat_template=source))


def test_a_dataset_and_a_state_from_before_these_options_still_load():
    folder = Path(__file__).with_name("saved")
    saved, dataset = json.loads((folder / "run.json").read_text()), textfeed.open(folder / "dataset")
    loader = Loader(dataset, 2, task=Chat(seq_length=64, packing="best_fit"), shuffle=True)
    loader.load_state_dict(saved["state"])
    assert [batch["labels"].tolist() for batch in loader] == saved["labels"] != []
    assert answers(encoded([chat("q", "a")], dataset.features["messages"])) == [["a<|im_end|>"]]


def test_chat_version_1_gives_the_rows_of_the_first_release(model):
    old = textfeed.open(Path(__file__).with_name("saved") / "dataset")
    turns = [re.findall(r"<.im_start.>(\w+)\n(.*?)<.im_end.>", text, re.DOTALL) for text in texts(old)]
    rows = [[{"role": role, "content": content} for role, content in each] for each in turns]
    again = encoded(rows, Text(model, chat_version=1))
    assert (texts(again), answers(again)) == (texts(old), answers(old))
    state = json.loads((Path(__file__).with_name("saved") / "run.json").read_text())["state"]
    state["settings"]["dataset"]["input files"] = again.rows.store.manifest.inputs
    options = {"task": Chat(seq_length=64, packing="best_fit"), "shuffle": True}
    Loader(again, 2, **options).load_state_dict(state)
    with pytest.raises(UsageError, match="chat_version=1"):
        Loader(encoded(rows, Text(model)), 2, **options).load_state_dict(state)
    with pytest.raises(UsageError, match="no other option"):
        Text(model, chat_version=1, loss_on="last_answer")
