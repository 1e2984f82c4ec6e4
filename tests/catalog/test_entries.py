"""Every entry on its real files, or on small ones of the same layout."""

import csv
import json
import tarfile

import pytest

from tests.catalog import made_files
from textfeed import DataError
from textfeed.catalog import entries, names, prepare, resolve
from textfeed.catalog.builtin.classification import subtrees
from textfeed.catalog.builtin.translation import iwslt

USUAL = ("train", "validation", "test")
GLUE = {
    "cola": ("CoLA", dict(zip(USUAL, (8551, 1043, 1063), strict=True))),
    "sst2": ("SST-2", dict(zip(USUAL, (67349, 872, 1821), strict=True))),
    "qqp": ("QQP", dict(zip(USUAL, (9, 4999, 9), strict=True))),
    "stsb": ("STS-B", dict(zip(USUAL, (5749, 1500, 1379), strict=True))),
    "rte": ("RTE", dict(zip(USUAL, (2490, 277, 3000), strict=True))),
    "wnli": ("WNLI", {"train": 635, "validation": 71}),
    "qnli": ("QNLI", {"validation": 5463, "test": 5463}),
    "mnli_matched": ("MNLI", {"validation": 11, "test": 5}),
    "mnli_mismatched": ("MNLI", {"validation": 5, "test": 5}),
}


def in_files(prepared, split):
    return list(prepared.split(split, file_order=True))


def table(path, **options):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, **options))


@pytest.mark.parametrize("config", GLUE)
def test_glue(config, shared_data, server, hashed):
    (folder, sizes), entry = GLUE[config], resolve(f"glue/{config}")
    given = prepare(entry, manual_dir=shared_data / "glue")
    assert given.sizes == sizes and not given.is_official

    files = {f"{folder}/{path.name}": path for path in (shared_data / "glue" / folder).iterdir()}
    fetched = prepare(server.hosting(entry, {entry.downloads[0].name: files}), splits=())
    rows = in_files(fetched, "validation")
    assert rows == in_files(given, "validation")
    assert fetched.split("validation")["idx"] == hashed("validation", range(len(rows)))

    path = shared_data / "glue" / entry.splits["validation"].files[0].partition("/")[2]
    expected = table(path, fieldnames=["source", "label", "mark", "sentence"] if config == "cola" else None)
    for row, cells in zip(rows, expected, strict=True):
        label = next(
            cells[name] for name in ("gold_label", "is_duplicate", "score", "label") if name in cells
        )
        is_name = label[0].isalpha()
        assert row["label"] == pytest.approx(
            entry.features["label"].names.index(label) if is_name else float(label)
        )
        for name in row.keys() - {"label", "idx"}:
            assert row[name] == cells[{"premise": "sentence1", "hypothesis": "sentence2"}.get(name, name)]
    if "test" in sizes:
        assert set(given.split("test")["label"]) == {-1}


def test_mnli_and_ax(shared_data, server):
    mnli = prepare(resolve("glue/mnli"), manual_dir=shared_data / "glue")
    assert list(mnli.sizes.values()) == [6, 11, 5, 5, 5]
    ax = prepare(server.hosting(resolve("glue/ax"), {"AX.tsv": "index\tsentence1\tsentence2\n0\tA\tB\n"}))
    assert list(ax.split("all")) == [{"premise": "A", "hypothesis": "B", "label": -1, "idx": 0}]


def test_mrpc_keeps_the_row_numbers_of_the_undivided_file(shared_data, server, hashed):
    folder = shared_data / "glue" / "MRPC"
    files = {name: folder / name for name in ("msr_paraphrase_train.txt", "msr_paraphrase_test.txt")}
    prepared = prepare(
        server.hosting(resolve("glue/mrpc"), files | {"mrpc_dev_ids.tsv": folder / "dev_ids.tsv"})
    )
    assert prepared.sizes == prepare(resolve("mrpc"), manual_dir=folder.parent).sizes
    assert list(prepared.sizes.values()) == [3668, 408, 1725]
    assert sorted(prepared.split("train+validation")["idx"]) == list(range(4076))
    assert (numbers := prepared.split("validation")["idx"]) == hashed("validation", numbers)
    assert sorted(prepared.split("validation")["sentence1"]) == sorted(
        row["#1 String"] for row in table(folder / "dev.tsv")
    )
    assert set(prepared.split("test")["label"]) == {-1}


