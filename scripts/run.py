"""Sets up .venv with textfeed in it, then runs the example or the tests. Needs only Python and pip.

python scripts/run.py example
python scripts/run.py test [pytest's arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
JOBS = {"example": ["examples/quickstart.py"], "test": ["-m", "pytest"]}


def set_up() -> None:
    note = VENV / "installed-from.txt"
    wanted = os.fsencode(ROOT) + b"\n" + (ROOT / "pyproject.toml").read_bytes()
    if note.exists() and note.read_bytes() == wanted:
        return
    print(f"Installing textfeed and its dependencies in {VENV}", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".[test]"], cwd=ROOT, check=True)
    note.write_bytes(wanted)


def main(arguments: "list[str]") -> "int | str":
    if not arguments or arguments[0] not in JOBS:
        return __doc__
    if sys.version_info < (3, 11):  # noqa: UP036 - any Python may run this script
        return f"textfeed needs Python 3.11 or later, and this is {sys.version.split()[0]}"
    try:
        set_up()
    except subprocess.CalledProcessError as error:
        return f"Setting up {VENV} failed: {error}"
    return subprocess.call([PYTHON, *JOBS[arguments[0]], *arguments[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
