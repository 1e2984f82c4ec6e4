"""What needs no torch: examples, caching, pickling, and faults of torchtext that are not kept."""

import copy
import csv
import json
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from textfeed import DataError, UsageError
from textfeed.encoding.strings.bulk import Tally
from textfeed.torchtext import data, stored
from textfeed.torchtext.data.keys import results_of

ROWS = [{"text": "w " * (n % 7) + f"x{n}", "label": "abc"[n % 3]} for n in range(60)]


@pytest.fixture(params=["copied", "left in the shards"])
def path(tmp_path, request, monkeypatch):
    if request.param != "copied":
        monkeypatch.setattr(stored, "MOST_COPIED_VALUES", 0)
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return tmp_path / "rows.jsonl"


def load(path, **options):
    text, label = data.Field(**options), data.LabelField()
    return data.TabularDataset(path, "json", {"text": ("text", text), "label": ("label", label)}), text, label


def table(tmp_path, content, format="tsv", **options):
    (tmp_path / "table").write_text(content, "utf-8")
    fields = [("text", data.Field()), ("label", data.LabelField())]
    return [
        (each.text, each.label) for each in data.TabularDataset(tmp_path / "table", format, fields, **options)
    ]


def test_old_import_paths_work_and_import_no_torch():
    code = """
from textfeed.torchtext.legacy.data import Field
from textfeed.torchtext.legacy.datasets import IMDB
from textfeed.torchtext.legacy import data, vocab
from textfeed.torchtext.data.utils import get_tokenizer
from textfeed.torchtext.data.field import Field as Same
import sys
assert Field is Same is data.Field and "torch" not in sys.modules
print(get_tokenizer("basic_english")("A b."), Field().preprocess("c d"))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['a', 'b', '.'] ['c', 'd']\n"


def sources_of(kind, path):
    dataset, text, _ = load(path, stop_words=["x3"] if kind == "stop words" else None)
    if kind == "filtered":
        return text, [data.Dataset(dataset.examples, dataset.fields, lambda x: x.label != "c")]
    if kind == "two files":
        return text, [dataset, data.TabularDataset(path, "json", {"label": ("text", text)})]
    return text, [dataset] * (2 if kind == "twice" else 1)


def check_vocab(text, sources, **options):
    text.build_vocab(*sources, **options)
    counts = Counter(token for source in sources for example in source for token in example.text)
    ranked = sorted(counts, key=lambda token: (-counts[token], token))
    assert text.vocab.freqs == counts
    assert text.vocab.itos == ["<unk>", "<pad>", *ranked[: options.get("max_size")]]


@pytest.mark.parametrize("kind", ["whole", "filtered", "two files", "twice", "stop words"])
def test_a_second_run_counts_nothing_and_is_never_stale(kind, path, monkeypatch):
    check_vocab(*sources_of(kind, path))
    with monkeypatch.context() as patch:
        patch.setattr(Tally, "add", None)
        check_vocab(*sources_of(kind, path), max_size=5)
    text, sources = sources_of(kind, path)
    sources[0][0].text += ["edited"] * 3
    check_vocab(text, sources)
    path.write_text(path.read_text().replace(" x", " y").replace('": "x', '": "y'))
    check_vocab(*sources_of(kind, path))  # The same ids, of other words.


def test_a_dataset_outlives_the_cache(path, home):
    dataset, text, _ = load(path)
    shutil.rmtree(home)
    check_vocab(text, [dataset, dataset])
    assert [example.text for example in dataset] == [row["text"].split() for row in ROWS]


def test_random_splits_do_not_fill_the_cache(path, home):
    dataset, text, _ = load(path)
    check_vocab(text, dataset.split()[:1])
    check_vocab(text, [dataset])
    assert len(list(home.glob("datasets/*"))) == 1


def test_no_example_is_made_until_one_is_asked_for(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(data.Example, "__init__", None)
        dataset, text, label = load(path)
        short = data.Dataset(dataset.examples, dataset.fields, lambda x: len(x.text) < 4 and x.label != "c")
        train, _ = short.split(stratified=True)
        text.build_vocab(train.text)
        label.build_vocab(train)
        data.BucketIterator(train, 4, sort_key=lambda x: len(x.text)).create_batches()
    assert len(short) == sum(n % 7 < 3 and n % 3 != 2 for n in range(60))
    assert vars(dataset[1]) == {"text": ["w", "x1"], "label": "b"} and dataset[1] is dataset.examples[1]


def test_edits_take_effect(path):
    dataset, text, _ = load(path)
    part = dataset.split(0.99)[0]

    def count(token, source=dataset):
        text.build_vocab(source)
        return text.vocab.freqs[token]

    part[0].text.append("new")
    assert count("new") == count("new", part) == 1
    part[1].text = ["new", "new"]
    assert count("new") == 3
    for tokens in dataset.text:
        tokens.insert(0, "new")
    assert count("new") == 63
    dataset.examples.append(data.Example.fromlist(["last", "a"], dataset.fields.items()))
    assert count("last") == 1 and len(dataset) == 61
    dataset.examples = dataset.examples[-1:] + dataset.examples[-1:]
    assert (count("last"), count("new")) == (2, 0)


def test_a_key_follows_edits_and_the_values_that_it_reads(path):
    dataset, *_ = load(path)
    sign = 1
    iterator = data.Iterator(dataset, 60, sort_key=lambda x: sign * len(x.text), train=False)
    assert iterator.data()[0] is dataset[0]
    dataset[0].text += ["more"] * 9
    assert iterator.data()[-1] is dataset[0]
    sign = -1
    assert iterator.data()[0] is dataset[0]


def test_a_function_that_is_random_or_keeps_state_sees_every_example(path):
    dataset, *_ = load(path)
    seen = []
    for function in (
        lambda x: len(x.text) + random.random(),
        lambda x: seen.append(len(x.text)) or len(seen),
    ):
        results, kinds = results_of(function, *dataset.current_rows())
        assert len({results[kind] for kind in kinds}) == 60


def test_the_second_run_tokenizes_only_the_rows_that_check_the_cache(path, tmp_path):
    (script := tmp_path / "program.py").write_text("""
