"""What used to escape as a library's own exception."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textfeed
from textfeed import DataError, Loader, Text

FAR = pa.array([0, 2**60, 0], pa.timestamp("ms"))
COLUMNS = {
    "timestamp": FAR,
    "zoned": FAR.cast(pa.timestamp("ms", "Europe/Paris")),
    "date": pa.array([0, 2**30, 0], pa.date32()),
    "duration": pa.array([0, 2**62, 0], pa.duration("s")),
    "in a list": pa.ListArray.from_arrays([0, 1, 2, 3], FAR),
    "in a struct": pa.StructArray.from_arrays([FAR], ["at"]),
    "unknown zone": pa.array([None, 0, 0], pa.timestamp("ms", "Mars/Olympus")),
    "no JSON": pa.array(["1", "{", "1"]).cast(pa.json_()),
}
# The signal arrives while a module is being imported.
INTERRUPTED = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda name, about: name == "import" and about[0] == {module!r} and os.kill(os.getpid(), 2))
"""


@pytest.mark.parametrize("kind", COLUMNS)
def test_case_68_a_value_that_python_cannot_hold(run, kind):
    pq.write_table(pa.table({"text": ["a", "b", "c"], "when": COLUMNS[kind]}), "a.parquet")
    assert run("peek a.parquet", 1).err.startswith("Error: a.parquet, row 2, column 'when': ")
    assert run("export a.parquet -o a.jsonl", 1).err.startswith("Error: ")
    for line in ("peek a.parquet --columns text", "inspect a.parquet", "export a.parquet -o b.parquet"):
        run(line)
    data = textfeed.read("a.parquet")
    with pytest.raises(DataError, match=r"a\.parquet, row 2, column 'when'"):
        list(data)
    for use in (
        lambda: data[1],
        lambda: data.filter(bool),
        lambda: list(Loader(data.encode(text=Text()), 3)),
    ):
        with pytest.raises(DataError):
            use()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("module", ["numpy", "pyarrow.lib", "click", "textfeed.cli.inputs", "llvmlite"])
@pytest.mark.parametrize("start", [["-m", "textfeed"], ["bin/textfeed"]])
def test_case_68_ctrl_c_at_start_up(run, tmp_path, monkeypatch, module, start):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/textfeed").write_text("import sys\nfrom textfeed.cli import main\nsys.exit(main())")
    (tmp_path / "sitecustomize.py").write_text(INTERRUPTED.format(module=module))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    done = subprocess.run([sys.executable, *start, "prepare", "dev.jsonl"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted.")


def test_other_programs_keep_their_keyboard_interrupt():
    code = "import signal as s; old = s.getsignal(2); import textfeed.cli; assert s.getsignal(2) is old"
    subprocess.run([sys.executable, "-c", code, "textfeed"], check=True)
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.argv = ['']; {code}", "runs/textfeed"], check=True
    )
