import functools
import gc
import os
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

pytest_plugins = ["tests.batch_fixtures", "tests.s3_server"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# Hypothesis mixes the constants of every loaded module into its examples. They would then depend on which
# tests a worker happened to run before, and a failure would come and go.
providers._get_local_constants = providers.Constants

gc.set_threshold(50_000)  # By default, the collector walks the libraries' objects again and again.
# No test cuts the power, so waiting for the disk shows nothing. The processes that tests start still wait.
os.fsync = os.fstat

if os.name == "nt":  # Tests count on the very bytes that they write.
    Path.write_text = functools.partialmethod(Path.write_text, newline="\n")


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the tests' names, and archives' bytes hold the time at which they were made."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_finish():
    """The tests and their modules stay to the end, so the collector need not look at them."""
    gc.freeze()


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def home(homes, monkeypatch):
    """An empty cache for each test. pytest's `mktemp` would list all earlier ones to find a name."""
    folder = Path(tempfile.mkdtemp(prefix="home", dir=homes))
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
