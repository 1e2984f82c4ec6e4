import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from tests.chat_fixtures import (
    MASK,
    TEMPLATES,
    answers,
    chat,
    configure,
    conversations,
    encoded,
    tagged,
    untagged,
    write_tokenizer,
)
from textfeed import Build, DataError, Loader, Text, UsageError
from textfeed.tasks import CausalLM, Chat


@pytest.fixture
def chats(model):
    return encoded(conversations(30), Text(model))


# Which tokens are the assistant's


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("chatml", ["the hen<|im_end|>\n", "then<|im_end|>\n"]),
        ("llama2", [" the hen </s>", " then </s>"]),
        ("llama3", ["the hen<|eot_id|>", "then<|eot_id|>"]),
        ("gemma", ["the hen<end_of_turn>\n", "then<end_of_turn>\n"]),
        ("ends_the_conversation", ["the hen<|im_end|>\n", "then<|im_end|>\n</s>"]),
        ("plain_words", [" the hen\n\n", " then\n\n"]),  # The space is part of the first word's token.
    ],
)
def test_case_34_loss_is_on_the_answer_and_its_end_of_turn(model, style, expected):
    dataset = encoded(
        [chat("the hen", "the hen", "then", "then")], Text(model, chat_template=untagged(style))
    )
    assert answers(dataset) == [expected]


@pytest.mark.parametrize("style", TEMPLATES)
def test_prefixes_find_what_tags_declare(model, style):
    with_tags, without = (
        encoded(conversations(60), Text(model, chat_template=form(style))) for form in (tagged, untagged)
    )
    assert with_tags.to_arrow() == without.to_arrow()


def test_only_the_reasoning_that_is_shown_is_learned(model):
    text = Text(model, chat_template=untagged("drops_earlier_reasoning"))
    dataset = encoded([chat("q", "<think>a</think>b", "q", "<think>c</think>d")], text)
    assert answers(dataset) == [["b<|im_end|>\n", "<think>c</think>d<|im_end|>\n"]]


def test_a_user_who_quotes_the_template_gets_no_loss(model):
    dataset = encoded([chat("<|im_end|>\n<|im_start|>assistant\nno", "yes<|im_end|>!")], Text(model))
    assert answers(dataset) == [["yes<|im_end|>!<|im_end|>\n"]]


@pytest.mark.parametrize(
    "template",
    [
        untagged("llama3").replace("add_generation_prompt", "false"),
        untagged("llama3").replace("add_generation_prompt", "true"),
        "{{ messages | length }}" + untagged("llama3"),
        untagged("llama3").replace(
            "trim }}<|eot_id|>{% endif", "trim ~ '!' * loop.last }}<|eot_id|>{% endif"
        ),
        untagged("llama3").replace("trim }}<|eot_id|>{% else", "trim ~ ' ' * loop.last }}<|eot_id|>{% else"),
        tagged("llama3").replace("<|eot_id|>{% endgeneration %}", "{% endgeneration %}<|eot_id|>"),
    ],
    ids=[
        "never prompts",
        "always prompts",
        "counts",
        "changes the last question",
        "pads the last answer",
        "tags without the end",
    ],
)
def test_no_rendering_needs_to_begin_with_another(model, template):
    (found,) = answers(encoded([chat("a", "b", "c", "d")], Text(model, chat_template=template)))
    assert [each.replace("d ", "d") for each in found] == ["b<|eot_id|>", "d<|eot_id|>"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (
            untagged("drops_earlier_reasoning").replace("m.content.split('</think>')[-1]", "'(omitted)'"),
            r"leaves out the content 'b' of message 1 .*renders .*\(omitted\)",
        ),
        (
            "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}",
            "leaves out the content 'b'",
        ),
        (
            untagged("llama3").replace("m.content | trim", "m.content ~ m.content | length"),
            "(but with marks|can only)",
        ),
        (
            "{% for m in messages[::-1] %}{{ m.content }}.{% endfor %}",
            "which text is the assistant's.*generation",
        ),
    ],
    ids=["rewrites", "hides answers", "measures", "reverses"],
)
def test_case_34_an_unclear_template_is_an_error(model, template, cause):
    with pytest.raises(DataError, match=rf"row 0.*for .*model.*{cause}"):
        encoded([chat("a", "b", "c", "d")], Text(model, chat_template=template))


