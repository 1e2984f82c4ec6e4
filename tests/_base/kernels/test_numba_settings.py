"""A user's Numba settings neither reach our kernels nor change."""

import os
import subprocess
import sys

PROGRAM = """
from __future__ import annotations
import importlib, pathlib, sys
import llvmlite.binding as llvm, numpy as np
from textfeed._base.kernels import I32, helper, kernel

folder = pathlib.Path(sys.argv[1])
importlib.import_module("textfeed._base.kernels.kernel")._folders = lambda: [folder]

@helper
def clipped(value: int) -> int:
    return min(value, 50)

@kernel
def total(values: I32, count: int) -> int:
    result = 0
    for index in range(count):
        result += clipped(values[index])
    return result

{before}
assert total(np.arange(100, dtype=np.int32), 100) == 3725
{after}
code = llvm.ObjectFileRef.from_data(next(folder.iterdir()).read_bytes()[32:])
print([each.data() if each.is_text() else each.name() for each in code.sections()])
"""

USES_NUMBA = """
import numba
numba.config.BOUNDSCHECK = 1
assert numba.njit(lambda value: min(value, 50))(70) == 50
settings = dict(vars(numba.config))
"""

STILL_USES_NUMBA = """
assert vars(numba.config) == settings and numba.config.OPT == 1
item = numba.njit(lambda count, index: np.arange(count)[min(index, 50)])
assert item(4, 3) == 3
assert item.overloads[item.signatures[0]].library.codegen.magic_tuple()[1] == "generic"
try:
    sys.exit(f"The user's bounds check is gone: {item(4, 4)}")
except IndexError:
    pass
"""


def test_the_kept_code_is_the_same_under_any_settings(tmp_path):
    def kept_code(name, before="", after="", **settings):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
        environment |= {f"NUMBA_{key}": value for key, value in settings.items()}
        command = [sys.executable, "-c", PROGRAM.format(before=before, after=after), name]
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    usual = kept_code("usual")
    stays_off = "import numba; assert numba.njit(clipped) is clipped"
    debugging = {"DISABLE_JIT": "1", "OPT": "0", "BOUNDSCHECK": "1", "DEBUGINFO": "1"}
    assert kept_code("debugging", after=stays_off, **debugging) == usual
    (tmp_path / ".numba_config.yaml").write_text("opt: '1'\ncpu_name: generic\nloop_vectorize: 0\n")
    assert kept_code("imported", USES_NUMBA, STILL_USES_NUMBA) == usual
