"""Sets up .venv with textfeed in it, then runs the example or the tests. Needs only Python and pip.

python scripts/run.py example
python scripts/run.py test [pytest's arguments]

The tests run on all cores, unless the arguments name a file or a test, or ask for output or a debugger.
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Every worker collects every test, so more than a few gain nothing.
ON_ALL_CORES = ["--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile"]
FOR_ONE_PROCESS = re.compile(r"\.py($|::)|^-[qvx]*[ks]|^--(capture|lf|pdb|trace)\b")


def set_up() -> None:
    note = VENV / "installed-from.txt"
    wanted = os.fsencode(ROOT) + b"\n" + (ROOT / "pyproject.toml").read_bytes()
    if note.exists() and note.read_bytes() == wanted:
        return
    print(f"Installing textfeed and its dependencies in {VENV}", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    install = ["install", "--quiet", "--no-compile", "--editable", ".[test]"]  # Most modules never run.
    subprocess.run([PYTHON, "-m", "pip", *install], cwd=ROOT, check=True)
    note.write_bytes(wanted)


def example(arguments: "list[str]") -> "list[str]":
    return ["examples/quickstart.py", *arguments]


def test(arguments: "list[str]") -> "list[str]":
    alone = any(map(FOR_ONE_PROCESS.search, arguments))
    return ["-m", "pytest", *([] if alone else ON_ALL_CORES), *arguments]


JOBS = {"example": example, "test": test}


def main(arguments: "list[str]") -> "int | str":
    if not arguments or arguments[0] not in JOBS:
        return __doc__
    if sys.version_info < (3, 11):  # noqa: UP036 - any Python may run this script
        return f"textfeed needs Python 3.11 or later, and this is {sys.version.split()[0]}"
    try:
        set_up()
    except subprocess.CalledProcessError as error:
        return f"Setting up {VENV} failed: {error}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The tests' many processes would compile every import.
    return subprocess.call([PYTHON, *JOBS[arguments[0]](arguments[1:])], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
