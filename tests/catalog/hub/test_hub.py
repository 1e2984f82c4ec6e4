"""The Hub and Wikimedia's dumps, as the loopback server plays them."""

import bz2
import hashlib
import io
import json
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub.constants
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textfeed import Build, DataError
from textfeed._base import workers
from textfeed.catalog import (
    ClassLabel,
    DownloadError,
    NotDownloadedError,
    Sequence,
    String,
    UnknownDatasetError,
    prepare,
    resolve,
)


@pytest.fixture
def publish(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_for_the_test")
    monkeypatch.setenv("TEXTFEED_WIKIPEDIA_DUMPS", f"{server.url}/dumps")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)

    def publish(repository, tables, card=None, revision=None):
        siblings = [{"rfilename": "README.md", "size": 1}]
        commit = hashlib.sha1(repr(tables).encode()).hexdigest()
        for path, rows in tables.items():
            pq.write_table(pa.Table.from_pylist(rows), buffer := io.BytesIO())
            file = server.offer(f"datasets/{repository}/resolve/{commit}/{path}", buffer.getvalue())
            lfs = {"size": file.size, "sha256": file.sha256, "pointerSize": 1}
            siblings.append({"rfilename": path, "size": file.size, "lfs": lfs})
        info = {"id": repository, "sha": commit, "siblings": siblings, "cardData": card}
        address = f"api/datasets/{repository}" + (f"/revision/{revision}" if revision else "")
        server.answers[address] = json.dumps(info).encode()

    return publish


def rows(*texts):
    return [{"text": text, "label": 1, "tags": [0]} for text in texts]


def test_configs_splits_and_classes_follow_the_card(publish, server):
    def config(name, **more):
        files = [
            {"split": "train", "path": f"{name}/a-*"},
            {"split": "dev.hard", "path": [f"{name}/b.parquet"]},
        ]
        return {"config_name": name, "data_files": files, **more}

    features = [
        {"name": "text", "dtype": "string"},
        {"name": "label", "dtype": {"class_label": {"names": {"1": "pos", "0": "neg"}}}},
        {"name": "tags", "sequence": {"class_label": {"names": ["O"]}}},
    ]
    card = {"license": ["mit"], "configs": [config("x"), config("y", default=True)]}
    card["dataset_info"] = [{"config_name": "y", "features": features}]
    files = {"a-1.parquet": rows("c"), "a-0.parquet": rows("a", "b"), "b.parquet": rows("d")}
    publish("me/data", {f"{name}/{path}": each for name in "xy" for path, each in files.items()}, card)

    prepared = prepare(resolve("me/data"))
    assert prepared.sizes == {"train": 3, "dev_hard": 1} and prepared.is_official
    assert list(prepared.split("train[1:]")) == rows("b", "c")
    assert prepared.features == {
        "text": String(),
        "label": ClassLabel(["neg", "pos"]),
        "tags": Sequence(ClassLabel(["O"])),
    }
    assert (prepared.entry.config, prepared.entry.licence) == ("y", "mit")
    assert server.headers[-1]["Authorization"] == "Bearer hf_for_the_test"
    assert resolve("huggingface:me__data/x").label == resolve("hf:me/data/x").label == "me/data/x"
    with pytest.raises(UnknownDatasetError, match="its configs are 'x', 'y'"):
        resolve("me/data/z")


def test_a_dataset_stays_at_its_commit_until_it_is_downloaded_again(publish, server):
    with pytest.raises(NotDownloadedError):
        resolve("me/data", download=False)
    publish("me/data", {"data/train-00000-of-00001.parquet": rows("old")})
    prepare(resolve("me/data"))
    publish("me/data", {"data/train-00000-of-00001.parquet": rows("new")})
    server.asked.clear()
    assert prepare(resolve("me/data")).split("train")["text"] == ["old"] and server.asked == []
    prepare(resolve("me/data"), force="download")
    assert prepare(resolve("me/data", download=False), download=False).split("train")["text"] == ["new"]


def test_a_repository_that_is_missing_or_down(publish, server):
    def missing(code):
        return lambda handler: handler.reply(404, b"{}", {"X-Error-Code": code})

    server.answers |= {"api/datasets/me/none": missing("RepoNotFound"), "api/datasets/me/down": 400}
    with pytest.raises(UnknownDatasetError, match="HF_TOKEN"):
        resolve("me/none")
    with pytest.raises(DownloadError, match="HTTP status 400"):
        resolve("me/down")


