"""The same programs through this front and through torchtext 0.6.0."""

import csv
import json
import random
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textfeed import torchtext as ours
from textfeed.encoding.tokenizers.words import UserFunction
from textfeed.torchtext import stored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def theirs():
    pytest.importorskip("torch")
    return pytest.importorskip("torchtext")


WORDS = [
    "the",
    "The",
    "a",
    "cat",
    "CAT.",
    "dog,",
    "<pad>",
    "<unk>",
    "<s>",
    "é",
    "ΟΔΟΣ",
    "İ",
    "it's",
    "7",
    "猫",
]
texts = st.builds(
    lambda words, gap, end: gap.join(words) + end,
    st.lists(st.sampled_from(WORDS), max_size=7),
    st.sampled_from([" ", " ", "  ", "\xa0", ' "q" ', "<br />", ", "]),
    st.sampled_from(["", "", " ", "\n"]),
)
cells = st.builds(lambda text, gap: text.replace("  ", gap), texts, st.sampled_from(["  ", "\r\n", "\r"]))
rows = st.lists(st.tuples(cells, cells, st.sampled_from(["pos", "neg", "Neg"])), min_size=1, max_size=14)


def at_spaces(text):
    return text.split(" ")


def backwards(tokens):
    return tokens[::-1]


def doubled(batch, vocab):
    return [[2 * each + len(vocab) for each in row] for row in batch]


field_options = st.fixed_dictionaries(
    {},
    optional={
        "init_token": st.just("<s>"),
        "eos_token": st.sampled_from(["</s>", "<pad>"]),
        "fix_length": st.integers(3, 6),
        "dtype": st.sampled_from(["int32", "float32"]),
        "preprocessing": st.just(backwards),
        "postprocessing": st.just(doubled),
        "lower": st.booleans(),
        "tokenize": st.sampled_from(["basic_english", at_spaces, str.split, list]),
        "include_lengths": st.booleans(),
        "batch_first": st.booleans(),
        "pad_token": st.just("[PAD]"),
        "pad_first": st.booleans(),
        "truncate_first": st.booleans(),
        "stop_words": st.just(["the", ","]),
    },
)
vocab_options = st.fixed_dictionaries(
    {},
    optional={
        "max_size": st.integers(0, 6),
        "min_freq": st.integers(0, 3),
        "specials": st.just(["<mask>", "cat"]),
        "specials_first": st.booleans(),
    },
)
KEYS = [
    lambda x: len(x.a),
    lambda x: (-len(x.b), len(x.a)),
    lambda x: (x.label, len(vars(x)["b"])),
    lambda x: x.a,
    lambda x: len(x.a) if len(x.a) > 2 else len("".join(x.b)),
]
iterator_options = st.fixed_dictionaries(
    {"batch_size": st.integers(1, 5), "sort_key": st.sampled_from(KEYS)},
    optional={
        "train": st.booleans(),
        "sort": st.booleans(),
        "sort_within_batch": st.booleans(),
        "batch_size_fn": st.just(lambda new, count, size: size + len(new.a) % 2),
    },
)


def listed(value):
    if isinstance(value, tuple):
        return tuple(map(listed, value))
    return (value.tolist(), value.shape, value.is_contiguous()) if hasattr(value, "tolist") else value


def batches_of(iterator):
    return [{name: listed(getattr(each, name)) for name in each.fields if name} for each in iterator]


def described(vocab):
    return vocab.itos, dict(vocab.stoi), dict(vocab.freqs), len(vocab)


def write(folder, rows, form):
    path = Path(folder, "rows")
    with path.open("w", encoding="utf-8", newline="") as file:
        if form in ("json", "token lists"):
            for number, (a, b, label) in enumerate(rows):
                b = b.split() if form == "token lists" and number % 3 != 1 else b
                file.write(json.dumps({"x": {"a": a}, "b": b, "label": label, "other": 1}) + "\n")
        else:
            skipped = "skip" if "tsv" in form else "skip\nthis"  # In TSV, that can be read in two ways.
            writer = csv.writer(file, delimiter="\t" if "tsv" in form else ",", quoting=csv.QUOTE_ALL)
            writer.writerows(
                [["A", skipped, "B", "label", "surplus"]] * ("header" in form or "keyed" in form)
            )
            writer.writerows([a, "s", b, label, "more"] for a, b, label in rows)
    return str(path)


