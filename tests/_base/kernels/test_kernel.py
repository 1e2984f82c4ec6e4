from __future__ import annotations

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest

from tests._base.kernels import every_kernel
from textfeed._base.kernels import I64, helper, kernel
from textfeed.encoding.feature import IGNORE

loading = importlib.import_module("textfeed._base.kernels.kernel")


def total(values: I64, count: int) -> int:
    result = 0
    for index in range(count):
        result += values[index]
    return result


def raises(count: int) -> int:
    if count:
        raise ValueError
    return 0


def allocates(count: int) -> int:
    return np.arange(count).sum()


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


@pytest.mark.parametrize("function", [raises, allocates])
def test_a_kernel_may_not_need_numba_at_run_time(function):
    with pytest.raises(TypeError, match="can raise, allocates"):
        kernel(function)(3)


@helper
def ignored() -> int:
    return IGNORE


def labelled(offset: int) -> int:
    return ignored() + offset


def test_a_kernel_is_compiled_again_when_an_imported_constant_or_numba_changes(monkeypatch):
    versions = [loading._cache_key(labelled)]
    monkeypatch.setitem(globals(), "IGNORE", -1)
    versions.append(loading._cache_key(labelled))
    assert kernel(labelled)(0) == -1
    monkeypatch.setattr(loading, "version_of", lambda package: f"another {package}")
    monkeypatch.setattr(loading, "_toolchain", loading._toolchain.__wrapped__)
    assert len({*versions, loading._cache_key(labelled)}) == 3


def test_every_kernel_has_the_same_key_in_every_process():
    one, other = (subprocess.check_output([sys.executable, every_kernel.__file__]).split() for _ in range(2))
    assert one == other and len(set(one)) > 30


OVERRUNS = """
from __future__ import annotations
import sys, numpy as np
from tests._base.kernels import every_kernel
from textfeed._base.kernels import I64, kernel
from textfeed._base.kernels.primitives import address_of, load_i64
@kernel
def fetch(values: I64, index: int, byte: int) -> int:
    values[index] = 7
    return load_i64(address_of(values) + byte)
print(fetch(np.zeros(8, np.int64)[:4], *map(int, sys.argv[1:])))
"""


def test_the_test_mode_stops_a_kernel_that_leaves_its_memory():
    def run(*arguments):
        command, mode = [sys.executable, "-c", OVERRUNS, *arguments], {"TEXTFEED_CHECK_BOUNDS": "1"}
        return subprocess.run(command, env=os.environ | mode, capture_output=True, text=True)

    assert run("3", "24").stdout == "7\n"
    for arguments in [("4", "0"), ("-1", "0"), ("0", "57")]:
        assert "The kernel fetch is out of bounds" in run(*arguments).stderr