def test_the_token_does_not_follow_a_redirect_to_another_server(publish, server):
    publish("me/data", {"train.parquet": rows("a")})
    address = next(path for path in server.answers if path.endswith(".parquet"))
    other = type(server)()
    other.answers["file"] = server.answers[address]
    server.answers[address] = lambda handler: handler.reply(302, b"", {"Location": f"{other.url}/file"})
    with other.http, ThreadPoolExecutor(1) as pool:
        other.http.timeout = 10
        pool.submit(other.http.handle_request)
        assert prepare(resolve("me/data")).sizes == {"train": 1}
    assert "Authorization" not in other.headers[0]


def dump(*pages):
    page = "<page><title>{}</title><ns>{}</ns><revision><text>{}</text></revision></page>"
    body = "".join(page.format(*each) for each in pages)
    names = '<siteinfo><namespaces><namespace key="6">Datei</namespace></namespaces></siteinfo>'
    return bz2.compress(f'<mediawiki xmlns="urn:export">{names}{body}</mediawiki>'.encode())


def test_wikipedia_from_the_hub_or_a_dump_or_not_at_all(publish, server):
    article = {"id": "1", "url": "u", "title": "Hub", "text": "Clean."}
    publish(
        "wikimedia/wikipedia",
        {f"20231101.{name}/train-00000-of-00001.parquet": [article] for name in ("de", "en")},
    )
    assert list(prepare(resolve("wikipedia")).split("train")) == [{"title": "Hub", "text": "Clean."}]

    markup = "'''A''' [[b|c]]{{d}}&lt;ref&gt;''e&lt;/ref&gt;.[[Datei:f.png|mini|g [[h]]]]\n{|\n|i\n|}"
    parts = {
        "dewiki-20240101-pages-articles-multistream10.xml-p9p9.bz2": dump(("Last", 0, "z")),
        "dewiki-20240101-pages-articles-multistream2.xml-p1p8.bz2": dump(
            ("First", 0, markup), ("Talk", 1, "x"), ("Other", 0, "#REDIRECT [[A]]"), ("Empty", 0, "{{x}}")
        ),
        "dewiki-20240101-pages-articles-multistream-index2.txt-p1p8.bz2": b"index",
    }
    files = {name: {"size": len(body), "md5": hashlib.md5(body).hexdigest()} for name, body in parts.items()}
    status = {"jobs": {"articlesmultistreamdump": {"status": "done", "files": files}}}
    parts["dumpstatus.json"] = json.dumps(status).encode()
    server.answers |= {f"dumps/dewiki/20240101/{name}": body for name, body in parts.items()}
    expected = [{"title": "First", "text": "A c."}, {"title": "Last", "text": "z"}]
    assert list(prepare(resolve("wikipedia/20240101.de")).split("train")) == expected
    assert prepare(resolve("wikipedia/20240101.de"), download=False).is_official

    server.answers["dumps/dewiki/"] = b'<a href="20240101/">20240101/</a> <a href="latest/">latest/</a>'
    with pytest.raises(UnknownDatasetError, match=r"Hub: '20231101\.de'\. As dumps: '20240101\.de'"):
        prepare(resolve("wikipedia/20190301.de"))


def test_a_real_dump_in_utf_16(shared_data):
    [article] = prepare(resolve("wikipedia/20190301.bg"), manual_dir=shared_data / "wikipedia").split("train")
    assert article["title"] == "Григориански календар"
    assert not any(mark in article["text"] for mark in ("[[", "{{", "'''", "<ref", "Категория:"))


@pytest.mark.slow
def test_a_real_dump_is_the_same_with_processes(shared_data, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0)
    entry, folder = resolve("wikipedia/20190301.en"), shared_data / "wikipedia"
    one, two = (
        list(prepare(entry, manual_dir=folder, build=Build(workers=count, cache=False)).split("train"))
        for count in (1, 2)
    )
    assert one == two and len(one) == 106
    assert one[0]["text"].startswith("Anarchism is a political philosophy that advocates self-governed")


def test_one_kind_of_dump_file_is_read_and_damage_is_an_error(tmp_path):
    for kind in ("-multistream.xml", ".xml", "1.xml-p1p2"):
        (tmp_path / f"enwiki-20240101-pages-articles{kind}.bz2").write_bytes(dump(("A", 0, "a")))
    entry = resolve("wikipedia/20240101.en")
    assert prepare(entry, manual_dir=tmp_path).sizes == {"train": 1}
    with pytest.raises(FileNotFoundError):
        prepare(resolve("wikipedia/20230101.en"), manual_dir=tmp_path)
    for damaged in (dump(("A", 0, "a"))[:-9], bz2.compress(b"<mediawiki><page>"), bz2.compress(b"<a/>")):
        (tmp_path / "enwiki-20240101-pages-articles-multistream.xml.bz2").write_bytes(damaged)
        with pytest.raises(DataError, match=r"multistream\.xml\.bz2"):
            prepare(entry, manual_dir=tmp_path)