def test_a_broken_glue_row_uses_up_its_number_and_a_wrong_label_names_its_line(tmp_path):
    (path := tmp_path / "dev.tsv").write_text("sentence\tlabel\na\t0\nshort\nb\t\nc\t1\n")
    with pytest.warns(UserWarning, match="dev.tsv, line [34] lacks a cell"):
        assert [
            row["idx"] for row in in_files(prepare(resolve("sst2"), manual_dir=tmp_path), "validation")
        ] == [0, 3]
    path.write_text("sentence\tlabel\na\t0\nb\t0\nc\t7\n")
    with pytest.raises(DataError, match=r"dev\.tsv, line 4: column 'label'.*'7'"):
        prepare(resolve("sst2"), manual_dir=tmp_path)
    with pytest.raises(DataError, match="the header lacks 'sentence1'"):
        prepare(resolve("rte"), manual_dir=tmp_path)


def test_snli_keeps_pairs_without_a_label(shared_data):
    prepared = prepare(resolve("snli"), manual_dir=shared_data / "snli")
    assert prepared.sizes == {"test": 1277, "validation": 1289}
    assert [prepared.split(name)["label"].count(-1) for name in prepared.sizes] == [23, 16]


@pytest.mark.parametrize(("name", "keys"), [("snli", range(9)), ("multi_nli", [1, 2, *range(4, 10)])])
def test_the_keys_of_the_inference_corpora(name, keys, server, hashed):
    entry, first = resolve(name), keys[0]
    rows = "".join(f'{"-" if row == 2 else "neutral"}\t(\t{row + first}\t"b\n' for row in range(9))
    members = {
        split.files[0][0].partition("/")[2]: "gold_label\tx\tsentence1\tsentence2\n" + rows
        for split in entry.splits.values()
    }
    train = prepare(server.hosting(entry, {entry.downloads[0].name: members})).split("train")
    assert list(map(int, train["premise"])) == hashed("train", keys)


def test_imdb_is_the_same_packed_and_unpacked(shared_data, server, tmp_path, hashed):
    archive = shared_data / "imdb" / "aclImdb_sample.tar.gz"
    with tarfile.open(archive) as file:
        file.extractall(tmp_path, filter="data")
    paths = [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("aclImdb/test/*/*")]
    expected = [
        {"text": (tmp_path / path).read_bytes().strip().decode(), "label": int("/pos/" in path)}
        for path in hashed("test", paths)
    ]
    entry = resolve("imdb")
    given = [prepare(entry, manual_dir=folder) for folder in (archive.parent, tmp_path, tmp_path / "aclImdb")]
    for prepared in [prepare(server.hosting(entry, {"aclImdb_v1.tar.gz": archive})), *given]:
        assert prepared.sizes == {"train": 100, "test": 100, "unsupervised": 20}
        assert list(prepared.split("test")) == expected
        assert set(prepared.split("unsupervised")["label"]) == {-1}


@pytest.mark.parametrize(
    ("name", "folder", "sizes"),
    [
        ("trec", "trec", {"train": 5452, "test": 500}),
        ("ag_news", "ag_news", {"test": 7600}),
        ("ptb", "ptb", {"train": 42068, "validation": 3370, "test": 3761}),
        ("multi30k", "multi30k", {"train": 29000, "validation": 1014, "test": 1000}),
        ("wnut_17", "wnut17", {"train": 3394, "validation": 1009, "test": 1287}),
    ],
)
def test_files_with_the_official_checksums(name, folder, sizes, shared_data, server):
    entry, folder = resolve(name), shared_data / folder
    given = prepare(entry, manual_dir=folder)
    assert given.sizes == sizes == {split: entry.splits[split].size for split in sizes}
    assert given.is_official
    files = {each.name: path if (path := folder / each.name).exists() else "" for each in entry.downloads}
    assert list(prepare(server.hosting(entry, files), splits=()).split("test")) == list(given.split("test"))


