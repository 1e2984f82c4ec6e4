"""TFDS's own builders and the catalog's entries, run on the same small files."""

from unittest import mock

import pytest

from tests.catalog import made_files
from tests.real_tfds import answer_of, plain
from textfeed import catalog, tfds

pytestmark = pytest.mark.slow

NAMES = ["super_glue", "ted_hrlr_translate"]
ENTRIES = [entry for name in NAMES for entry in catalog.entries(name)]


def facts(builder):
    info = builder.info
    label = info.features["label"].names if "label" in list(info.features.keys()) else None
    features = " ".join(repr(info.features).split())
    return [info.full_name, features, label, info.supervised_keys, list(info.splits), info.homepage]


def their_datasets(real, names, work):
    answers = {}
    for name in names:
        kind = real.builder_cls(name)
        for config in kind.builder_configs:
            builder = kind(config=config, data_dir=work / "data")
            with mock.patch.object(real.download.DownloadManager, "download_and_extract") as download:
                download.return_value = work / "files"
                builder.download_and_prepare(
                    download_config=real.download.DownloadConfig(try_download_gcs=False)
                )
            known = kind.url_infos or real.core.download.checksums.get_all_url_infos()
            file = known[url := download.call_args.args[0]]
            rows = builder.as_dataset("all", read_config=real.ReadConfig(interleave_cycle_length=1))
            answers[f"{name}/{config}"] = {
                "facts": facts(builder),
                "download": [[url], int(file.size), file.checksum],
                "rows": list(rows.as_numpy_iterator()),
            }
    return answers


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("oracle")


@pytest.fixture(scope="module")
def answers(work):
    for entry in ENTRIES:
        for member, content in made_files.members_of(entry).items():
            (path := work / "files" / member).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode())
    return answer_of(their_datasets, NAMES, work)


def test_the_configs_are_the_same(answers):
    assert [entry.label for entry in ENTRIES] == list(answers)


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.label)
def test_the_rows_and_their_description_are_the_same(entry, answers, work):
    theirs, [download] = answers[entry.label], entry.downloads
    assert [list(download.urls), download.size, download.sha256] == theirs["download"]
    assert plain(facts(tfds.builder(entry.label, data_dir=work / "ours"))) == theirs["facts"]
    rows = catalog.prepare(entry, manual_dir=work / "files").split("all")
    assert plain(list(rows)) == theirs["rows"] != []