def dataset_of(data, path, rows, form, text, label):
    a, b, target = ("a", text), ("b", text), ("label", label)
    if form == "by hand":
        return data.Dataset([data.Example.fromlist(row, [a, b, target]) for row in rows], [a, b, target])
    if form in ("json", "token lists"):
        return data.TabularDataset(path, "json", {"x.a": a, "b": b, "label": target})
    if "keyed" in form:
        return data.TabularDataset(path, form[:3], {"label": target, "A": a, "B": b})
    return data.TabularDataset(path, form[:3], [a, (None, None), b, target], skip_header="header" in form)


FORMS = ["json", "token lists", "csv", "tsv", "csv header", "tsv keyed", "csv keyed", "by hand"]


@settings(max_examples=300)
@given(
    rows, st.sampled_from(FORMS), field_options, vocab_options, iterator_options,
    st.booleans(), st.booleans(), st.sampled_from([0, stored.MOST_COPIED_VALUES]),
)  # fmt: skip
def test_vocabularies_and_tensors_are_equal(
    theirs, rows, form, options, learning, order, buckets, edits, copied
):
    import torch

    options = options | ({"dtype": getattr(torch, options["dtype"])} if "dtype" in options else {})

    def run(data, path):
        text, label = data.Field(**options), data.LabelField(lower=options.get("lower", False))
        dataset = dataset_of(data, path, rows, form, text, label)
        if edits:
            dataset[0].a.append("new")
            dataset[-1].b = ["other", "new"]
        text.build_vocab(dataset, **learning)
        label.build_vocab(dataset.label)
        vocabularies = described(text.vocab), described(label.vocab)
        if len(rows) % 2:  # Also a vocabulary that nothing has looked into.
            text.build_vocab(dataset.a, dataset.b, **learning)
        iterator = (data.BucketIterator if buckets else data.Iterator)(dataset, shuffle=False, **order)
        first = getattr(next(iter(iterator)), "a")  # noqa: B009
        kind = (first[0] if isinstance(first, tuple) else first).dtype
        return vocabularies, kind, batches_of(iterator), [vars(each) for each in dataset]

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(stored, "MOST_COPIED_VALUES", copied):
        path = write(folder, rows, form)
        assert run(ours.data, path) == run(theirs.data, path)


@settings(max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5), min_size=1, max_size=5),
    field_options.map(lambda all: {name: all[name] for name in all.keys() - {"dtype", "include_lengths"}}),
    field_options,
    st.booleans(),
)
def test_nested_fields_are_equal(theirs, sentences, inner, outer, splits_words):
    inner = inner | {"tokenize": list, "postprocessing": None, "preprocessing": None}
    shared = {"init_token", "eos_token", "fix_length", "pad_first", "truncate_first"}
    outer = {
        name: outer[name]
        for name in outer.keys() & (shared | ({"include_lengths"} if splits_words else set()))
    }

    def run(data):
        chars = data.Field(**inner) if splits_words else data.Field(sequential=False)
        nested = data.NestedField(chars, **outer)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.jsonl")
            path.write_text("".join(json.dumps({"w": " ".join(each)}) + "\n" for each in sentences))
            dataset = data.TabularDataset(str(path), "json", {"w": ("w", nested)})
        nested.build_vocab(dataset)
        assert chars.vocab is nested.vocab
        return described(nested.vocab), batches_of(data.Iterator(dataset, 3, shuffle=False))

    assert run(ours.data) == run(theirs.data)


@given(
    st.dictionaries(st.integers(-3, 12), st.integers(0, 4))
    | st.dictionaries(st.text(max_size=2), st.integers(0, 4)),
    vocab_options,
)
def test_vocabularies_from_counters_are_equal(theirs, counts, options):
    made = [module.vocab.Vocab(Counter(counts), **options) for module in (ours, theirs)]
    assert described(made[0]) == described(made[1])


@pytest.mark.parametrize("ratio", [0.7, 0.99, [8, 2], [0.6, 0.1, 0.3]])
def test_a_seeded_split_has_the_same_rows(theirs, ratio):
    def run(data):
        fields = [("n", data.RawField())]
        dataset = data.Dataset([data.Example.fromlist([n], fields) for n in range(37)], fields)
        given = dataset.split(ratio, random_state=random.Random(3).getstate())
        return [list(part.n) for part in (*given, *dataset.split(ratio, random_state=random.seed(5)))]

    assert run(ours.data) == run(theirs.data)