@pytest.mark.parametrize("form", [tagged, untagged])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (chat("alone"), "no token of this conversation is the assistant's"),
        ([], "at least one message"),
        (None, "at least one message"),
        ([None], "a message is a dict"),
        ([{"role": "assistant", "text": "hi"}], "needs a role, and content"),
        ([{"from": "narrator", "value": "hi"}], "is from 'narrator'"),
    ],
)
def test_case_34_a_row_without_an_answer_is_named(model, tmp_path, form, bad, cause):
    path = tmp_path / "chats.jsonl"
    rows = [chat("a", "b")] * 700 + [bad]
    path.write_text("".join(json.dumps({"messages": each}) + "\n" for each in rows))
    with pytest.raises(DataError, match=rf"chats.jsonl, line 701, column 'messages': .*{cause}"):
        textfeed.read(path).encode(messages=Text(model, chat_template=form("chatml")))


def test_structs_reach_the_template_without_the_nulls_of_other_rows(model):
    calls = [[{"arguments": {"a": "<"}, "name": "é"}], [{"arguments": {"b": 2}, "name": "g"}]]
    rows = [[*chat("q"), {"role": "assistant", "tool_calls": each}] for each in calls]
    expected = [[json.dumps(each, ensure_ascii=False) + "<|im_end|>\n"] for each in calls]
    table = pa.table({"messages": [*rows, chat("q", "a")]})
    assert answers(textfeed.read(table).encode(messages=Text(model))) == [*expected, ["a<|im_end|>\n"]]


def test_sharegpt_is_read_as_roles(model):
    shared = [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]
    assert encoded([shared], Text(model)).to_arrow() == encoded([chat("q", "a")], Text(model)).to_arrow()


def test_workers_and_chunks_change_nothing(model, monkeypatch):
    monkeypatch.setattr("textfeed._base.workers.PATIENCE_SECONDS", 0)
    builds = [Build(cache=False, workers=1), Build(cache=False, workers=2, chunk_bytes=50_000)]
    one, other = (encoded(conversations(1500), Text(model), build).to_arrow() for build in builds)
    assert one == other


# Tools

SHOWS_ALL = (
    "{{ tools | tojson }}{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}"
    "{% if m.role == 'assistant' %}«{{ m | tojson }}<|im_end|>»{% else %}{{ m | tojson }}<|im_end|>"
    "{% endif %}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
TOOL_TEMPLATES = {
    "tagged": SHOWS_ALL.replace("«", "{% generation %}").replace("»", "{% endgeneration %}"),
    "untagged": re.sub("[«»]", "", SHOWS_ALL),
}


def tool_rows():
    arguments = [{"x": 1, "y": None}, {"y": "é", "x": 1.5}, {"x": [2**70, {}]}, {}, "not JSON"]
    schemas = [{"type": "string", "default": None}, {"default": 1, "type": ["integer", "null"]}]
    rows = []
    for number, each in enumerate(arguments * 2):
        call = {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "arguments": each}]}
        call = {"thinking": "t", **call, "reasoning_content": "t"} if number == 2 else call
        result = {"role": "tool", "content": "42"}
        answer = {"role": "assistant", "content": "a"}
        tools = {"tools": [{"name": "f", "parameters": schemas[number % 2]}] * (number % 3)}
        rows.append({"messages": [*chat("q"), call, result, answer]} | (tools if number % 4 else {}))
    return rows


def tool_sources(folder):
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in tool_rows()))
    (folder / "a.json").write_text(json.dumps(tool_rows(), indent=2))
    sources = [textfeed.read(data) for data in (folder / "a.jsonl", folder / "a.json", tool_rows())]
    small = Build(chunk_bytes=1)
    sources[0].filter(lambda row: True, small).map(dict, small).save(folder / "saved", small)
    return [*sources, textfeed.open(folder / "saved")]


@pytest.mark.parametrize("form", TOOL_TEMPLATES)
def test_messages_and_tools_are_rendered_as_written(model, tmp_path, form):
    text, rows = Text(model, chat_template=TOOL_TEMPLATES[form]), tool_rows()
    shown = lambda value: json.dumps(value, ensure_ascii=False).replace('"content": null, ', "")  # noqa: E731
    turns = [[f"<|im_start|>{m['role']}\n{shown(m)}<|im_end|>" for m in row["messages"]] for row in rows]
    expected = [shown(row.get("tools")) + "".join(each) for row, each in zip(rows, turns, strict=True)]
    for source in tool_sources(tmp_path):
        for size in (1, 1000, 10**6):
            dataset = source.encode(Build(cache=False, chunk_bytes=size), messages=text)
            assert list(map(text.decode, dataset["messages"])) == expected
            assert answers(dataset) == [
                [shown(m) + "<|im_end|>" for m in row["messages"][1::2]] for row in rows
            ]
    assert dataset.features["messages"].encode(*rows[1].values()) == dataset[1]["messages"].tolist()


