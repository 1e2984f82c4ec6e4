"""Python values, to numbers and back."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from textfeed.torchtext import columns
from textfeed.torchtext.columns import Column

words = st.sampled_from(["a", "b", "", "\ud800"])
items = st.sampled_from([words, st.integers(0, 2), words | st.sampled_from([1, 1.0, True, None, ("a",)])])
kinds = items.flatmap(lambda item: st.sampled_from([item, st.lists(item, max_size=3)]))
runs = st.lists(kinds.flatmap(lambda kind: st.lists(kind, max_size=7)), max_size=3)


@given(runs, st.integers(1, 4))
def test_a_column_gives_back_its_values_wherever_their_kind_changes(runs, at_a_time):
    values = [value for run in runs for value in run]
    with mock.patch.object(columns, "_ROWS_AT_A_TIME", at_a_time):
        column = Column.of(iter(values))
        assert repr(list(column)) == repr(column.values()) == repr(values)
    assert column.is_list == (set(map(type, values)) == {list})
