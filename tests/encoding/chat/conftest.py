import pytest

from tests.chat_fixtures import write_tokenizer


@pytest.fixture
def model(tmp_path):
    return write_tokenizer(tmp_path / "model")


@pytest.fixture(autouse=True)
def stencils_from_the_first_row(monkeypatch):
    """Else a test with few rows would not reach them."""
    monkeypatch.setattr("textfeed.encoding.chat.stencils.ROWS_BEFORE_A_STENCIL", 0)