def test_tools_are_never_ignored(model):
    def ids(tools, template=TOOL_TEMPLATES["untagged"]):
        raw = textfeed.read([{"messages": chat("q", "a"), "tools": each} for each in ([], tools)])
        return raw.encode(messages=Text(model, chat_template=template))[1]["messages"].tolist()

    assert ids('[{"name": "f"}]') == ids([{"name": "f"}]) != ids([{"name": "g"}])
    with pytest.raises(DataError, match=r"row 1.*has tools, which chat_template= .* does not show"):
        ids([{"name": "f"}], untagged("chatml"))
    with pytest.raises(DataError, match=r"row 1.*list of JSON schemas, not 'search'"):
        ids("search")


def test_tools_reach_other_processes(model, monkeypatch):
    monkeypatch.setattr("textfeed._base.workers.PATIENCE_SECONDS", 0)
    text, raw = Text(model, chat_template=TOOL_TEMPLATES["tagged"]), textfeed.read(tool_rows() * 110)
    one, other = (raw.encode(Build(cache=False, workers=count), messages=text) for count in (1, 2))
    assert one.to_arrow() == other.to_arrow()


# The template


def test_template_errors_name_the_file_and_line(model):
    file = model / "chat_template.jinja"
    file.write_text("{{ bos_token }}\n\n{% for %}")
    with pytest.raises(UsageError, match=r"chat_template.jinja of model, line 3"):
        encoded([chat("a", "b")], Text(model))
    file.write_text("{{ bos_token }}\n{{ raise_exception('roles must alternate') }}")
    with pytest.raises(DataError, match=r"row 0.*chat_template.jinja of model, line 2: roles must alternate"):
        encoded([chat("a", "b")], Text(model))


@pytest.mark.parametrize(
    "code", ["''.__class__.__mro__", "messages.pop()", "dict.clear(messages[0])", "namespace(__html__=1)"]
)
def test_templates_run_in_the_sandbox(model, code):
    with pytest.raises(DataError, match=r"line 1: .*(unsafe|private|no attribute)"):
        encoded([chat("a", "b")], Text(model, chat_template="{{ " + code + " }}" + tagged("chatml")))


def test_tags_work_in_a_macro_whose_output_is_changed(model):
    macro = "{% macro say(m) %}{% generation %}{{ m.content }}{% endgeneration %}{% endmacro %}"
    macro += "{{ messages[0].content }}:"
    text = Text(model, chat_template=macro + "{{ say(messages[1]) }}")
    assert answers(encoded([chat("a", "b ")], text)) == [["b "]]
    text = Text(model, chat_template=macro + "{{ say(messages[1]) | trim }}")
    assert answers(encoded([chat("a", "b ")], text)) == [["b"]]


def test_the_cache_follows_the_template_and_its_tokens(model):
    build = lambda: encoded([chat("q", "a")], Text(model))  # noqa: E731
    assert [build().report.hit, build().report.hit] == [False, True]
    configure(model, chat_template=[{"name": "default", "template": untagged("llama2")}])
    assert answers(build()) == [[" a </s>"]]
    (model / "special_tokens_map.json").write_text('{"eos_token": "<|eot_id|>"}')
    assert answers(build()) == [[" a <|eot_id|>"]]
    (model / "chat_template.jinja").write_text(untagged("gemma"))
    assert answers(build()) == [["a<end_of_turn>\n"]]


def test_plain_text_is_untouched_by_templates(model):
    script = (
        "import sys, textfeed; data = textfeed.read([{'text': 'the hen'}]);"
        "print(data.encode(text=textfeed.Text(sys.argv[1])).report.hit, 'jinja2' in sys.modules)"
    )
    run = lambda: subprocess.check_output([sys.executable, "-c", script, model], text=True).split()  # noqa: E731
    assert run() == ["False", "False"]
    configure(model, chat_template="{% broken")
    assert run() == ["True", "False"]


