"""The datasets that take `split=`. torchtext 0.18 cannot stand beside 0.6, so its results are recorded."""

import copy
import functools
import hashlib
import importlib
import json
import pickle
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.torchtext.later_root import lay_out
from textfeed import UsageError, catalog
from textfeed import torchtext as ours
from textfeed.torchtext import data, datasets

pytestmark = pytest.mark.filterwarnings("ignore:.*the official files have")
slow = pytest.mark.slow

# The number of examples and the SHA-256 of their reprs, from torchtext 0.18.0 with torchdata 0.9 on the files
# of `lay_out`. Multi30k is without the original's empty last pairs, and without "test", on which it fails.
ORIGINALS = {
    "AG_NEWS": (15200, "f0daea8856be"),
    "CoLA": (9591, "0d6060f30890"),
    "IMDB": (200, "946984e21549"),
    "IWSLT2016": (383, "9e22fb370856"),
    "IWSLT2017": (383, "925d0bbca474"),
    "MNLI": (3819, "4fa15c52e4f6"),
    "MRPC": (5801, "e41d49c27dde"),
    "Multi30k": (30014, "c11f2c04340b"),
    "PennTreebank": (49199, "922f59e46eeb"),
    "QNLI": (16389, "44b8fa3c070c"),
    "QQP": (5000, "2d791269b5f5"),
    "RTE": (5767, "8069cbcf2356"),
    "SQuAD1": (2380, "4dfd82ccbde8"),
    "SQuAD2": (2076, "68254a5b365b"),
    "SST2": (70042, "5cd255dfbea0"),
    "STSB": (4500, "6026699fcf11"),
    "UDPOS": (6003, "60416d1af78f"),
    "WNLI": (777, "c649d4ba578b"),
    "WikiText103": (12476, "bf9ddacded85"),
    "WikiText2": (12476, "bf9ddacded85"),
}

# What the programs in examples/torchtext print with that version: a fact about the data, and the final error.
PROGRAMS = {
    "ag_news": ("topics [1, 2, 3, 4], 9740 words, first [1357, 11, 85, 143, 1418]", 0.150),
    "multi30k": ("[32, 64] to [26, 64], ['<s>', 'A', 'group', 'of']", 3.900),
    "wikitext2": ("12092 windows, first [9, 0, 0, 9, 0, 0]", 4.080),
    "sst2": ("11224 words, the last shuffled batch begins with [2, 249, 3097, 10]", 0.204),
}


@pytest.fixture(scope="module")
def root(shared_data, tmp_path_factory):
    pytest.importorskip("torch")
    lay_out(shared_data, root := tmp_path_factory.mktemp("torch") / "text")
    return root


@slow
@pytest.mark.parametrize("name", ORIGINALS)
def test_the_examples_are_torchtexts(root, name):
    options = {"language_pair": ("en", "de")} if name.startswith("IWSLT") else {}
    splits = datasets.DATASETS[name](root=root, **options)
    splits = [list(split) for split in ([splits] if name == "QQP" else splits)]
    if name == "Multi30k":
        assert len(splits.pop()) == 1000
    first = int(name == "CoLA")  # The original takes the first example for a header.
    examples = [repr(example) for split in splits for example in split[first:]]
    assert (len(examples), hashlib.sha256("".join(examples).encode()).hexdigest()[:12]) == ORIGINALS[name]


@slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_print_what_they_print_with_torchtext(root, name, monkeypatch, capsys, request):
    import torch

    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    monkeypatch.setenv("TORCH_HOME", str(root.parent))
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/torchtext/later_{name}.py"))
    fact, error = (line.partition(": ")[2] for line in capsys.readouterr().out.splitlines())
    assert (fact, float(error)) == (PROGRAMS[name][0], pytest.approx(PROGRAMS[name][1], rel=0.05))


