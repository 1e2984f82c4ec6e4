"""No secret reaches a file, a name, a message or a log."""

import logging

import pytest

import textfeed
from textfeed import Build, Text, Vocab
from textfeed._base.files import place_of
from textfeed._base.remote import without_secrets
from textfeed.cli import main
from textfeed.errors import TextfeedError

SECRET = "hunter2"


def told_by(action):
    """The messages of an error and of all that is chained to it."""
    with pytest.raises(TextfeedError) as caught:
        action()
    error, told = caught.value, ""
    while error:
        told, error = told + repr(error) + str(error), error.__cause__ or error.__context__
    return told


def kept_in(folder):
    return b"".join(
        bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in folder.rglob("*")
    )


@pytest.fixture
def signed(server):
    return lambda name: f"http://user:{SECRET}@{server.host}/{name}?token={SECRET}"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://bucket/me@host/a#1?.txt", None),
        ("hf://datasets/me/corpus@v2/a.txt", None),
        ("https://host/@me/a.txt", None),
        (f"s3://key:{SECRET}/more@bucket/a", "s3://bucket/a"),
        (f"s3://bucket/a?X-Amz-Signature={SECRET}", "s3://bucket/a"),
        (f"https://{SECRET}@host/a?{SECRET}#{SECRET}", "https://host/a"),
        (f"s3://bucket/a::https://me:{SECRET}@host/a", "s3://bucket/a::https://host/a"),
    ],
)
def test_only_secrets_are_hidden(url, shown):
    assert without_secrets(url) == (shown or url)


def test_what_is_kept_and_shown(server, signed, tmp_path, home, caplog, capsys):
    caplog.set_level(logging.DEBUG, "textfeed")
    (tmp_path / "a.txt").write_text("a b\n")
    options = {"headers": {"X-Token": SECRET}}
    raw, opened = (
        use(signed(name), storage_options=options)
        for use, name in ((textfeed.read, "a.txt"), (textfeed.open, "data"))
    )
    encoded = raw.encode(text=Text())
    encoded.save(tmp_path / "out" / "saved")
    first = opened[:3].filter(lambda row: len(opened) > len(raw))
    assert all(path.endswith(f"?token={SECRET}") for path, *_ in server.log)
    for command in (
        ["peek", signed("data")],
        ["peek", signed("a.txt")],
        ["cache", "verify", signed("data")],
        ["cache", "list"],
    ):
        assert main(command) == 0
    shown = [
        raw,
        opened,
        opened.rows,
        encoded.report,
        first.report,
        place_of(signed("a"), options),
        Build(cache=signed("a")),
    ]
    assert SECRET not in f"{shown}{caplog.text}{capsys.readouterr()}"
    assert SECRET.encode() not in kept_in(home) + kept_in(tmp_path / "out")


@pytest.mark.parametrize("fault", [403, 404, 500, "drop", "garble"])
def test_errors(server, signed, tmp_path, fault):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n' * 100)
    opened = textfeed.open(signed("data"))
    server.fault = lambda path: fault
    actions = [
        opened.to_arrow,
        lambda: textfeed.open(signed("data")),
        lambda: len(textfeed.read(signed("a.jsonl"))),
        lambda: Vocab.load(signed("a.json")),
        lambda: opened.save(signed("new")),
        lambda: textfeed.open(f"unknown://user:{SECRET}@bucket/a"),
    ]
    assert SECRET not in "".join(map(told_by, actions))


@pytest.mark.slow
def test_s3_keys(s3, s3_server, home, monkeypatch):
    right = s3_server.storage_options
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the one that is used")
    dataset = textfeed.read([{"text": "a"}])
    dataset.save(f"{s3}/data", storage_options=right)
    assert list(textfeed.open(f"{s3}/data", storage_options=right)) == list(dataset)
    wrong = right | {"key": f"{SECRET}-key", "secret": SECRET}
    told = told_by(lambda: textfeed.open(f"{s3}/data", storage_options=wrong))
    told += told_by(lambda: textfeed.write_tfrecord(dataset, f"{s3}/a", storage_options=wrong))
    assert "403); check the credentials" in told and SECRET not in told
    stored = b"".join(s3_server.filesystem.cat(f"{s3}/data/*").values())
    assert right["secret"].encode() not in stored + kept_in(home)


@pytest.mark.parametrize(("use", "name"), [(textfeed.open, "data"), (textfeed.read, "a.txt")])
def test_a_key_does_not_depend_on_credentials(server, tmp_path, use, name):
    (tmp_path / "a.txt").write_text("a\nb\n")

    def filtered(token):
        other = use(f"http://user:{token}@{server.host}/{name}?token={token}")
        return textfeed.read([{"a": 1}]).filter(lambda row: len(other) > row["a"]).report

    first, second = filtered("one"), filtered("two")
    assert second.hit and first.folder == second.folder