def ids_of(text):
    return [len(word) for word in text.split()]


def as_is(text):
    return text


def odd_fields(data):
    import torch

    class Shouting(data.Field):
        def preprocess(self, x):
            return super().preprocess(x.upper())

    class Padding(data.Field):
        def pad(self, minibatch):
            return [["!", *row] for row in super().pad(minibatch)]

    class Negative(data.Field):
        def numericalize(self, arr, device=None):
            return -super().numericalize(arr, device)

    class Counting(data.Field):
        def process(self, batch, device=None):
            return [len(each) for each in batch]

    pipeline = data.Pipeline(str.upper).add_after(lambda word: word + "x").add_before(lambda word: "y" + word)
    return {
        "text": [
            ("shouting", Shouting()),
            ("padding", Padding()),
            ("negative", Negative()),
            ("counting", Counting()),
            ("piped", data.Field(preprocessing=pipeline)),
            (
                "ids",
                data.Field(
                    use_vocab=False, tokenize=ids_of, pad_token=0, init_token=101, include_lengths=True
                ),
            ),
            (
                "sizes",
                data.Field(use_vocab=False, preprocessing=lambda row: list(map(len, row)), pad_token=-1),
            ),
            ("letters", data.Field(tokenize=as_is)),
            ("raw", data.RawField(postprocessing=tuple)),
        ],
        "label": [
            ("label", data.LabelField(dtype=torch.float)),
            ("number", data.LabelField(use_vocab=False)),
        ],
        "score": (
            "score",
            data.Field(sequential=False, use_vocab=False, dtype=torch.float64, is_target=True),
        ),
        "list": [
            ("vector", data.Field(sequential=False, use_vocab=False, preprocessing=lambda row: row[:1])),
            ("numbers", data.Field(use_vocab=False, pad_token=0, batch_first=True)),
            ("classes", data.Field()),
        ],
    }


def test_subclasses_hooks_and_numbers_are_equal(theirs, tmp_path):
    lines = [
        {"text": "a bb " * n + "ccc", "label": 10 - n % 3, "score": f"{n}.5", "list": list(range(n + 1))}
        for n in range(7)
    ]
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def run(data):
        dataset = data.TabularDataset(
            str(path), "JSON", odd_fields(data), filter_pred=lambda x: len(x.ids) != 3
        )
        for field in dataset.fields.values():
            if getattr(field, "use_vocab", False):
                field.build_vocab(dataset)
        iterator = data.Iterator(dataset, 4, shuffle=False)
        return batches_of(iterator), [listed(tuple(each)) for each in iterator], list(map(vars, dataset))

    assert run(ours.data) == run(theirs.data)


def test_an_iterator_may_make_its_own_batches(theirs):
    def run(data):
        class ByTokens(data.Iterator):
            def create_batches(self):
                pools = data.batch(self.data(), 9)
                ordered = (sorted(pool, key=self.sort_key) for pool in pools)
                self.batches = [each for pool in ordered for each in data.batch(pool, 12, self.batch_size_fn)]

        fields = [("a", data.Field())]
        dataset = data.Dataset(
            [data.Example.fromlist(["x y " * (n % 5 + 1)], fields) for n in range(20)], fields
        )
        fields[0][1].build_vocab(dataset)
        options = {"sort_key": KEYS[0], "batch_size_fn": lambda new, count, size: size + len(new.a)}
        pooled = data.pool(dataset, 3, KEYS[0], sort_within_batch=True)
        own = ByTokens(dataset, 12, shuffle=False, sort_within_batch=True, **options)
        return batches_of(own), [[each.a for each in members] for members in pooled]

    assert run(ours.data) == run(theirs.data)