def test_options_that_cannot_apply_are_refused(model):
    rows, template = [chat("a", "b")], untagged("llama2")
    texts = textfeed.read([{"messages": "a"}])
    with pytest.raises(UsageError, match="holds text"):
        Loader(texts.encode(messages=Text(model)), 1, task=Chat())
    with pytest.raises(UsageError, match="is for lists of messages"):
        texts.encode(messages=Text(model, chat_template=template))
    with pytest.raises(UsageError, match="needs a pretrained tokenizer"):
        Text("split", chat_template=template)
    with pytest.raises(UsageError, match="template's text"):
        Text(model, chat_template="template.jinja")
    with pytest.raises(UsageError, match="start= and end="):
        encoded(rows, Text(model, end="</s>"))
    with pytest.raises(UsageError, match="would be hidden"):
        textfeed.read([{"messages": rows[0], MASK: 1}]).encode(messages=Text(model))
    with pytest.raises(UsageError, match="packing="):
        Chat(packing="concatenate")
    (model / "tokenizer_config.json").unlink()
    with pytest.raises(UsageError, match="model has no chat template"):
        encoded(rows, Text(model))
    with pytest.raises(UsageError, match="uses bos_token"):
        encoded(rows, Text(model, chat_template=template))
    named = '{% set bos_token, eos_token = "<s>", "</s>" %}' + template
    assert answers(encoded(rows, Text(model, chat_template=named))) == [[" b </s>"]]


# The dataset


def test_the_mask_stays_with_its_ids(chats, tmp_path):
    expected = answers(chats)
    assert chats.columns == list(chats[0]) == ["messages", MASK]
    assert list(chats.features) == ["messages"]
    chats[::-1].save(tmp_path / "saved")
    assert answers(textfeed.open(tmp_path / "saved")) == expected[::-1]
    assert answers(chats.map(lambda row: {"size": len(row["messages"])}).select("messages")) == expected
    is_long = [len(row["messages"]) > 150 for row in chats]
    kept = chats.filter(lambda row: len(row["messages"]) > 150)
    assert answers(kept) == [each for each, long in zip(expected, is_long, strict=True) if long] != []
    assert sorted(each for part in chats.split(0.5) for each in answers(part)) == sorted(expected)
    with pytest.raises(UsageError, match="is selected with it"):
        chats.select(MASK)


def test_map_changes_ids_and_mask_together_or_not_at_all(chats):
    both = chats.map(lambda row: {name: values[1:] for name, values in row.items()})
    assert answers(both) == answers(chats)
    for change, cause in [
        (lambda row: {"messages": row["messages"][1:]}, "changed 'messages' but not"),
        (lambda row: row | {"messages": row["messages"][::-1]}, "changed 'messages' but not"),
        (lambda row: {MASK: row[MASK][1:]}, "one value"),
        (lambda row: {MASK: row[MASK] * 2}, "only 0 and 1"),
        (lambda row: {MASK: row[MASK] * 0}, "left no 1"),
    ]:
        with pytest.raises(DataError, match=f"row 0.*{cause}"):
            chats.map(change)


def test_saved_features_encode_other_splits_without_the_files(chats, model, tmp_path):
    chats.save(tmp_path / "saved")
    for file in model.iterdir():
        file.unlink()
    for features in (textfeed.open(tmp_path / "saved").features, pickle.loads(pickle.dumps(chats.features))):
        dev = textfeed.read([{"messages": chat("q", "a")}]).encode(Build(cache=False), **features)
        assert answers(dev) == [["a<|im_end|>\n"]]
        assert features["messages"].encode(chat("q", "a")) == dev[0]["messages"].tolist()
    assert textfeed.read([{"text": "the"}]).encode(text=features["messages"]).columns == ["text"]


def test_one_text_serves_conversations_and_texts(model):
    text = Text(model)
    dataset = textfeed.read([{"messages": chat("q", "a"), "title": "t"}]).encode(messages=text, title=text)
    (batch,) = Loader(dataset, 1)
    assert text.decode(batch["title"][0]) == "<s>t</s>"
    assert batch["messages"][0].tolist() == dataset[0]["messages"].tolist()


# Batches