import sys
from textfeed.torchtext import data
def tokenize(text):
    print("call", file=sys.stderr)
    return text.split()
text = data.Field(tokenize=tokenize, stop_words=["w"], preprocessing=sorted)
text.build_vocab(data.TabularDataset(sys.argv[1], "json", {"text": ("text", text)}))
print(text.vocab.itos)
""")
    command = [sys.executable, script, path]
    first, second = (subprocess.check_output(command, text=True, stderr=subprocess.STDOUT) for _ in range(2))
    assert first.count("call") >= 60 and second.count("call") <= 8
    assert first.splitlines()[-1] == second.splitlines()[-1]


def test_pickles_hold_their_own_rows_and_outlive_the_cache(path, home):
    dataset, text, _ = load(path, tokenize="basic_english")
    train, test = dataset.split(0.5)
    train[0].text.append("edited")
    text.build_vocab(train)
    pickled = pickle.dumps(train)
    shutil.rmtree(home)
    for again in (pickle.loads(pickled), copy.deepcopy(train)):
        field = again.fields["text"]
        assert field.vocab == text.vocab and field.preprocess("A.") == ["a", "."]
        field.build_vocab(again)
        assert field.vocab == text.vocab and list(map(vars, again)) == list(map(vars, train))
    words = pickle.loads(pickled).current_rows()[0].column("text").words.objects
    assert not {each.text[-1] for each in test} & set(words)


def test_unknown_tokens_are_not_inserted_and_any_unk_token_serves(path):
    dataset, text, label = load(path, unk_token="[UNK]")
    text.build_vocab(dataset, specials_first=False)
    label.build_vocab(dataset)
    assert text.vocab.stoi["?"] == text.vocab["?"] == text.vocab.itos.index("[UNK]")
    assert "?" not in text.vocab.stoi
    with pytest.raises(KeyError, match="'z' is not in the vocabulary"):
        label.vocab["z"]


def test_splits_take_a_seed_keep_strata_and_do_not_repeat(path):
    dataset, *_ = load(path)
    train, test = dataset.split(0.75, stratified=True, random_state=4)
    assert "".join(test.label) == "aaaaabbbbbccccc"
    assert list(train) == list(dataset.split(0.75, stratified=True, random_state=4)[0])
    assert list(dataset.split()[0]) != list(dataset.split()[0])
    with pytest.raises(UsageError, match="split_ratio"):
        dataset.split(1.5)
    assert not hasattr(dataset, "typo")


def test_tables_are_read_whole_or_refused(tmp_path):
    assert table(tmp_path, '\ufeff"open\t1\nplain\t0\n') == [(['"open'], "1"), (["plain"], "0")]
    with pytest.raises(DataError, match="line 2"):
        table(tmp_path, "a\t1\nb\n")
    with pytest.raises(DataError, match="quoting"):
        table(tmp_path, '"open\t1\nshut"\t0\n')
    assert len(table(tmp_path, '"open\t1\nshut"\t0\n', csv_reader_params={"quoting": csv.QUOTE_NONE})) == 2
    assert table(tmp_path, "a;1;x\nb;2\n", "csv", csv_reader_params={"delimiter": ";"})[1] == (["b"], "2")
    with pytest.raises(UsageError, match="escapechar"):
        table(tmp_path, "a\t1\n", csv_reader_params={"escapechar": "\\"})
    assert table(tmp_path, "text\tlabel\n", skip_header=True) == []


def test_a_missing_key_is_an_error(path):
    path.write_text('{"text": "a", "label": "b"}\n{"text": "c"}\n')
    with pytest.raises(ValueError, match="example 2 has no value for 'label'"):
        load(path)
    path.write_text('{"text": "a", "label": "b"}\n{"label": "c"}\n')
    with pytest.raises(ValueError, match="line 2"):
        load(path)


def test_limits_of_padding_and_batching():
    field = data.Field(init_token="<", eos_token=">", fix_length=2, truncate_first=True)
    assert field.pad([["a", "b"]]) == [["<", ">"]]
    assert list(data.batch([9, 1, 1, 9], 2, lambda new, count, size: size + new)) == [[9], [1, 1], [9]]
    assert data.Field().pad([["\ud800"], []]) == [["\ud800"], ["<pad>"]]


def test_preprocessing_gets_each_row_of_a_label(path):
    numbers = iter(range(len(ROWS)))
    label = data.LabelField(preprocessing=lambda name: f"{name}{next(numbers)}")
    dataset = data.TabularDataset(path, "json", {"label": ("label", label)})
    assert list(dataset.label) == [f"{row['label']}{n}" for n, row in enumerate(ROWS)]


def test_tuples_are_whole_tokens(path):
    dataset, text, _ = load(path, preprocessing=lambda words: [(word, len(word)) for word in words])
    text.build_vocab(dataset, max_size=2)
    assert text.vocab.itos == ["<unk>", "<pad>", ("w", 1), ("x0", 2)]


def test_a_filter_sees_values_through_vars(tmp_path):
    (path := tmp_path / "notes.jsonl").write_text('{"note": "a"}\n{"note": null}\n')
    fields = {"note": ("note", data.RawField())}
    kept = data.TabularDataset(path, "json", fields, filter_pred=lambda x: vars(x)["note"] is not None)
    assert list(kept.note) == ["a"]


def test_an_edit_of_only_the_type_takes_effect():
    fields = [("label", data.LabelField())]
    dataset = data.Dataset([data.Example.fromlist([n], fields) for n in range(2)], fields)
    assert list(dataset.label) == [0, 1]
    for example in dataset:
        example.label = bool(example.label)
    assert list(map(str, dataset.label)) == ["False", "True"]
