"""Each public name is in the reference, shows its real arguments and explains them, and its example runs.

The reference's pages say which methods are public. griffe reads the source, as it does for the site, so the
fronts are checked without importing their frameworks. An example that begins with `# not run` is left out.
"""

import re
import shutil
from pathlib import Path

import griffe
import pytest
import yaml

import textfeed
from textfeed import catalog, tasks

ROOT = Path(__file__).resolve().parents[1]
SOURCE = griffe.load("textfeed", search_paths=[ROOT / "src"], docstring_parser="google").modules_collection
DIRECTIVE = re.compile(r"^::: (\S+)\n((?: {4}.*\n)*)", re.M)
EXAMPLE = re.compile(r"^( *)```python\n(.*?)^\1```", re.M | re.S)
NEEDS_A_FRAMEWORK = re.compile("to_pandas|torch|tensorflow|to_tf_dataset|jax|transformers")

# The only callables that may take `**keywords`, each with the reason.
KEYWORDS_ALLOWED = {
    "textfeed.Dataset.encode": "the keywords are the names of columns",
    "textfeed.interop.transformers.Trainer": "it forwards the arguments of its base class",
    "textfeed.tfds.builder": "they go to the constructor of the user's builder",
    "textfeed.tfnlp.DataConfig.replace": "the keywords are the names of fields",
    "textfeed.torchtext.data.BPTTIterator": "it forwards the arguments of its base class",
    "textfeed.torchtext.data.Dataset.splits": "they go to the constructor of the user's subclass",
    "textfeed.torchtext.data.Field.build_vocab": "they go to `vocab_cls`, which users replace",
    "textfeed.torchtext.data.Iterator.splits": "they go to the constructor of the user's subclass",
    "textfeed.torchtext.data.LabelField": "it forwards the arguments of its base class",
    "textfeed.torchtext.datasets.TranslationDataset.splits": "they go to the user's subclass",
}


def reference():
    """Each name that the reference shows, with its options on the page and what griffe found for it."""
    for page in sorted(ROOT.glob("docs/reference-*.md")):
        for path, settings in DIRECTIVE.findall(page.read_text("utf-8")):
            options = yaml.safe_load(settings)["options"] if settings else {}
            name = options.get("heading", path)
            yield name, options, SOURCE[path]
            for member in options.get("members", ()):
                yield f"{name}.{member}", {}, SOURCE[path].all_members[member]


PUBLIC = {name: found for name, _, found in reference()}
# Users get these classes from a call, so the reference hides their constructors.
RESULTS = {name for name, options, _ in reference() if options.get("merge_init_into_class") is False}
CALLABLE = [name for name, found in PUBLIC.items() if found.is_function or found.is_class]


def exported(*modules):
    names = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    return names - {"textfeed.tasks", "textfeed.catalog.load"}  # The last is textfeed.load.


def arguments(name):
    parameters = () if name in RESULTS else PUBLIC[name].parameters
    return [each for each in parameters if each.name not in {"self", "cls"}]


def explained(found):
    """The names under `Args:`. A class may have them under `Attributes:`, or leave them to a base class."""
    return {
        item.name.lstrip("*")
        for owner in ([found, *found.mro()] if found.is_class else [found])
        for section in (owner.docstring.parsed if owner.docstring else ())
        if section.kind.value in {"parameters", "other parameters", "attributes"}
        for item in section.value
        if item.description
    }


def examples(name):
    docstring = PUBLIC[name].docstring
    found = EXAMPLE.findall(docstring.value) if docstring else []
    return [re.sub(f"(?m)^{indent}", "", code) for indent, code in found]


def runnable():
    for name in PUBLIC:
        for code in examples(name):
            if not code.startswith("# not run"):
                tier = pytest.mark.slow if NEEDS_A_FRAMEWORK.search(name + code) else ()
                yield pytest.param(code, id=name, marks=tier)


def test_the_reference_has_every_exported_name():
    assert exported(textfeed, tasks, catalog) - PUBLIC.keys() == set()


@pytest.mark.parametrize("name", CALLABLE)
def test_the_arguments_are_real_and_explained(name):
    assert PUBLIC[name].docstring, "no docstring"
    has_keywords = any(each.kind is griffe.ParameterKind.var_keyword for each in arguments(name))
    assert has_keywords == (name in KEYWORDS_ALLOWED), "**keywords hide the real arguments"
    forwarded = {"args", "kwargs"} if has_keywords else set()
    missing = {each.name for each in arguments(name)} - explained(PUBLIC[name]) - forwarded
    assert not missing, f"not under Args: {', '.join(sorted(missing))}"


@pytest.mark.parametrize("name", sorted(exported(textfeed, tasks) & {*CALLABLE}))
def test_the_core_has_examples(name):
    assert examples(name) or name.endswith(("Error", "Warning")), "no example"


@pytest.mark.parametrize("code", list(runnable()))
def test_the_examples_run(code, tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path / "examples" / "data"):
        shutil.copytree(ROOT / "examples" / "data", folder, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__", "textfeed": textfeed})