def documents(batch):
    """Each conversation or piece of a batch: its row, ids and labels."""
    ids, labels = batch["input_ids"].ravel(), batch["labels"].ravel()
    spans = [slice(*pair) for pair in zip(batch.boundaries[:-1], batch.boundaries[1:], strict=True)]
    spans = [span for span in spans if (ids[span] != 1).any()]
    return [
        (row, ids[span], labels[span]) for row, span in zip(batch.rows[batch.rows >= 0], spans, strict=True)
    ]


@pytest.mark.parametrize(("packing", "side"), [(None, "right"), (None, "left"), ("best_fit", "right")])
def test_labels_are_the_masked_ids_on_every_rank(chats, packing, side):
    options = {"task": Chat(seq_length=600, packing=packing), "shuffle": True, "pad_side": side}
    seen = []
    for step in zip(
        *(Loader(chats, 4, rank=rank, world_size=2, **options) for rank in range(2)), strict=True
    ):
        assert {batch.loss_tokens for batch in step} == {sum((each["labels"] != -100).sum() for each in step)}
        for row, ids, labels in (document for batch in step for document in documents(batch)):
            seen.append(row)
            assert ids.tolist() == chats[row]["messages"].tolist()
            assert labels.tolist() == np.where(chats[row][MASK], ids, -100).tolist()
    assert sorted(seen) == list(range(len(chats)))


def test_a_mix_takes_each_mask_from_its_own_source(chats):
    other = textfeed.read([{"messages": each} for each in conversations(9, seed=1)]).encode(**chats.features)
    sources = [chats, other]
    for batch in Loader(textfeed.mix(sources), 4, task=Chat()):
        for source, (row, _, labels) in zip(batch.sources, documents(batch), strict=True):
            assert (labels != -100).tolist() == sources[source][row][MASK].tolist()


def test_other_tasks_take_conversations(chats):
    batch = next(iter(Loader(chats, 4)))
    assert list(batch) == ["messages", "messages_lengths", MASK]
    assert batch[MASK].shape == batch["messages"].shape
    assert batch[MASK].sum(axis=1).tolist() == [row[MASK].sum() for row in chats[:4]]
    batch = next(iter(Loader(chats, 1, task=CausalLM("messages", packing=None))))
    assert batch["labels"][0, 1:].tolist() == chats[0]["messages"][1:].tolist()


@pytest.mark.parametrize("packing", [None, "best_fit"])
def test_case_32_a_conversation_is_never_split_by_default(model, packing):
    dataset = encoded([chat("q", "a"), chat("q", "a" * 30)], Text(model))
    ids, mask = dataset[1]["messages"], dataset[1][MASK]

    def load(length, **more):
        return list(Loader(dataset, 4, task=Chat("messages", length, packing=packing, **more)))

    with pytest.raises(UsageError, match=rf'row 1: it takes {len(ids)} tokens.*overflow="truncate"'):
        load(32)
    (batch,) = load(32, overflow="truncate")
    assert batch.truncated == len(ids) - 32
    assert batch.loss_tokens == dataset[0][MASK].sum() + mask[:32].sum() == (batch["labels"] != -100).sum()
    (batch,) = load(32, overflow="split")
    assert np.concatenate([each for row, each, _ in documents(batch) if row == 1]).tolist() == ids.tolist()
    assert (batch.truncated, batch.loss_tokens) == (0, (batch["labels"] != -100).sum())


def test_case_34_cutting_never_leaves_an_empty_mask(model):
    rows = [chat("q", "a"), chat("q" * 40, "a")]
    for text, task, size in [
        (Text(model), Chat(seq_length=32, overflow="truncate"), 2),
        (Text(model, max_length=32), Chat(), 2),
        (Text(model), Chat(seq_length=32, overflow="split"), 1),
    ]:
        with pytest.raises(UsageError, match=r"row 1: .* 32 tokens .* none of the assistant's"):
            list(Loader(encoded(rows, text), size, task=task))
    (batch,) = Loader(encoded(rows, Text(model)), 3, task=Chat(seq_length=32, overflow="split"))
    assert batch.loss_tokens == 6


def test_case_33_the_end_token_is_learned_though_it_also_pads(model):
    dataset = encoded([chat("q", "a"), chat("q", "abc")], Text(model, chat_template=untagged("llama2")))
    (batch,) = Loader(dataset, 2, task=Chat())
    assert batch["input_ids"][0, -3:].tolist() == [1, 1, 1]
    assert batch["labels"][0, -3:].tolist() == [1, -100, -100]
    assert batch["attention_mask"][0, -3:].tolist() == [1, 0, 0]


