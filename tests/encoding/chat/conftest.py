import pytest

from tests.chat_fixtures import write_tokenizer


@pytest.fixture
def model(tmp_path):
    return write_tokenizer(tmp_path / "model")