@slow
def test_a_dataset_serves_the_programs_of_every_version(root):
    dev = datasets.SST2(root, "dev")
    first, second, *_ = examples = list(dev)
    assert (len(dev), next(dev), next(dev), next(iter(dev))) == (872, first, second, first)
    assert list(zip(dev, dev, strict=True)) == list(zip(examples, examples, strict=True))
    assert list(pickle.loads(pickle.dumps(dev))) == list(copy.deepcopy(dev)) == examples
    assert list(map(len, datasets.SST2(root, split=("test", "dev")))) == [1821, 872]


@slow
def test_imdbs_label_is_a_number_that_equals_its_word(root):
    labels = [label for label, _ in datasets.IMDB(root=root, split="test")]
    assert [1] * 50 + [2] * 50 == labels == ["neg"] * 50 + ["pos"] * 50
    assert (
        [label != "neg" for label in labels] == [label != 1 for label in labels] == [False] * 50 + [True] * 50
    )
    assert (set(labels), str(labels[0]), pickle.loads(pickle.dumps(labels[0]))) == ({1, 2}, "1", "neg")
    assert importlib.import_module("torch").utils.data.default_collate(labels).sum() == 150


@slow
@pytest.mark.parametrize(("workers", "shuffle"), [(0, False), (0, True), (2, True)])
def test_a_data_loader_treats_it_as_torchtexts_pipeline(root, workers, shuffle):
    import torch

    def epochs(pipe):
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(pipe, 500, shuffle, num_workers=workers, collate_fn=list)
        return [[example for batch in loader for example in batch] for _ in range(2)]

    examples = list(train := datasets.Multi30k(root, "train", language_pair=("en", "de")))
    plain = torch.utils.data.datapipes.iter.IterableWrapper(examples, deepcopy=False)
    first, second = epochs(train)
    assert [first, second] == epochs(plain.shuffle().set_shuffle(False).sharding_filter())
    assert sorted(first) == sorted(examples) and (first != second) == shuffle


