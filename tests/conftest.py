import functools
import os
import random
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.batch_fixtures", "tests.s3_server"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if os.name == "nt":  # Tests count on the very bytes that they write.
    Path.write_text = functools.partialmethod(Path.write_text, newline="\n")


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the tests' names, and archives' bytes hold the time at which they were made."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty cache for each test."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TEXTFEED_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def seeded():
    """torchtext's iterators and splits draw from Python's own generator."""
    random.seed(0)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    return folder
