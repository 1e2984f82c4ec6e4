import itertools
import struct

import numpy as np
import pytest

import textfeed
from textfeed import Loader, Text, UsageError
from textfeed.exporting import export
from textfeed.tasks import CausalLM


def flat(documents):
    return list(itertools.chain.from_iterable(documents))


def test_a_flat_file_has_end_of_text_after_each_document(corpus, dataset, tmp_path):
    _, documents, end = corpus
    done = export(dataset, tmp_path / "new" / "train.bin")
    ids = np.fromfile(tmp_path / "new" / "train.bin", done.dtype).tolist()
    assert ids == flat([*each, end] for each in documents)
    assert (done.rows, done.tokens, done.end_ids) == (len(documents), len(ids), (end,))
    assert done.dtype == ("uint16" if end < 65_536 else "uint32")
    packed = next(iter(Loader(dataset, 20, task=CausalLM("text", 64))))["input_ids"]
    assert packed.ravel().tolist() == ids[: 20 * 64]


@pytest.mark.parametrize("chosen", [slice(None), slice(400, 30, -3), [7, 0, 499, 7], slice(0)], ids=str)
def test_any_selection_in_its_order_without_special_tokens(corpus, dataset, tmp_path, chosen):
    done = export(dataset[chosen], tmp_path / "ids.bin", special_tokens=False)
    numbers = np.arange(len(dataset))[chosen]
    assert np.fromfile(done.files[0], done.dtype).tolist() == flat(corpus[1][each] for each in numbers)


def test_the_index_byte_by_byte(tmp_path):
    text = Text(vocab=["<pad>", "<unk>", "<s>", "</s>", "a", "b"], start="<s>", end="</s>")
    dataset = textfeed.read([{"text": "a b a"}, {"text": ""}, {"text": "b"}]).encode(text=text)
    done = export(dataset, tmp_path / "v1.5", "megatron")
    assert done.files == (str(tmp_path / "v1.5.bin"), str(tmp_path / "v1.5.idx"))
    assert (tmp_path / "v1.5.bin").read_bytes() == struct.pack("<10H", 2, 4, 5, 4, 3, 2, 3, 2, 5, 3)
    numbers = struct.pack("<QBQQ3i3q4q", 1, 8, 3, 4, *(5, 2, 3), *(0, 10, 14), *(0, 1, 2, 3))
    assert (tmp_path / "v1.5.idx").read_bytes() == b"MMIDIDX\0\0" + numbers


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_megatron_reads_the_documents_and_would_write_the_same_bytes(corpus, dataset, tmp_path):
    megatron = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    documents = [[*each, corpus[2]] for each in corpus[1]]
    export(dataset, tmp_path / "ours.idx")
    for mmap in (True, False):
        assert [
            each.tolist() for each in megatron.IndexedDataset(str(tmp_path / "ours"), mmap=mmap)
        ] == documents

    dtype = megatron.DType.optimal_dtype(dataset.features["text"].vocab_size)
    builder = megatron.IndexedDatasetBuilder(str(tmp_path / "theirs.bin"), dtype)
    for each in documents:
        builder.add_document(each, [len(each)])
    builder.finalize(str(tmp_path / "theirs.idx"))
    for suffix in (".bin", ".idx"):
        assert (tmp_path / f"ours{suffix}").read_bytes() == (tmp_path / f"theirs{suffix}").read_bytes()


def test_conversations_get_no_further_tokens(corpus, tmp_path):
    template = "{% for m in messages %}w1 {{ m.content }} <|endoftext|> {% endfor %}"
    template += "{% if add_generation_prompt %}w1 {% endif %}"
    turns = [{"role": "user", "content": "w5"}, {"role": "assistant", "content": "w6"}]
    chats = textfeed.read([{"chat": turns}]).encode(
        chat=Text(corpus[0] / "tokenizer.json", chat_template=template)
    )
    done = export(chats, tmp_path / "chats.bin")
    assert np.fromfile(done.files[0], done.dtype).tolist() == [1, 5, corpus[2], 1, 6, corpus[2]]


def test_one_text_column_with_an_end_is_needed(tmp_path):
    raw, words, path = textfeed.read([{"a": "x", "b": "y y", "c": "z"}]), Text(), tmp_path / "ids.bin"
    pairs = raw.encode(a=words, b=words)
    for data, options, message in [
        (raw, {}, "no column is encoded"),
        (pairs, {}, r"select= with one of \['a', 'b'\]"),
        (pairs, {"select": "c"}, "one column of token ids"),
        (pairs, {"select": []}, "at least one"),
        (pairs, {"select": "b"}, "no token that ends a document"),
    ]:
        with pytest.raises(UsageError, match=message):
            export(data, path, **options)
    assert export(pairs, path, select="b", special_tokens=False).tokens == 2


def test_case_58_a_text_with_its_own_special_tokens_gets_no_second(tmp_path):
    data = textfeed.read([{"text": "<s> a </s>"}, {"text": "a"}]).encode(text=Text(start="<s>", end="</s>"))
    done = export(data, tmp_path / "a.bin")
    first, second = np.fromfile(tmp_path / "a.bin", done.dtype).reshape(2, 3).tolist()
    assert first == second