def test_the_values_of_trec_ag_news_and_wnut(shared_data):
    trec = prepare(resolve("trec"), manual_dir=shared_data / "trec", splits=())
    rows = in_files(trec, "train")
    assert rows[0] == {
        "label-coarse": 0,
        "label-fine": 0,
        "text": "How did serfdom develop in and then leave Russia ?",
    }
    assert "sister city" in rows[65]["text"]
    assert len({row["label-fine"] for row in rows}) == len(trec.features["label-fine"].names) == 47

    with (shared_data / "ag_news" / "test.csv").open(encoding="utf-8", newline="") as file:
        expected = [[int(label) - 1, *texts] for label, *texts in csv.reader(file)]
    news = prepare(resolve("ag_news"), manual_dir=shared_data / "ag_news")
    assert [list(row.values()) for row in in_files(news, "test")] == expected

    wnut = prepare(resolve("wnut_17"), manual_dir=shared_data / "wnut17", splits=())
    tags = wnut.features["ner_tags"].of.names
    pairs = [
        f"{token}\t{tags[tag]}"
        for row in in_files(wnut, "validation")
        for token, tag in zip(row["tokens"], row["ner_tags"], strict=True)
    ]
    assert pairs == list(
        filter(None, (shared_data / "wnut17" / "emerging.dev.conll").read_text("utf-8").split("\n"))
    )


def test_multi30k_from_its_repository(shared_data):
    raw = prepare(resolve("multi30k"), manual_dir=shared_data / "multi30k" / "raw")
    assert list(raw.sizes.values()) == [29000, 1014, 1000] and not raw.is_official


def test_sst(shared_data, server):
    assert list(prepare(resolve("sst"), manual_dir=shared_data / "sst").sizes.values()) == [8544, 1101, 2210]
    path = shared_data / "sst" / "trees" / "dev.txt"
    phrases = prepare(
        server.hosting(resolve("sst/phrases"), {"trainDevTestTrees_PTB.zip": {"trees/dev.txt": path}}),
        splits=(),
    )
    assert len(phrases.split("validation")) == path.read_text("utf-8").count("(")
    assert subtrees("(3 (2 8\xa01) (4 good))") == [
        {"text": "8\xa01 good", "label": 3, "tree": "(3 (2 8\xa01) (4 good))"},
        {"text": "8\xa01", "label": 2, "tree": "(2 8\xa01)"},
        {"text": "good", "label": 4, "tree": "(4 good)"},
    ]


@pytest.mark.parametrize("tree", ["(2 a", "(2 a))", "(2 a) (2 b)", "word", "(x a)", "(2 (a)"])
def test_a_broken_tree_names_its_line(tree, tmp_path):
    (tmp_path / "dev.txt").write_text(f"(2 fine)\n{tree}\n")
    with pytest.raises(DataError, match=r"dev\.txt, line 2"):
        prepare(resolve("sst"), manual_dir=tmp_path)


@pytest.mark.parametrize("entry", entries("wikitext"), ids=lambda entry: entry.config)
def test_wikitext_is_never_reordered(entry, shared_data, server):
    path = shared_data / "wikitext-2" / "wiki.valid.tokens"
    folder, suffix = entry.config.removesuffix("-v1"), "raw" if "raw" in entry.config else "tokens"
    hosted = server.hosting(entry, {f"{entry.config}.zip": {f"{folder}/wiki.valid.{suffix}": path}})
    lines = prepare(hosted, splits=()).split("validation")["text"]
    assert len(lines) == 3760 and "\n".join([*lines, ""]) == path.read_text("utf-8")


