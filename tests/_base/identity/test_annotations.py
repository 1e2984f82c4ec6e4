"""From Python 3.14 on, an annotation may name what is imported only for type checkers."""

import pickle
import sys
from typing import TYPE_CHECKING

import pytest

import textfeed

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")


def test_such_functions_read_tokenize_and_transform_and_keep_their_annotations():
    def rows() -> Iterator:
        yield from ({"text": "a-b"}, {"text": "b"})

    def split(text: str) -> Iterator:
        return text.split("-")

    def transform(batch: Mapping, rng):
        return batch

    data = textfeed.read(rows).encode(text=textfeed.Text(split))
    loader = textfeed.Loader(pickle.loads(pickle.dumps(data)), 2, transform=transform)
    assert next(iter(loader))["text_lengths"].tolist() == [2, 1]
    with pytest.raises(NameError, match="Iterator"):
        split.__annotations__  # noqa: B018
