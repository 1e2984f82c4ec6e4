import numpy as np
import pytest

import textfeed
from textfeed.loading.frameworks.tf_adapter import conformed, infer_signature
from textfeed.tfds.chains import Chain
from textfeed.tfds.chains.stacking import Padding, stack


def test_an_empty_list_takes_its_type_from_later_elements():
    elements = [([], "a"), ([], "b"), ([1, 2], "c")]
    signature = infer_signature(iter(elements))
    assert [conformed(signature, each)[0].dtype for each in elements] == [np.int64] * 3


@pytest.mark.parametrize(("first", "later"), [(0, 0.5), (0, "a"), ("a", 0)])
def test_a_value_of_another_type_is_refused(first, later):
    with pytest.raises(textfeed.UsageError, match="does not fit"):
        conformed(infer_signature(iter([{"x": first}])), {"x": later})


@pytest.mark.slow
def test_tensorflow_takes_lines_that_begin_with_a_blank_one():
    pytest.importorskip("tensorflow")
    lines = Chain.of(textfeed.read([{"text": text} for text in ("", "a bc", "")]), "text")
    lengths = lines.map(lambda line: list(map(len, line.split())))
    assert [each.numpy().tolist() for each in lengths.to_tf_dataset()] == [[], [1, 2], []]
    assert [each.numpy().tolist() for each in lengths.padded_batch(1).to_tf_dataset()] == [
        [[]],
        [[1, 2]],
        [[]],
    ]


@pytest.mark.parametrize("empty", [{}, ()])
def test_a_member_without_values(empty):
    element = {"x": 1, "y": empty}
    assert conformed(infer_signature(iter([element])), element) == element
    assert stack([element], Padding()) == element