def test_iwslt(shared_data, server):
    folder = shared_data / "iwslt2016"
    given = prepare(resolve("iwslt2016/en-de"), manual_dir=folder)
    assert given.sizes == {"train": 192, "validation": 152, "test": 39 + 132 + 147 + 63 + 128}
    assert in_files(given, "train")[0]["en"] == "David Gallo: This is Bill Lange. I'm Dave Gallo."
    assert any(text.startswith("When Proctor & Gamble") for text in given.split("all")["en"])
    assert prepare(iwslt(2016, "en", "de", test="tst2013"), manual_dir=folder).sizes["test"] == 63
    with pytest.raises(FileNotFoundError, match=r"manual_dir=.*wit3"):
        prepare(resolve("iwslt2016/en-de"))

    members = {
        f"de-en/{path.name.replace('en-de', 'de-en').replace('SLT16', 'SLT17')}": path
        for path in (folder / "en-de").iterdir()
    }
    fetched = prepare(server.hosting(resolve("iwslt"), {"de-en.tgz": members}))
    assert list(fetched.split("all")) == list(given.split("all"))


def test_wmt14(shared_data, server, hashed, tmp_path):
    assert prepare(resolve("wmt14"), manual_dir=shared_data / "wmt14").sizes == {"test": 1000}

    def corpus(stem, name):
        keys = "".join(f"{name}/0/{line}\n" for line in range(6))
        return {f"{stem}.de": "a\n\nc\rd\n\ne\nf\n", f"{stem}.en": keys.replace(f"{name}/0/3", "")}

    sgml = '<doc>\n<p>\n<seg id="1">A & B</seg>\n</p>\n<seg id="2">C</seg>\n</doc>\n'
    tests = {f"dev/newstest2014-deen-{side}.sgm": sgml for side in ("src.de", "ref.en")}
    files = {
        "training-parallel-europarl-v7.tgz": corpus("training/europarl-v7.de-en", "europarl_v7"),
        "training-parallel-commoncrawl.tgz": corpus("commoncrawl.de-en", "commoncrawl"),
        "training-parallel-nc-v9.tgz": corpus("training/news-commentary-v9.de-en", "newscommentary_v9"),
        "dev.tgz": corpus("dev/newstest2013", "newstest2013") | tests,
    }
    prepared = prepare(server.hosting(resolve("wmt14_translate/de-en"), files))
    assert prepared.sizes == {"train": 12, "validation": 4, "test": 2}
    assert (keys := prepared.split("train")["en"]) == hashed("train", keys)
    assert in_files(prepared, "test")[0] == {"de": "A & B", "en": "A & B"}

    (tmp_path / "newstest2014.de").write_text("a\nb\n")
    (tmp_path / "newstest2014.en").write_text("a\n")
    with pytest.raises(DataError, match=r"newstest2014\.de, line 2 has no partner"):
        prepare(resolve("wmt14"), manual_dir=tmp_path)


def test_universal_dependencies(shared_data, server):
    folder = shared_data / "ud_english_ewt"
    words = prepare(resolve("ud_english"), manual_dir=folder)
    assert words.sizes == {"validation": 2001, "test": 2077}
    files = {f"en_ewt-ud-{stem}.conllu": folder / "en_ewt-ud-dev.conllu" for stem in ("train", "dev", "test")}
    tokens = prepare(server.hosting(resolve("universal_dependencies/en_ewt"), files), splits=())
    pairs = zip(in_files(words, "validation"), in_files(tokens, "dev"), strict=True)
    plain, full = next((plain, full) for plain, full in pairs if "didn't" in plain["text"])
    assert plain["idx"] == full["idx"] and "didn't" not in plain["tokens"] and "n't" in plain["tokens"]
    assert tokens.features["upos"].of.names[full["upos"][full["tokens"].index("didn't")]] == "_"


@pytest.mark.parametrize(
    ("config", "file", "count"), [("v1.1", "xquad.en.json", 1190), ("v2.0", "dev-v2.0.sample.json", 626)]
)
def test_squad(config, file, count, shared_data, server, hashed):
    path, entry = shared_data / "squad" / file, resolve(f"squad/{config}")
    prepared = prepare(server.hosting(entry, {each.name: path for each in entry.downloads}), splits=())
    rows = list(prepared.split("validation"))
    articles = json.loads(path.read_bytes())["data"]
    ids = [asked["id"] for article in articles for each in article["paragraphs"] for asked in each["qas"]]
    assert [row["id"] for row in rows] == hashed("validation", ids) and len(rows) == count
    for row in rows:
        assert bool(row["answers"]["text"]) != row.get("is_impossible", False)
        for text, start in zip(row["answers"]["text"], row["answers"]["answer_start"], strict=True):
            assert row["context"].startswith(text, start)


