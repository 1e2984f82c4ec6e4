import pytest

from textfeed.tfds import generated


@pytest.fixture(autouse=True)
def nothing_of_the_users(tmp_path, monkeypatch):
    """No folder of TFDS's, and no builder that another test defined."""
    monkeypatch.delenv("TFDS_DATA_DIR", raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    yield
    generated.CLASSES.clear()