@slow
def test_ranks_share_each_shuffled_epoch(root, tmp_path, monkeypatch):
    texts = sorted(text for text, _ in datasets.SST2(root, "dev"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    command = [sys.executable, Path(__file__).with_name("ranks_job.py"), root, tmp_path]
    ranks = [subprocess.Popen([*command, rank]) for rank in "01"]
    try:
        assert [each.wait(timeout=300) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()
    seen = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01"]
    for first, second in zip(*seen, strict=True):
        assert sorted(first[0] + second[0]) == sorted(first[1] + second[1]) == texts
        assert len(first[0]) == len(second[0]) and set(first[0]) != set(first[1])


def is_positive(example):
    return example[1] == 1


@slow
def test_datapipe_calls(root):
    from torch.utils.data import DataLoader

    examples = list(dev := datasets.SST2(root, "dev"))
    columns = dev.map(str.upper, 0).batch(500).rows2columnar(["text", "label"])
    batches = list(DataLoader(columns, batch_size=None))
    assert len(columns) == len(batches) == 2
    assert batches[1] == {
        "text": [x.upper() for x, _ in examples[500:]],
        "label": [y for _, y in examples[500:]],
    }
    assert list(next(iter(datasets.SST2(root, "test").batch(2).rows2columnar(["text", "label"])))) == ["text"]
    assert list(dev.filter(is_positive).header(3)) == list(filter(is_positive, examples))[:3]
    for pipe in (dev.shuffle().map(lambda x: x).sharding_filter(), dev):  # The first leaves `dev` as it was.
        loaded = [x for batch in DataLoader(pipe, 500, num_workers=2, collate_fn=list) for x in batch]
        assert loaded != examples and sorted(loaded) == sorted(examples)
    dev.apply_sharding(3, 1)
    assert list(dev) == examples[1::3] and len(dev) == 291


@slow
def test_a_call_of_the_old_torchdata_names_its_version(root):
    with pytest.raises(ImportError, match=r"bucketbatch .* torchdata==0\.9"):
        datasets.SST2(root, "dev").map(tuple).bucketbatch(4)


@slow
def test_files_are_found_where_each_version_left_them(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for count, folder in enumerate((".data/PennTreebank", "torch/text/datasets/PennTreebank"), 1):
        (tmp_path / folder).mkdir(parents=True)
        for word in ("before", "edited"):
            (tmp_path / folder / "ptb.test.txt").write_text(f" {word} \n" * count)
            with pytest.warns(UserWarning, match=f"has {count} examples .* have 3,761"):
                assert list(datasets.PennTreebank(split="test")) == [word] * count


@slow
def test_a_download_comes_from_the_address_that_the_program_sets(root, server, tmp_path, monkeypatch):
    from textfeed.torchtext.datasets.multi30k import MD5, NUM_LINES, URL

    folder, url = server
    shutil.copy(root / "datasets/Multi30k/validation.tar.gz", folder)
    monkeypatch.setitem(URL, "valid", url + "validation.tar.gz")
    assert len(datasets.Multi30k(tmp_path / "empty", split="valid")) == NUM_LINES["valid"] == 1014
    assert not (tmp_path / "empty").exists()

    shutil.copy(folder / "validation.tar.gz", copied := folder / "changed.tar.gz")
    copied.write_bytes(copied.read_bytes()[:4] + bytes(4) + copied.read_bytes()[8:])  # Its time stamp.
    monkeypatch.setitem(URL, "valid", url + copied.name)
    monkeypatch.setitem(MD5, "valid", hashlib.sha256(copied.read_bytes()).hexdigest())
    assert len(datasets.Multi30k(tmp_path / "empty", split="valid")) == 1014


@slow
def test_a_failed_download_says_where_to_put_the_file(root, server, tmp_path, monkeypatch):
    request = catalog.downloads.request
    monkeypatch.setattr(catalog.downloads, "request", lambda _, headers: request(server[1] + "no", headers))
    with pytest.raises(catalog.DownloadError, match=r"SST-2\.zip in .*datasets.SST2.*404"):
        datasets.SST2(tmp_path, "dev")
    with pytest.raises(FileNotFoundError, match=r"2016-01\.tgz in .*IWSLT2016.*put it there"):
        datasets.IWSLT2016(tmp_path)


def test_mistakes():
    with pytest.raises(TypeError, match="'train', 'dev', 'test'"):
        datasets.SST2(split="valid")
    with pytest.raises(TypeError, match="ngrams"):
        datasets.AG_NEWS(ngrams=2)
    for pair in (("de", "fr"), ("de", "de"), "de"):
        with pytest.raises(UsageError, match="language_pair"):
            datasets.Multi30k(language_pair=pair)
    with pytest.raises(UsageError, match=r"lacks DBpedia.*AG_NEWS"):
        datasets.DATASETS["DBpedia"](split="train")
    assert len(datasets.DATASETS) == 31


def test_import_spellings():
    from textfeed.torchtext.datasets.ag_news import AG_NEWS
    from textfeed.torchtext.datasets.dbpedia import DBpedia
    from textfeed.torchtext.vocab.vocab import Vocab
    from textfeed.torchtext.vocab.vocab_factory import vocab

    assert (AG_NEWS, DBpedia, datasets.imdb.IMDB) == (datasets.AG_NEWS, datasets.DBpedia, datasets.IMDB)
    assert isinstance(words := ours.vocab.vocab({"a": 1}), Vocab) and ours.vocab.vocab is vocab
    assert words.vocab.itos_ == ["a"]


def test_the_classes_of_the_same_names_stay_classes(tmp_path):
    class Mine(datasets.WikiText2):
        def __init__(self, root):
            super().__init__(root / "text", data.Field())

    (tmp_path / "text").write_text("a b")
    classic = datasets.WikiText2(tmp_path / "text", data.Field())
    for each in (classic, pickle.loads(pickle.dumps(classic)), Mine(tmp_path)):
        assert isinstance(each, datasets.WikiText2) and each[0].text == ["a", "b", "<eos>"]
