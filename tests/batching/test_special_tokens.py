"""Each text gets one start and one end token, a target its language, and a pair the keys of its model."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed import Loader, Text
from textfeed.errors import UsageError
from textfeed.storage.format.edges import edges_of, join_edges, may_hold
from textfeed.storage.rows import Rows
from textfeed.tasks import BPTT, CausalLM, Classify, MaskedLM, Seq2Seq

WORDS = ["tea", "milk", *(f"w{number}" for number in range(60))]
TASKS = {
    "columns": None,
    "concatenated": CausalLM("text", 7),
    "best fit": CausalLM("text", 7, packing="best_fit"),
    "truncated": CausalLM("text", 6, packing=None, overflow="truncate"),
    "streams": BPTT("text", 5),
    "translation": Seq2Seq("text", "other"),
    "pairs": Classify("text", "other", label=None, seq_length=12),
    "masks": MaskedLM("text", 12, rows="sentences", pairs="sentence_order"),
}


@pytest.fixture
def folder(tmp_path):
    """Writes a tokenizer of whole words. `around` is its template; `files` are JSON, by their stem."""

    def write(specials, around=(), processor=None, **files):
        ids = {token: at for at, token in enumerate([*specials, "?", *WORDS])}
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
        if around:
            ends = {key: [token, ids[token]] for key, token in zip(("cls", "sep"), around, strict=True)}
            processor = {"type": "BertProcessing"} | ends
        files["tokenizer"] = {
            "version": "1.0",
            "added_tokens": [{"id": ids[each], "content": each} | flags for each in specials],
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "post_processor": processor,
            "model": {"type": "WordLevel", "vocab": ids, "unk_token": "?"},
        }
        for stem, content in files.items():
            (tmp_path / f"{stem}.json").write_text(json.dumps(content))
        return tmp_path

    return write


def encoded(texts, text, others=None):
    rows = [{"text": one, "other": other} for one, other in zip(texts, others or texts, strict=True)]
    return textfeed.read(rows).encode(textfeed.Build(chunk_bytes=300), text=text, other=text)


def spelled(data, task, key="input_ids"):
    (batch,) = Loader(data, 1, task=task)
    return " ".join(data.features["text"].vocab.decode(batch[key][0][batch[key][0] >= 0]))


def at_version_1(loader):
    loader.load_state_dict(loader.state_dict() | {"version": 1})
    return loader


def test_case_58_a_text_with_its_own_start_and_end_gets_no_second(folder):
    text = Text(folder(["<s>", "</s>"], ("<s>", "</s>")))
    for written in ("<s>tea</s>", "<s>tea", "tea</s>", "tea"):
        assert spelled(encoded([written], text), CausalLM(packing=None)) == "<s> tea </s>"
    inner = encoded(["</s> tea </s> <s> milk <s>"], text)
    assert spelled(inner, CausalLM(packing=None)) == "<s> </s> tea </s> <s> milk <s> </s>"
    assert encoded(["<s>tea</s>"], text)[0]["text"].tolist() == [0, 3, 1]


def test_case_58_an_end_that_only_documents_get_stays_in_other_tasks(folder):
    data = encoded(["tea<|endoftext|>"], Text(folder(["<|endoftext|>"])))
    assert spelled(data, CausalLM(packing=None)) == spelled(data, Classify(label=None)) == "tea <|endoftext|>"


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("is_pretrained", [True, False])
def test_case_58_batches_are_those_of_the_bare_texts(folder, name, is_pretrained):
    rng, specials = random.Random(name), ["<pad>", "<s>", "</s>", "<mask>"]
    options = {"max_length": 8, "truncate_side": "left"} if name in ("columns", "pairs") else {}
    if is_pretrained:
        text = Text(folder(specials, ("<s>", "</s>")), **options)
    else:  # In the middle of a vocabulary, only a look at the rows finds them.
        text = Text(vocab=[*WORDS[:30], *specials, *WORDS[30:]], start="<s>", end="</s>", **options)
    bare = [" ".join(rng.choices(WORDS, k=rng.randrange(12))) for _ in range(60)]
    framed = [rng.choice(["", "<s> "]) + each + rng.choice(["", " </s>"]) for each in bare]

    def batches(texts):
        data = textfeed.mix([encoded(texts[:40], text), encoded(bare[40:], text)])
        data = data.datasets[0] if name == "streams" else data
        loader = Loader(data, 3, task=TASKS[name], shuffle=True, rank=1, world_size=2)
        return [
            (
                {key: np.asarray(each).tolist() for key, each in batch.items()},
                batch.truncated,
                batch.loss_tokens,
            )
            for batch in loader
        ]

    assert batches(framed) == batches(bare)


def test_case_58_a_state_of_version_1_keeps_its_doubled_tokens(folder):
    data = encoded(["<s>tea</s>"], Text(folder(["<s>", "</s>"], ("<s>", "</s>"))))
    (batch,) = at_version_1(Loader(data, 1, task=CausalLM("text", 5)))
    assert batch["input_ids"].tolist() == [[0, 0, 3, 1, 1]]
    assert list(batch) == ["input_ids", "labels", "position_ids", "use_cache"]


def test_a_plan_reads_no_ids_where_no_row_has_a_start_or_end(folder, monkeypatch):
    data, locate = encoded(WORDS, Text(folder(["<s>", "</s>"], ("<s>", "</s>")))), Rows.locate

    def lengths_alone(*args, values=True):
        assert not values
        return locate(*args, values=values)

    monkeypatch.setattr(Rows, "locate", lengths_alone)
    assert len(Loader(data, 2, task=CausalLM("text", 3))) == len(WORDS) // 2


@pytest.mark.parametrize("kind", [pa.uint16(), pa.uint32()])
def test_edges_never_hide_an_id(kind):
    rng = random.Random(0)
    for _ in range(100):
        rows = [rng.sample(range(100), rng.randrange(4)) for _ in range(rng.randrange(80))]
        table, cut = pa.table({"text": pa.array(rows, pa.large_list(kind))}), rng.randint(0, len(rows))
        edges = join_edges([edges_of(part, ["text"]) for part in (table[:cut], table[cut:])])["text"]
        ids = sorted({each for row in rows for each in row[:1] + row[-1:]})
        assert edges == sorted({*ids[:16], *ids[-16:]})
        assert all(may_hold(edges, [each]) for each in ids)


@pytest.mark.parametrize(
    ("specials", "files"),
    [
        (["[EOS]"], {}),
        (["[EOS]", "[SEP]"], {}),
        (["<stop>", "</s>"], {"tokenizer_config": {"eos_token": "<stop>"}}),
        (["<stop>", "</s>"], {"special_tokens_map": {"eos_token": {"content": "<stop>"}}}),
    ],
)
def test_case_59_documents_are_parted_by_the_end_token(folder, specials, files):
    data, end = encoded(["tea", "milk"], Text(folder(specials, **files))), specials[0]
    assert spelled(data, CausalLM("text", 4)) == f"tea {end} milk {end}"
    assert spelled(data[:1], Seq2Seq("text", "other"), "labels") == f"tea {end}"


@pytest.mark.parametrize("task", [CausalLM("text", 4), BPTT("text", 2), Seq2Seq("text", "other")], ids=type)
def test_case_59_an_end_without_a_usual_name_is_asked_for(folder, task):
    path, texts = folder(["<stop>"]), ["tea milk"]
    with pytest.raises(UsageError, match=r"which token ends a text.*end="):
        list(Loader(encoded(texts, Text(path)), 1, task=task))
    for end, last in (("<stop>", 0), (None, 3)):
        (batch,) = Loader(encoded(texts, Text(path, end=end)), 1, task=task)
        assert batch[task.targets[0]][batch[task.targets[0]] >= 0][-1] == last
    assert len(list(at_version_1(Loader(encoded(texts, Text(path)), 1, task=task)))) == 1


def test_case_59_a_state_of_version_1_keeps_its_documents_unparted(folder):
    path, task = folder(["[EOS]"]), CausalLM("text", 2)
    state = Loader(encoded(["tea", "milk"], Text(path, end=None)), 1, task=task).state_dict() | {"version": 1}
    loader = Loader(encoded(["tea", "milk"], Text(path)), 1, task=task)
    loader.load_state_dict(state)
    assert [batch["input_ids"].tolist() for batch in loader] == [[[2, 3]]]


def test_case_57_a_folder_names_the_target_language(folder):
    specials, task = ["</s>", "eng_Latn", "fra_Latn"], Seq2Seq("text", "other")
    config = {"src_lang": "eng_Latn", "tgt_lang": "fra_Latn"}
    data = encoded(["tea"], Text(folder(specials, ("eng_Latn", "</s>"), tokenizer_config=config)), ["milk"])
    assert (spelled(data, task), spelled(data, task, "labels")) == ("eng_Latn tea </s>", "fra_Latn milk </s>")
    unclear = folder(specials, ("eng_Latn", "</s>"), tokenizer_config={"tgt_lang": "fra_Latn"})
    with pytest.raises(UsageError, match=r"tgt_lang.*start="):
        spelled(encoded(["tea"], Text(unclear)), task)
    assert spelled(encoded(["tea"], Text(unclear, start="fra_Latn")), task, "labels") == "fra_Latn tea </s>"


def test_case_60_a_pair_has_token_types_where_its_model_reads_them(folder):
    def has_types(text, prepare=lambda loader: loader):
        (batch,) = prepare(Loader(encoded(["tea"], text), 1, task=Classify("text", "other", label=None)))
        return "token_type_ids" in batch

    like_gpt2 = folder(
        ["</s>"], processor={"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": False}
    )
    assert not has_types(Text(like_gpt2))
    assert not has_types(Text(like_gpt2, end="</s>"))
    assert has_types(Text(like_gpt2, end="</s>"), at_version_1)
    ends = ("[CLS]", "[SEP]")
    assert has_types(Text(folder(ends, ends)))
    assert not has_types(Text(folder(ends, ends, tokenizer_config={"model_input_names": ["input_ids"]})))