def served(server, name):
    entry = resolve(name)
    return prepare(server.hosting(entry, {entry.downloads[0].name: made_files.members_of(entry)}))


@pytest.mark.parametrize("config", ["boolq", "cb", "copa", "rte", "wic", "wsc", "axb", "axg"])
def test_super_glue_has_a_row_for_each_line(config, server, hashed):
    prepared = served(server, f"super_glue/{config}")
    for split in prepared.sizes:
        assert prepared.split(split)["idx"] == hashed(split, range(12))
        is_hidden = split == "test" and not config.startswith("ax")
        assert {label == -1 for label in prepared.split(split)["label"]} == {is_hidden}


def test_super_glues_nested_tasks(server):
    answers = in_files(served(server, "super_glue/multirc"), "test")
    assert len(answers) == 36 and {row["label"] for row in answers} == {-1}
    assert answers[1]["idx"] == {"paragraph": 1, "question": 3, "answer": 9}
    record = served(server, "super_glue/record")
    query = in_files(record, "train")[4]
    assert query["entities"] == query["answers"] == ["Bob", "Zoë"]
    assert query["idx"] == {"passage": 2, "query": 4} and not any(record.split("test")["answers"])
    spans = [row["span1_text"] for row in in_files(served(server, "super_glue/wsc.fixed"), "train")]
    assert spans[:4] == ["the old owl", "the old owl", "The owl", "Kamenev and Zinoviev"]


@pytest.mark.parametrize(
    ("config", "record", "message"),
    [
        ("record", {"passage": {"text": "A"}}, "train.jsonl.* 1 is not in the layout of super_glue/record"),
        ("rte", {"premise": "A", "hypothesis": "B"}, "train.jsonl.* 1.*label"),
    ],
)
def test_a_super_glue_line_that_lacks_something(config, record, message, tmp_path):
    (tmp_path / "train.jsonl").write_text(json.dumps(record | {"idx": 0}))
    with pytest.raises(DataError, match=message):
        prepare(resolve(f"super_glue/{config}"), manual_dir=tmp_path)


def test_ted_mixes_sources_only_in_training_and_drops_empty_sides(server, hashed, tmp_path):
    prepared, members = served(server, "ted_hrlr_translate/aztr_to_en"), made_files.ted()
    for split, files in {"train": ("az-tr.train", "en.train"), "test": ("az.test", "en.test")}.items():
        sides = [members[f"datasets/az_tr_to_en/{name}"].split("\n") for name in files]
        pairs = {n: {"az_tr": a, "en": b} for n, (a, b) in enumerate(zip(*sides, strict=True)) if a and b}
        assert list(prepared.split(split)) == [pairs[n] for n in hashed(split, pairs)]
        assert len(pairs) < 20
    for name, content in {"pt.dev": b"sim\r\n\r\nn\xc3\xa3o\r\n", "en.dev": b"yes\r\nor\r\nno"}.items():
        (tmp_path / name).write_bytes(content)
    given = prepare(resolve("ted_hrlr_translate/pt_to_en"), manual_dir=tmp_path)
    assert in_files(given, "validation") == [{"pt": "sim", "en": "yes"}, {"pt": "não", "en": "no"}]


def test_every_dataset_and_each_of_its_configs_has_its_own_description():
    for listed in map(entries, names()):
        assert len({entry.description for entry in listed}) == 1 and listed[0].description
        assert len({entry.config_description for entry in listed}) == len(listed)
        assert all(bool(entry.config) == bool(entry.config_description) for entry in listed)


def test_every_download_has_a_checksum_and_is_used():
    for entry in (entry for name in names() for entry in entries(name)):
        needs = [need for split in entry.splits.values() for need in split.files]
        used = {(need if isinstance(need, str) else need[0]).partition("/")[0] for need in needs}
        assert not entry.downloads or used == {each.name for each in entry.downloads}
        assert all(each.size and each.sha256 for each in entry.downloads)
        assert resolve(entry.full_name) == entry
