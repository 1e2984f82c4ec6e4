"""The built-in datasets on their real files, which torchtext finds under `root` and so does not download."""

import dataclasses
import functools
import itertools
import json
import shutil
import tarfile
import zipfile

import pytest

from textfeed import DataError, catalog
from textfeed import torchtext as ours
from textfeed.torchtext import data, datasets


def copied(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


def first_lines(source, target, count=150):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(b"".join(source.read_bytes().splitlines(True)[:count]))


def unpacked(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")


@pytest.fixture(scope="module")
def root(shared_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    unpacked(shared_data / "imdb/aclImdb_sample.tar.gz", root / "imdb")
    copied(shared_data / "trec", root / "trec")
    copied(shared_data / "iwslt2016/en-de", root / "iwslt/en-de")
    for name in ("train", "dev", "test"):
        first_lines(shared_data / f"sst/trees/{name}.txt", root / f"sst/trees/{name}.txt")
        first_lines(
            shared_data / "snli/snli_1.0_dev.jsonl", root / f"snli/snli_1.0/snli_1.0_{name}.jsonl", 400
        )
        sentences = (shared_data / "ud_english_ewt/en_ewt-ud-dev.conllu").read_text("utf-8").split("\n")[:900]
        cells = [line.split("\t") for line in sentences if not line.startswith("#")]
        (folder := root / "udpos/en-ud-v2").mkdir(parents=True, exist_ok=True)
        tagged = "".join("\t".join(each[1:2] + each[3:5]) + "\n" for each in cells)
        (folder / f"en-ud-tag.v2.{name}.txt").write_text(tagged, "utf-8")
    pairs = map(json.loads, (root / "snli/snli_1.0/snli_1.0_dev.jsonl").read_text().splitlines())
    with_genres = "".join(json.dumps(pair | {"genre": "fiction"}) + "\n" for pair in pairs)
    (folder := root / "multinli/multinli_1.0").mkdir(parents=True)
    for name in ("train", "dev_matched", "dev_mismatched"):
        (folder / f"multinli_1.0_{name}.jsonl").write_text(with_genres)
    for name in ("train", "valid", "test"):
        first_lines(shared_data / f"ptb/ptb.{name}.txt", root / f"penn-treebank/ptb.{name}.txt")
        for corpus in ("wikitext-2", "wikitext-103"):
            first_lines(
                shared_data / "wikitext-2/wiki.test.tokens", root / corpus / corpus / f"wiki.{name}.tokens"
            )
    unpacked(shared_data / "multi30k/validation.tar.gz", root / "multi30k")
    for side in ("de", "en"):
        for name in ("train", "test2016"):
            copied(root / f"multi30k/val.{side}", root / f"multi30k/{name}.{side}")
        for name in ("train.tok.clean", "newstest2013.tok", "newstest2014.tok"):
            first_lines(shared_data / f"wmt14/newstest2014.{side}", root / f"wmt14/{name}.bpe.32000.{side}")
    return root


def labelled(module):
    return module.data.Field(lower=True), module.data.LabelField()


def parsed(module):
    nli = module.datasets.nli
    return nli.ParsedTextField(reverse=True), module.data.LabelField(), nli.ShiftReduceField()


def translated(module):
    return (".en", ".de"), (module.data.Field(tokenize=list), module.data.Field(lower=True))


def tagged(module):
    return ([("text", module.data.Field(lower=True)), (None, None), ("tags", module.data.Field())],)


def one_text(module):
    return (module.data.Field(),)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("IMDB", labelled, {}),
        ("SST", labelled, {}),
        ("SST", labelled, {"train_subtrees": True, "fine_grained": True}),
        ("TREC", labelled, {}),
        ("TREC", labelled, {"fine_grained": True}),
        ("SNLI", labelled, {}),
        ("SNLI", parsed, {}),
        ("MultiNLI", lambda module: (*labelled(module), None, module.data.LabelField()), {}),
        ("WikiText2", one_text, {}),
        ("WikiText103", one_text, {"newline_eos": False}),
        ("PennTreebank", one_text, {"validation": None}),
        ("Multi30k", translated, {"filter_pred": lambda x: len(vars(x)["trg"]) < 12}),
        ("IWSLT", translated, {}),
        ("WMT14", translated, {}),
        ("UDPOS", tagged, {}),
    ],
)
def test_built_in_datasets_equal_torchtexts(root, name, arguments, options, monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("nltk")
    theirs = pytest.importorskip("torchtext")
    monkeypatch.setattr(theirs.data.dataset, "download_from_url", None)

    def run(module):
        splits = getattr(module.datasets, name).splits(*arguments(module), root=str(root), **options)
        fields = {attribute: field for attribute, field in splits[0].fields.items() if field is not None}
        for field in fields.values():
            field.build_vocab(*splits)
        result = [[field.vocab.itos for field in fields.values()]]
        for split in splits:
            examples = [vars(each) for each in split]
            result.append(
                sorted(examples, key=repr) if name == "IMDB" else examples
            )  # Theirs is the disk's order.
        if name != "IMDB" and len(splits[-1]) > 1:
            batch = next(iter(module.data.BucketIterator(splits[-1], 64, train=False)))
            values = [getattr(batch, attribute) for attribute in fields]
            result.append([(each[0] if isinstance(each, tuple) else each).tolist() for each in values])
        return result

    mine = run(ours)
    assert mine == run(theirs)
    assert mine == run(ours)  # Also from the files that torchtext derives.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [("SST", {}), ("IMDB", {}), ("SNLI", {}), ("SNLI", {"trees": True}), ("WikiText2", {})],
)
def test_iters(root, name, options):
    pytest.importorskip("torch")
    pytest.importorskip("spacy")
    for iterator in getattr(datasets, name).iters(batch_size=4, device=-1, root=root, **options):
        batches = itertools.islice(iterator, 2)  # One of a shuffled epoch's batches may be short.
        assert max(getattr(batch, batch.fields[-1]).shape[-1] for batch in batches) == 4


def serve_entry(monkeypatch, name, url, **changes):
    entry = catalog.resolve(name)
    downloads = [dataclasses.replace(each, urls=url + each.name, **changes) for each in entry.downloads]
    monkeypatch.setattr(catalog, "resolve", lambda _: dataclasses.replace(entry, downloads=downloads))


def test_missing_files_come_from_the_catalog(shared_data, server, tmp_path, monkeypatch):
    folder, url = server
    for name in ("training", "validation", "mmt16_task1_test"):
        copied(shared_data / f"multi30k/{name}.tar.gz", folder / f"{name}.tar.gz")
    serve_entry(monkeypatch, "multi30k", url)
    splits = datasets.Multi30k.splits((".de", ".en"), (data.Field(), data.Field()), root=tmp_path / "empty")
    assert list(map(len, splits)) == [29000, 1014, 1000]


def test_archives_under_root_are_read_as_they_are(shared_data, server, tmp_path, monkeypatch):
    serve_entry(monkeypatch, "sst", server[1])
    (tmp_path / "sst").mkdir()
    with zipfile.ZipFile(tmp_path / "sst/trainDevTestTrees_PTB.zip", "w") as archive:
        archive.write(shared_data / "sst/trees/dev.txt", "trees/dev.txt")
    label = data.LabelField(preprocessing=str.upper)
    (dev,) = datasets.SST.splits(data.Field(), label, root=tmp_path, train=None, test=None)
    assert len(dev) == 1101 and set(dev.label) == {"NEGATIVE", "NEUTRAL", "POSITIVE"}


def test_imdb_is_read_from_its_archive(shared_data, server, tmp_path, root, monkeypatch):
    serve_entry(monkeypatch, "imdb_reviews", server[1])
    copied(shared_data / "imdb/aclImdb_sample.tar.gz", tmp_path / "imdb/aclImdb_v1.tar.gz")
    packed, plain = (datasets.IMDB.splits(*labelled(ours), root=each)[1] for each in (tmp_path, root))
    assert list(map(vars, packed)) == list(map(vars, plain)) != []


def test_a_users_dataset_downloads_its_urls(server, tmp_path):
    folder, url = server
    with zipfile.ZipFile(folder / "pairs.zip", "w") as archive:
        archive.writestr("pairs/train.a", "x y\n\nz\n")
        archive.writestr("pairs/train.b", "1\n2\n3\n")

    class Pairs(datasets.TranslationDataset):
        urls, name, dirname = [url + "absent.zip"], "mine", "pairs"

    load = functools.partial(
        Pairs.splits, (".a", ".b"), [data.Field()] * 2, None, tmp_path, "train", None, None
    )
    with pytest.raises(catalog.DownloadError):
        load()
    Pairs.urls = [url + "pairs.zip"]
    with pytest.warns(catalog.UnverifiedWarning):
        assert list(map(vars, load()[0])) == [{"src": ["x", "y"], "trg": ["1"]}, {"src": ["z"], "trg": ["3"]}]
    (tmp_path / "mine/pairs/train.b").write_text("1\n")
    with pytest.raises(DataError, match="equally long"):
        load()


def test_wmt14_without_bpe_comes_from_the_catalog(shared_data, server, tmp_path, monkeypatch):
    folder, url = server
    with tarfile.open(folder / "dev.tgz", "w:gz") as archive:
        for side in ("de", "en"):
            archive.add(shared_data / f"wmt14/newstest2014.{side}", f"dev/newstest2013.{side}")
    serve_entry(monkeypatch, "wmt14_translate", url, size=None, sha256=None)
    with pytest.warns(catalog.UnverifiedWarning):
        (news,) = datasets.WMT14.splits(*translated(ours), tmp_path, None, "newstest2013", None)
    lines = (shared_data / "wmt14/newstest2014.en").read_text("utf-8").rstrip("\n").split("\n")
    assert list(map("".join, news.src)) == list(map(str.strip, lines))


def test_corpora_without_a_download_say_what_to_do(tmp_path):
    with pytest.raises(FileNotFoundError, match='validation="newstest2013"'):
        datasets.WMT14.splits(*translated(ours), root=tmp_path)
    with pytest.raises(FileNotFoundError, match="unpack it"):
        datasets.IWSLT.splits(*translated(ours), root=tmp_path)
