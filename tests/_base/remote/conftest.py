import numpy as np
import pyarrow as pa
import pytest

import textfeed
from benchmarks.range_server import RangeServer
from tests.hub_server import hub  # noqa: F401
from textfeed import Build, Label, Loader, Text
from textfeed._base.remote import attempts


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(attempts, "PAUSES", (0,) * len(attempts.PAUSES))


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A folder with six shards of about ten blocks."""
    rng, rows = np.random.default_rng(0), 6000
    words = np.array([f"w{number}" for number in range(500)])
    texts = [" ".join(rng.choice(words, 100).tolist() * rng.integers(1, 12)) for _ in range(rows)]
    table = pa.table({"text": texts, "y": np.arange(rows) % 3, "note": [f"n{row}" for row in range(rows)]})
    folder = tmp_path_factory.mktemp("served") / "data"
    encoded = textfeed.read(table).encode(Build(cache=False), text=Text("split"), y=Label())
    encoded.save(folder, Build(chunk_bytes=1_300_000))
    return folder


@pytest.fixture
def server(tmp_path, saved):
    """Serves `tmp_path`, which has the dataset `data`."""
    pytest.importorskip("aiohttp")
    (tmp_path / "data").symlink_to(saved)
    with RangeServer(tmp_path).running() as running:
        yield running


@pytest.fixture(scope="session")
def epoch():
    def epoch(dataset, **options):
        loader = Loader(dataset, 64, **{"shuffle": True} | options)
        return [(batch["text"].tobytes(), batch["y"].tolist(), batch["note"]) for batch in loader]

    return epoch


@pytest.fixture(scope="session")
def expected(saved, epoch):
    return epoch(textfeed.open(saved))
