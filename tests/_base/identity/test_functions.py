"""What changes a function's identity and what does not, within one process."""

import os
import pickle
import sys
import textwrap
import types

import pytest

from textfeed._base.identity.packing import pack
from textfeed._base.identity.walk import Unidentifiable, Walk

IMPORTS = """
import argparse, collections, dataclasses, enum, functools, logging, operator, os, pathlib, random, re, sys
import threading, typing
import numpy as np
"""


@pytest.fixture
def script(monkeypatch):
    """Runs source as a new module of the user's, and returns its `f`."""

    def run(source, placeholder=""):
        module = types.ModuleType("script")
        monkeypatch.setitem(sys.modules, "script", module)
        exec(IMPORTS + textwrap.dedent(source).replace("@@", placeholder), vars(module))
        return module.f

    return run


# Source, and two texts for its placeholder.
MATTERS = {
    "bytecode": ("f = lambda s: s @@ s", "+", "*"),
    "constant": ("f = lambda s: @@", "1", "1.0"),
    "true is not one": ("X = [@@]\nf = lambda s: X", "1", "True"),
    "set constant": ("f = lambda s: s in {'a', @@}", "'b'", "'c'"),
    "default": ("def f(s, n=@@): return s[:n]", "1", "2"),
    "keyword default": ("def f(s, *, n=@@): return s[:n]", "1", "2"),
    "closure": ("f = (lambda n: lambda s: s[:n])(@@)", "1", "2"),
    "global in a comprehension": ("N = @@\nf = lambda s: [[w[:N] for w in v] for v in s]", "1", "2"),
    "transitive global": ("N = @@\ndef g(s): return f(s[:N])\ndef f(s): return g(s)", "1", "2"),
    "shadowed builtin": ("@@ = max\nf = lambda s: len(s)", "len", "other"),
    "function attribute": ("def f(s): return s[: f.n]\nf.n = @@", "1", "2"),
    "swapped lambdas": ("@@ = (lambda s: 1), (lambda s: 2)\nf = lambda s: a(s) - b(s)", "a, b", "b, a"),
    "setting": ("args = argparse.Namespace(n=@@)\nf = lambda s: s[: args.n]", "1", "2"),
    "dict entry": ("C = {'a': {'n': @@}}\nf = lambda s: s[: C['a']['n']]", "1", "2"),
    "dict order": ("C = dict(@@)\nf = lambda s: list(C)", "a=1, b=2", "b=2, a=1"),
    "list or tuple": ("C = @@([len])\nf = lambda s: C", "list", "tuple"),
    "sentinel": ("a, b = object(), object()\nC = (a, b, @@)\nf = lambda s: C", "a", "b"),
    "parent of a cycle": (
        "p, q = [1], [2]\np.append([p]); q.append([q])\nC = (p, q, @@[1])\nf = lambda s: C",
        "p",
        "q",
    ),
    "method": ("class T:\n def __call__(self, s): return self.g(s)\n def g(self, s): @@\nf = T()", "s", "-s"),
    "base": ("class B:\n n = @@\nclass T(B):\n def g(self, s): return super().n\nf = T().g", "1", "2"),
    "property": ("class T:\n n = property(lambda self: @@)\nt = T()\nf = lambda s: t.n", "1", "2"),
    "class method": ("class T:\n @classmethod\n def g(cls, s): return @@\nf = T.g", "1", "2"),
    "slot": ("class T:\n __slots__ = 'n'\n def g(self, s): ...\nt = T(); t.n = @@\nf = t.g", "1", "2"),
    "state hidden from pickle": (
        "class T:\n def __getstate__(self): return {}\n def g(self): ...\nt = T(); t.n = @@\nf = t.g",
        "1",
        "2",
    ),
    "dict subclass": ("class T(collections.Counter): ...\nt = T(); t.n = @@\nf = t.get", "1", "2"),
    "dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass C:\n n: int\nc = C(@@)\nf = lambda: c",
        "1",
        "2",
    ),
    "named tuple": ("class C(typing.NamedTuple):\n n: int\nc = C(@@)\nf = lambda: c", "1", "2"),
    "enum": ("class E(enum.Enum):\n A = 1\n B = 2\ne = E.@@\nf = lambda s: e is s", "A", "B"),
    "partial": ("f = functools.partial(re.split, @@)", "'a'", "'b'"),
    "decorator": (
        "def d(g): return functools.wraps(g)(lambda s: g(s)[:@@])\n@d\ndef f(s): return s",
        "1",
        "2",
    ),
    "wrapper with a library's name": ("f = functools.wraps(re.escape)(lambda s: @@)", "1", "2"),
    "lru_cache": ("@functools.cache\ndef g(s): return @@\nf = lambda s: g(s)", "1", "2"),
    "lru_cache of a partial": ("f = functools.cache(functools.partial(max, @@))", "1", "2"),
    "singledispatch": ("@functools.singledispatch\ndef f(s): ...\nf.register(str, lambda s: @@)", "1", "2"),
    "str method": ("f = str.@@", "split", "rsplit"),
    "bound builtin": ("f = '@@'.join", "a", "b"),
    "pattern": ("f = re.compile(@@).findall", "'a'", "'a', re.I"),
    "methodcaller": ("f = operator.methodcaller('split', '@@')", "a", "b"),
    "array values": ("A = np.array([1, @@])\nf = lambda s: A[s]", "1", "2"),
    "array shape": ("A = np.zeros(@@)\nf = lambda s: A[s]", "(2, 3)", "(3, 2)"),
    "array type": ("A = np.zeros(2, '@@')\nf = lambda s: A[s]", "i4", "f4"),
    "ufunc": ("g = np.@@\nf = lambda s: g(s)", "sin", "cos"),
    "path": ("P = pathlib.Path('@@')\nf = lambda s: P / s", "a", "b"),
    "random seed": ("R = random.Random(@@)\nf = lambda s: R.random()", "1", "2"),
    "type variable": ("T = typing.TypeVar('T', bound=@@)\nf = lambda s: typing.cast(T, s)", "int", "str"),
    "new type": ("T = typing.NewType('T', @@)\nf = lambda s: T(s)", "int", "str"),
}
if sys.version_info >= (3, 12):
    MATTERS |= {
        "type alias": ("type W = list[@@]\nf = lambda s: typing.cast(W, s)", "int", "str"),
        "generic class": ("class C[T]:\n def g(self, s: T): return @@\nf = C[int]().g", "1", "2"),
    }
