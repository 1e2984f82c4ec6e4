"""Finds the package's kernels, so that the tests cover new ones too. Run it to print their keys."""

import importlib
import re
from pathlib import Path

import textfeed
from textfeed._base.kernels.kernel import _cache_key

PACKAGE = Path(textfeed.__file__).parent


def every_kernel():
    for path in sorted(PACKAGE.rglob("*.py")):
        for name in re.findall(r"^ *@kernel\b.*?def (\w+)", path.read_text("utf-8"), re.M | re.S):
            module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            yield getattr(importlib.import_module(module), name).__wrapped__


if __name__ == "__main__":
    print(*map(_cache_key, every_kernel()))
