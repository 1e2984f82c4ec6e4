from __future__ import annotations

import importlib

import numpy as np
import pytest

from textfeed.native import I64, kernel

loading = importlib.import_module("textfeed.native.kernel")


def total(values: I64, count: int) -> int:
    result = 0
    for index in range(count):
        result += values[index]
    return result


def raises(count: int) -> int:
    if count:
        raise ValueError
    return 0


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "not a folder").touch()
    monkeypatch.setattr(loading, "_folders", lambda: [tmp_path / "not a folder" / "kept", tmp_path / "kept"])
    return tmp_path / "kept"


def test_object_code_is_kept_where_it_can_be_and_replaced_if_damaged(folder):
    assert kernel(total)(np.arange(5), 5) == 10
    (kept,) = folder.iterdir()
    content = kept.read_bytes()
    kept.write_bytes(content[:100])
    assert kernel(total)(np.arange(4), 4) == 6
    assert len(kept.read_bytes()) > 100


@pytest.mark.parametrize("values", [np.arange(4, dtype=np.int32), np.arange(8)[::2]])
def test_an_array_that_would_be_misread_is_refused(values):
    with pytest.raises(TypeError, match="contiguous array of int64"):
        kernel(total)(values, 4)


def test_a_kernel_may_not_need_numba_at_run_time():
    with pytest.raises(TypeError, match="can raise"):
        kernel(raises)(3)