if sys.version_info >= (3, 14):
    MATTERS |= {
        "undefined annotation": ("def f(s: Later): return @@", "1", "2"),
        "undefined field type": ("class C(typing.NamedTuple):\n n: Later\nf = lambda: C(@@)", "1", "2"),
        "undefined in a dataclass": ("@dataclasses.dataclass\nclass C:\n n: L\nf = lambda: C(@@)", "1", "2"),
        "slice constant": ("f = lambda s: s[:@@]", "1", "2"),
    }
if sys.version_info >= (3, 15):
    MATTERS |= {
        "lazy import": ("lazy from math import @@ as g\nf = lambda s: g(s)", "sin", "cos"),
        "named sentinel": ("M = sentinel('@@')\nf = lambda s: s is M", "A", "B"),
        "frozendict": ("C = frozendict(n=@@)\nf = lambda s: C['n']", "1", "2"),
    }

IRRELEVANT = {
    "comments and lines": ("@@\ndef f(s):\n    @@\n    return s", "", "# note\n\n"),
    "its name": ("def @@(s): return s\nf = @@", "one", "other"),
    "other global": ("RATE = @@\nN = 1\nf = lambda s: s[:N]", "1", "2"),
    "other setting": ("args = argparse.Namespace(n=1, rate=@@)\nf = lambda s: s[: args.n]", "1", "2"),
    "other dict entry": ("C = {'n': 1, 'rate': @@}\nf = lambda s: s[: C['n']]", "1", "2"),
    "other class attribute": ("class C:\n n = 1\n rate = @@\nf = lambda s: s[: C.n]", "1", "2"),
    "other attribute in a closure": (
        "f = (lambda c: lambda s: s[: c.n])(argparse.Namespace(n=1, rate=@@))",
        "1",
        "2",
    ),
    "shared or equal tuples": ("a = (1, len)\nC = [a, @@]\nf = lambda s: C", "a", "(1, len)"),
    "filled lru_cache": ("@functools.cache\ndef g(s): return s\nf = lambda s: g(s)\n@@", "", "f(1)"),
    "lock": ("L = threading.Lock()\nf = lambda s: L\n@@", "", "L.acquire()"),
    "logger": ("L = logging.getLogger('@@')\nf = lambda s: L.debug(s, sys.stderr)", "a", "b"),
}