@settings(max_examples=60)
@given(st.lists(texts, min_size=6, max_size=9), st.integers(1, 3), st.integers(1, 5), st.booleans())
def test_language_model_windows_are_those_of_a_text_that_fills_its_lanes(
    theirs, lines, batch_size, length, batch_first
):
    def run(module, path):
        field = module.data.Field(lower=True, batch_first=batch_first, pad_token="[PAD]")
        dataset = module.datasets.LanguageModelingDataset(str(path), field)
        field.build_vocab(dataset)
        if module is theirs:
            del dataset[0].text[len(dataset[0].text) // batch_size * batch_size :]
        iterator = module.data.BPTTIterator(dataset, batch_size, length)
        return described(field.vocab), len(iterator), [(each.text, each.target) for each in iterator]

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "text")).write_text("\n".join(lines) + "\n", "utf-8")
        (*mine, windows), (*expected, others) = run(ours, path), run(theirs, path)
    assert mine == expected
    for pair, other in zip(windows, others, strict=True):
        for got, wanted in zip(pair, other, strict=True):
            assert got.is_contiguous() and got.equal(wanted) and 1 not in got


def test_small_helpers_are_equal(theirs):
    pytest.importorskip("nltk")

    def run(data):
        fields = [("text", data.Field()), ("label", data.LabelField())]
        trees = data.Example.fromtree("(3 (2 A) (4 (3 fine) (2 film)))", fields, subtrees=True)
        row = data.Example.fromJSON('{"a": [{"b": "X"}, {"b": "y"}]}', {"a.b": fields[0]})
        return (
            [data.interleave_keys(a, b) for a in (0, 3, 700) for b in (0, 5, 65535)],
            list(data.utils.ngrams_iterator(list("abcd"), 3)),
            [
                vars(each)
                for each in (*trees, row, data.Example.fromCSV(["q", "r s"], {"k": fields[0]}, {"k": 1}))
            ],
            data.get_tokenizer("toktok")("It's fine, isn't it?"),
            data.Field(fix_length=4, init_token="<s>", include_lengths=True).pad([["a"], list("abcde")]),
        )

    assert run(ours.data) == run(theirs.data)


def test_functions_that_wrap_spacy_give_the_same_tokens(theirs, shared_data):
    spacy = pytest.importorskip("spacy")
    nlp, merging = spacy.blank("en"), spacy.blank("en")
    merging.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": "of the"}])
    merging.add_pipe("merge_entities")

    def documented(sentence):
        """As tutorials write it."""
        return [tok.text for tok in nlp.tokenizer(sentence)]

    by_pieces = [documented, lambda text: [each.text.lower() for each in nlp(text)]]
    whole = [
        lambda text: [each.text for each in nlp.tokenizer(text)][::-1],
        lambda text: [each.text_with_ws for each in nlp.tokenizer(text)],
        lambda text: [each.text for each in nlp.tokenizer(text[3:])],
        lambda text: [each.text for each in merging(text)],
    ]
    for function in (*by_pieces, *whole):
        assert (UserFunction(function, None, ()).rule(False) is not None) == (function in by_pieces)

    def run(data, tokenize):
        fields = [(None, None)] * 3 + [("text", data.Field(tokenize=tokenize))]
        path = str(shared_data / "glue/CoLA/dev.tsv")
        return list(
            data.TabularDataset(path, "tsv", fields, csv_reader_params={"quoting": csv.QUOTE_NONE}).text
        )

    assert run(ours.data, "spacy") == run(ours.data, documented) == run(theirs.data, documented)
    assert run(ours.data, whole[3]) == run(theirs.data, whole[3])


def test_loose_habits_of_programs_that_work(theirs, tmp_path):
    import numpy as np
    import torch

    (path := tmp_path / "rows.csv").write_text(",text,label\n0,a b c,x\n1,b,y\n2,c a,x\n3,b b,y\n")

    def run(data):
        text, label = data.Field(), data.LabelField(dtype=torch.float)
        fields = {"": ("id", data.RawField()), "text": ("text", text), "label": ("label", label)}
        whole = data.TabularDataset(str(path), "csv", fields)
        text.build_vocab(whole, max_size=float("inf"))
        text.build_vocab(whole, max_size=2e0)
        label.build_vocab(whole)
        text.vocab.stoi["<pad>"] = -100
        label.vocab.stoi.update(x=0.1, y=-0.9)
        fold = data.Dataset(np.array(whole.examples), whole.fields)[np.array([3, 0, 1])]
        dataset = data.Dataset(fold, whole.fields)
        iterators = [data.Iterator(dataset, size, shuffle=False) for size in (4 / 2, 2.5, 1e9)]
        return [(len(each), batches_of(each)) for each in iterators]

    assert run(ours.data) == run(theirs.data)
