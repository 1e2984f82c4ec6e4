"""The splits, configs and options of repositories, and what the Hub may refuse."""

import json
import time

import pytest

import textfeed
from tests.catalog.hub.hub_cases import NUMBERS, OTHERS, STARS, WITHOUT_A_CARD, configs, named, options
from textfeed import DataError
from textfeed._base.identity.digests import digest_json
from textfeed.catalog import DownloadError, UnknownDatasetError, prepare, resolve

CONVERTED = "refs/convert/parquet"


def loaded(name):
    return {split: list(rows) for split, rows in textfeed.load(name).items()}


@pytest.mark.parametrize("case", WITHOUT_A_CARD)
def test_case_63_splits_without_a_card(hub, case):
    files, _, _, expected = WITHOUT_A_CARD[case]
    hub.publish("me/data", files)
    assert loaded("me/data") == expected


@pytest.mark.parametrize("case", OTHERS)
def test_case_64_formats_configs_and_options(hub, case):
    files, card, config, expected = OTHERS[case]
    hub.publish("me/data", files, card)
    assert loaded(f"me/data/{config}" if config else "me/data") == expected


def test_case_64_a_revision_of_json_lines_is_verified(hub, recwarn):
    hub.publish("me/a__b", named("train.jsonl"))
    hub.publish("me/a__b", named("test.jsonl"), revision="v/2")
    assert loaded("hf:me/a__b@main") == {"train": [{"text": "train.jsonl"}]}
    assert prepare(resolve("me/a__b@v/2")).is_official and not recwarn.list
    hub.fault = lambda handler: setattr(handler, "content", lambda body, _: (200, {}, body[::-1]))
    with pytest.raises(DownloadError, match="the checksum is not git_sha1:"):
        prepare(resolve("me/a__b"), force="download")


@pytest.mark.parametrize(
    "files", [{"data.py": "", "raw.jsonl": "{}"}, {"a.xml": "", "b.xml": "", "c.txt": ""}]
)
def test_case_64_scripts_and_other_formats_come_from_the_conversion(hub, files):
    hub.publish("me/data", files, {"license": "mit"})
    with pytest.raises(DataError, match=r"me/data cannot be loaded: .*(data\.py|\.xml files)"):
        resolve("me/data")
    paths = [f"default/{folder}/0000.parquet" for folder in ("train-part2", "train-part10", "partial-test")]
    hub.publish("me/data", named(*paths), revision=CONVERTED)
    rows = [{"text": path} for path in paths]
    for name in ("me/data", "me/data/default@main", f"me/data@{CONVERTED}"):
        assert loaded(name) == {"train": rows[:2], "partial-test": rows[2:]}
    assert resolve("me/data").licence == "mit"


def test_the_conversion_of_another_config_does_not_stand_for_the_default(hub):
    hub.publish("me/data", {"a.xml": "", "b.xml": ""}, configs(default="a.xml", other="b.xml"))
    hub.publish("me/data", named("other/train/0000.parquet"), revision=CONVERTED)
    with pytest.raises(UnknownDatasetError, match="no config 'default'"):
        resolve("me/data")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (options("a.csv", NUMBERS, None, nrows=1), "`nrows: 1`, which textfeed cannot follow"),
        (options("a.csv", NUMBERS, None, header=None), "`header: None`"),
        (options("a.csv", NUMBERS, None, sep="::"), "'::'"),
        (options("a.csv", NUMBERS, None, usecols=["x"]), "line 2: there is no column 'x'"),
        (options("a.txt", "a\n", None, keep_linebreaks=True), "`keep_linebreaks: True`"),
        (options("a.parquet", NUMBERS, None, filters=[["x", ">", 0]]), "the card's filters"),
        (
            options("a.csv", "n\n1\nx\n", None, [{"name": "n", "dtype": "int8"}]),
            "a.csv, line 3: .* holds 'x'",
        ),
        (options("a.zip", {"a.csv": NUMBERS, "b.txt": ""}, None), "b.txt is not of one format"),
        (options("a.jsonl", "{}\n{x\n", None), "me/data cannot be loaded: .*a.jsonl, line 2"),
        ((named("a.csv"), configs(default="b.csv")), "names 'b.csv', which is no data file"),
        ((named("a.csv", "b.jsonl"), configs(default="*")), "'a.csv' is not json"),
        ((named("train.csv", "test.jsonl"), None), "its splits differ in format"),
        ((named("data/a-b-00000-of-00001.csv"), None), "which no split can be called"),
        ((named("a.csv"), {"configs": [{"data_files": "a.csv"}]}), "does not describe its configs"),
    ],
)
def test_what_cannot_be_followed_is_refused(hub, case, message):
    hub.publish("me/data", *case[:2])
    with pytest.raises(DataError, match=message):
        loaded("me/data")


def test_texts_and_long_ids_stay_as_written_and_missing_labels_are_unlabelled(hub):
    files = {"train.csv": f"text,id,stars\nNA,{'9' * 20},2\n,1,\nx,2,0\n"}
    hub.publish("me/data", files, {"dataset_info": {"features": STARS}})
    train = textfeed.load("me/data", split="train")
    assert (train["text"], train["id"], train["stars"]) == (["NA", "", "x"], ["9" * 20, "1", "2"], [2, -1, 0])


def test_a_file_in_two_splits_is_reported_and_none_is_read_twice(hub):
    hub.publish("me/data", named("train_test.txt", "valid_dev.txt"))
    with pytest.warns(UserWarning, match=r"several splits: 'train_test\.txt'$"):
        assert prepare(resolve("me/data")).sizes == {"train": 1, "validation": 1, "test": 1}


def test_the_splits_that_an_earlier_version_remembered_are_not_served(hub, home):
    hub.publish("me/data", named("train.parquet", "eval.parquet"))
    files = {path: [1, None] for path in ("eval.parquet", "train.parquet")}
    old = {
        "commit": "0",
        "files": files,
        "configs": {"default": {"train": list(files)}},
        "default": "default",
    }
    (home / "listings").mkdir()
    (home / "listings" / digest_json([hub.url, "me/data", None])).write_text(json.dumps(old))
    assert prepare(resolve("me/data")).sizes == {"train": 1, "test": 1}


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("refused", ["/api/", "/resolve/"])
def test_a_gated_repository_names_the_token(hub, status, refused):
    hub.publish("me/data", named("train.jsonl"))
    hub.fault = lambda handler: refused in handler.path and (status, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(DownloadError, match=r"gated.*HF_TOKEN"):
        loaded("me/data")


@pytest.mark.parametrize("refused", ["/api/", "/resolve/"])
def test_a_429_waits_as_it_is_told(hub, monkeypatch, refused):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    hub.publish("me/data", named("train.jsonl"))
    hub.fault = lambda handler: refused in handler.path and sum(waits) < 200 and (429, {"Retry-After": 100})
    assert len(loaded("me/data")["train"]) == 1 and waits == [100, 100]
    hub.fault = lambda handler: refused in handler.path and (429, {"Retry-After": 86400})
    with pytest.raises(DownloadError, match="try again in 86,400 s"):
        prepare(resolve("me/data"), force="download")
