import json

import pytest

ROWS = {
    "glue/CoLA/{}.tsv": {"test": 1063},
    "glue/SST-2/{}.tsv": {"train": 67349, "dev": 872, "test": 1821},
    "glue/MRPC/{}.tsv": {"train": 3668, "dev": 408, "test": 1725},
    "glue/STS-B/{}.tsv": {"train": 5749, "dev": 1500, "test": 1379},
    "glue/RTE/{}.tsv": {"train": 2490, "dev": 277, "test": 3000},
    "glue/WNLI/{}.tsv": {"train": 635, "dev": 71},
    "glue/QNLI/{}.tsv": {"dev": 5463, "test": 5463},
    "glue/QQP/{}.tsv": {"train": 9, "dev": 4999, "test": 9},
    "glue/MNLI/{}.tsv": {"train": 6, "dev_matched": 11, "dev_mismatched": 5},
    "glue/MNLI/test_{}.tsv": {"matched": 5, "mismatched": 5},
    "snli/snli_1.0_{}.jsonl": {"dev": 1289, "test": 1277},
    "sst/trees/{}.txt": {"train": 8544, "dev": 1101, "test": 2210},
    "trec/{}.label": {"TREC_10": 500},
    "wikitext-2/wiki.{}.tokens": {"valid": 3760, "test": 4358},
    "ptb/ptb.{}.txt": {"train": 42068, "valid": 3370, "test": 3761},
    "wnut17/{}.conll": {"wnut17train": 3394, "emerging.dev": 1009},
    "ud_english_ewt/en_ewt-ud-{}.conllu": {"dev": 2001, "test": 2077},
    "iliad/{}.txt": {"derby": 17961, "butler": 12053},
    "iwslt2016/en-de/train.tags.en-de.{}": {"en": 198, "de": 198},
    "thucnews/{}.txt": {"class": 10},
    "bert/{}.txt": {"sample_text": 33},
}
COLA = {"names": ["source", "label", "mark", "sentence"]}
THUCNEWS = {"format": "tsv", "names": ["title", "label"]}
FILES = [
    *((name.format(part), {}, rows) for name, parts in ROWS.items() for part, rows in parts.items()),
    ("glue/CoLA/train.tsv", COLA, 8551),
    ("glue/CoLA/dev.tsv", COLA, 1043),
    ("glue/MRPC/dev_ids.tsv", {"names": ["first", "second"]}, 408),
    ("glue/MRPC/msr_paraphrase_train.txt", {"format": "tsv"}, 4076),
    ("glue/MRPC/msr_paraphrase_test.txt", {"format": "tsv"}, 1725),
    ("trec/train_5500.label", {"encoding": "latin-1"}, 5452),
    ("ag_news/test.csv", {"names": ["label", "title", "text"]}, 7600),
    ("wnut17/emerging.test.annotated", {"format": "conll"}, 1287),
    ("thucnews/dev.txt", THUCNEWS, 10000),
    ("thucnews/test.txt", THUCNEWS, 10000),
    ("vectors/glove.6B.50d.head.txt", {"format": "text"}, 2446),
    ("vectors/glove.840B.300d.head.zip", {"format": "text"}, 100),
    ("squad/xquad.en.json", {"field": "data"}, 48),
    ("imdb/aclImdb_sample.tar.gz/aclImdb/train", {"format": "folders"}, 120),
    ("imdb/aclImdb_sample.tar.gz/aclImdb/*", {"format": "folders", "classes": ["pos", "neg"]}, 200),
]


@pytest.mark.parametrize(("name", "options", "rows"), FILES, ids=[name for name, *_ in FILES])
def test_row_counts(table, shared_data, name, options, rows):
    whole = table(shared_data / name, **options)
    assert len(whole) == rows
    assert table(shared_data / name, 50_000, **options).equals(whole)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("multi30k/raw/train.{}.gz", 29000),
        ("multi30k/raw/val.{}.gz", 1014),
        ("multi30k/raw/test_2016_flickr.{}.gz", 1000),
        ("multi30k/training.tar.gz/train.{}", 29000),
        ("multi30k/validation.tar.gz/val.{}", 1014),
        ("multi30k/mmt16_task1_test.tar.gz/*.{}", 1000),
        ("wmt14/newstest2014.{}", 1000),
    ],
)
def test_parallel_row_counts(table, shared_data, name, rows):
    assert len(table({side: shared_data / name.format(side) for side in ("de", "en")}, 100_000)) == rows


@pytest.mark.parametrize(
    ("name", "questions"), [("xquad.en", 1190), ("dev-v2.0.sample", 626), ("train-v2.0.sample", 1450)]
)
def test_squad_questions(table, shared_data, name, questions):
    articles = table(shared_data / "squad" / f"{name}.json", field="data", columns={"q": "paragraphs.qas.id"})
    assert sum(len(ids) for article in articles["q"].to_pylist() for ids in article) == questions


def test_another_encoding_is_named_with_its_line(refusal, shared_data):
    message = refusal(shared_data / "trec" / "train_5500.label", sizes=[1000, 10**6])
    assert "train_5500.label, line 66" in message and "encoding=" in message


def test_compressed_utf16(table, shared_data):
    [path] = (shared_data / "wikipedia").glob("bgwiki*")
    lines = table(path, format="text", encoding="utf-16")["text"].to_pylist()
    assert sum("<page>" in line for line in lines) == 3


def test_csv_spectrum(table, shared_data):
    paths = [
        path for path in (shared_data / "csv-spectrum" / "csvs").iterdir() if "location" not in path.name
    ]
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        assert table(path).to_pylist() == table(path, 1).to_pylist() == expected
