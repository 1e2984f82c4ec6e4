"""Heavy libraries cost seconds to import, so they load only when they are used."""

import subprocess
import sys
from pathlib import Path

HEAVY = {"jax", "nltk", "numba", "pandas", "spacy", "tensorflow", "tokenizers", "torch", "transformers"}
QUICKSTART = Path(__file__).resolve().parents[1] / "examples" / "quickstart.py"

# Attempts count too, so that the tests mean the same where a library is not installed.
WATCH = """
import sys
asked = set()
sys.addaudithook(lambda event, details: event == "import" and asked.add(details[0]))
{code}
print(*{{name.partition(".")[0] for name in asked | set(sys.modules)}})
"""


def imports_of(code):
    output = subprocess.check_output([sys.executable, "-c", WATCH.format(code=code)], text=True)
    imported = set(output.splitlines()[-1].split())
    assert "textfeed" in imported
    return imported


def test_importing_textfeed():
    assert not imports_of("import textfeed") & {*HEAVY, "click", "fsspec", "huggingface_hub", "llvmlite"}


def test_help():
    assert not imports_of("from textfeed.cli import main; main(['prepare', '-h'])") & {*HEAVY, "llvmlite"}


def test_the_main_job_from_the_cache():
    job = f"import runpy; hit = runpy.run_path({str(QUICKSTART)!r})['train'].report.hit"
    imports_of(job)
    imports_of(job)  # A hit may use a kernel that a build does not, and compile it.
    assert not imports_of(f"{job}; assert hit") & HEAVY