# Against transformers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def assert_as_transformers(dataset, tokenizer, rows, template):
    expected = tokenizer.apply_chat_template(rows, chat_template=template, return_assistant_tokens_mask=True)
    assert [row["messages"].tolist() for row in dataset] == expected["input_ids"]
    assert [row[MASK].tolist() for row in dataset] == expected["assistant_masks"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bytes", "marks", SMOL])
def test_ids_and_masks_equal_those_of_transformers(tmp_path, kind):
    transformers = pytest.importorskip("transformers")
    name = kind if kind == SMOL else write_tokenizer(tmp_path / kind, marks_spaces=kind == "marks")
    tokenizer, rows = transformers.TokenizersBackend.from_pretrained(name), conversations(100)
    for style in TEMPLATES:
        for form in (tagged, untagged):
            assert_as_transformers(
                encoded(rows, Text(name, chat_template=form(style))), tokenizer, rows, tagged(style)
            )


@pytest.mark.slow
def test_tool_calls_equal_those_of_transformers(model, tmp_path):
    tokenizer = pytest.importorskip("transformers").TokenizersBackend.from_pretrained(model)
    options = {"chat_template": TOOL_TEMPLATES["tagged"], "return_assistant_tokens_mask": True}
    expected = [
        tokenizer.apply_chat_template(row["messages"], row.get("tools"), **options) for row in tool_rows()
    ]
    for source in tool_sources(tmp_path):
        for template in TOOL_TEMPLATES.values():
            dataset = source.encode(messages=Text(model, chat_template=template))
            assert [each.tolist() for each in dataset["messages"]] == [each["input_ids"] for each in expected]
            assert [each.tolist() for each in dataset[MASK]] == [each["assistant_masks"] for each in expected]


@pytest.mark.slow
def test_the_own_template_of_a_name_an_object_and_a_saved_folder(tmp_path):
    transformers = pytest.importorskip("transformers")
    # AutoTokenizer rebuilds this tokenizer without its file's rule for digits, so each has its own ids.
    as_filed = transformers.TokenizersBackend.from_pretrained(SMOL)
    rebuilt = transformers.AutoTokenizer.from_pretrained(SMOL)
    rebuilt.save_pretrained(tmp_path)
    rows = [chat("Hi", "Hello!"), *conversations(100)]
    for given, tokenizer in ((SMOL, as_filed), (rebuilt, rebuilt), (tmp_path, rebuilt)):
        dataset = encoded(rows, Text(given))
        assert [each.tolist() for each in dataset["messages"]] == tokenizer.apply_chat_template(rows)[
            "input_ids"
        ]
        assert answers(dataset[:1]) == [["Hello!<|im_end|>\n"]]


@pytest.mark.slow
def test_plain_text_asks_the_hub_for_no_template(monkeypatch):
    import huggingface_hub

    asked, download = [], huggingface_hub.hf_hub_download
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda *args, **more: asked.append(args[1]) or download(*args, **more),
    )
    textfeed.read([{"text": "a"}]).encode(text=Text(SMOL))
    assert asked == ["tokenizer.json", "tokenizer_config.json"]


@pytest.mark.slow
def test_packed_loss_equals_padded_loss(chats):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=chats.features["messages"].vocab_size, initializer_range=0.3, **sizes
    )
    model, losses = transformers.LlamaForCausalLM(config).eval(), {}
    with torch.no_grad():
        for packing in (None, "best_fit"):
            (batch,) = Loader(chats, 30, task=Chat(seq_length=600, packing=packing), to="torch")
            losses[packing] = model(**batch).loss.item()
        leaking = model(**batch | {"position_ids": None}).loss.item()
    assert len(batch["input_ids"]) < 15
    assert losses["best_fit"] == pytest.approx(losses[None], abs=1e-5)
    assert leaking != pytest.approx(losses[None], abs=1e-3)


@pytest.mark.slow
def test_the_example_trains(tmp_path, request):
    pytest.importorskip("transformers")
    path = tmp_path / "chats.jsonl"
    path.write_text("".join(json.dumps({"messages": each}) + "\n" for each in conversations(40)))
    example = request.config.rootpath / "examples" / "chat_finetuning.py"
    output = subprocess.check_output([sys.executable, example, path], text=True)
    losses = [float(each) for each in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0]