@pytest.mark.parametrize("case", MATTERS)
def test_what_matters_changes_the_identity(script, case):
    source, one, other = MATTERS[case]
    first, again, changed = (Walk(script(source, text)).parts for text in (one, one, other))
    assert first == again != changed


@pytest.mark.parametrize("case", IRRELEVANT)
def test_what_does_not_matter_keeps_the_identity(script, case):
    source, one, other = IRRELEVANT[case]
    assert Walk(script(source, one)).parts == Walk(script(source, other)).parts


@pytest.mark.parametrize("case", MATTERS)
def test_a_portable_function_packs_and_keeps_its_identity(script, case):
    function = script(*MATTERS[case][:2])
    before = Walk(function)
    if before.portable:
        assert callable(pickle.loads(pack(function)))
    assert Walk(function).parts == before.parts


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("g = (c for c in 'ab')\nf = lambda s: next(g)", "it uses `g`, a generator"),
        ("C = {'x': [iter('')]}\nf = lambda s: C['x']", r"it uses `C\['x'\]`, which holds a str_"),
        ("f = functools.partial(max, threading.local())", "it holds a _thread._local"),
        ("f = lambda s: globals()[s]", "it uses `globals`, a look-up by name"),
        ("C = None\nfor _ in range(50_000): C = [C]\nf = lambda s: C", "nested too deeply"),
    ],
)
def test_what_cannot_be_identified_is_named(script, source, message):
    with pytest.raises(Unidentifiable, match=message):
        Walk(script(source))


def test_an_open_file_or_database_cannot_be_identified():
    sqlite3 = pytest.importorskip("sqlite3")
    conn = sqlite3.connect(":memory:")
    with pytest.raises(Unidentifiable, match=r"^it uses `conn`, a sqlite3\.Connection$"):
        Walk(lambda s: conn.execute(s))
    conn.close()
    with open(os.devnull) as file, pytest.raises(Unidentifiable, match="TextIOWrapper"):  # noqa: PTH123
        Walk(lambda s: file.readline())


@pytest.mark.parametrize(
    "source",
    [
        "f = str.split",
        "P = re.compile('a')\nf = lambda s: P.findall(s)",
        "STOP = {'a'}\ndef f(s):\n out = []\n for w in s:\n  if w not in STOP: out.append(w)\n return out",
        "def f(row):\n row['n'] = 1\n return row",
        "class T:\n def __init__(self): self.stop = {'a'}\n def __call__(self, s): s in self.stop\nf = T()",
        "@dataclasses.dataclass(frozen=True)\nclass T:\n n: int\n def __call__(self, s): ...\nf = T(1)",
        "A = np.arange(3)\nf = lambda s: np.sum(A)",
    ],
)
def test_ordinary_functions_are_portable(script, source):
    assert Walk(script(source)).portable


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda s: os.environ[s]",
        "f = lambda s: random.random()",
        "f = lambda s: np.random.rand()",
        "def f(s):\n import time\n return time.time()",
        "f = lambda s: open(s).read()",
        "f = lambda s: hash(s) % 10",
        "L = threading.Lock()\nf = lambda s: L",
    ],
)
def test_functions_that_may_depend_on_their_process_are_not_portable(script, source):
    assert not Walk(script(source)).portable


def test_parts_name_the_libraries_and_modules(script):
    import numpy

    parts = Walk(script("N = 1\nf = lambda s: np.sum(N)")).parts
    assert set(parts) == {"code", "library numpy", "module script", "python"}
    assert parts["library numpy"] == numpy.__version__


def test_the_function_is_not_called():
    Walk(lambda: 1 / 0)


@pytest.mark.parametrize("last", [(0, "x"), 2])
def test_large_values_are_read_to_the_end(last):
    table = {str(n): 1 if last == 2 else (n, "x") for n in range(100_000)}
    before = Walk(lambda s: table[s], digested := {})
    table["99999"] = last
    assert Walk(lambda s: table[s], digested).parts != before.parts


def test_a_densely_cyclic_value():
    """A walk along every path would never end."""
    nodes = [[] for _ in range(30)]
    for node in nodes:
        node.extend(nodes)
    before = Walk(lambda s: nodes)
    nodes[-1].pop()
    assert Walk(lambda s: nodes).parts != before.parts
