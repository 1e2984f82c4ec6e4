"""Identities and packed functions, from one real process to the next."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

REPORT = """
import json
from textfeed._base.identity.walk import Walk
print(json.dumps(Walk(f).parts))
"""
HELPERS = "SUFFIX = ''\ndef clean(s): return s.lower() + SUFFIX\ndef unrelated(): return 1\n"


def run(folder, source, seed=0):
    (folder / "main.py").write_text(textwrap.dedent(source), "utf-8")
    # Python would miss an edit within a second that keeps the size. The libraries' bytecode is worth keeping.
    shutil.rmtree(folder / "__pycache__", ignore_errors=True)
    environment = os.environ | {"PYTHONHASHSEED": str(seed)}
    done = subprocess.run([sys.executable, "main.py"], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def parts(folder, source, seed=0):
    return run(folder, textwrap.dedent(source) + REPORT, seed)


def changed(before, after):
    return {name for name in before | after if before.get(name) != after.get(name)}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "helpers.py").write_text(HELPERS)
    return folder


@pytest.mark.parametrize(
    "source",
    [
        "from helpers import clean\nf = lambda s: clean(s).split()",
        "import helpers\nf = lambda s: helpers.clean(s).split()",
        "import helpers\nf = lambda s: getattr(helpers, 'clean')(s)",
        "def f(s):\n import helpers\n return helpers.clean(s)",
        "def f(s):\n from helpers import clean\n return clean(s)",
    ],
)
def test_case_17_an_imported_function_changes(project, source):
    before = parts(project, source)
    (project / "helpers.py").write_text(HELPERS.replace("lower", "upper"))
    assert changed(before, parts(project, source)) == {"module helpers"}


def test_case_19_another_hash_seed_folder_and_learning_rate(project, tmp_path):
    source = """
        import dataclasses, enum, re, helpers
        RATE = 0.1
        def kinds():
            class Kind(enum.Enum):
                A, B, C, D = "abcd"
            return set(Kind)
        @dataclasses.dataclass(frozen=True)
        class Rule:
            word: str
        KINDS, RULES, MIXED = kinds(), {Rule(w) for w in "abcdef"}, {"a", 1, ("b", frozenset("xyz"))}
        STOP, WORD = set("abcdefgh"), re.compile("[a-z]+")
        def f(s):
            words = WORD.findall(helpers.clean(s))
            return [w for w in words if w not in STOP and w not in {"x", "y", "z"}], KINDS, RULES, MIXED
    """
    before = parts(project, source, seed=1)
    moved = shutil.move(project, tmp_path / "moved")
    (moved / "helpers.py").write_text("# A note.\n" + HELPERS.replace("return 1", "return 2"))
    edited = "# A note.\n" + textwrap.dedent(source).replace("0.1", "0.2") + "f('used')\n"
    assert [parts(moved, edited, seed) for seed in (2, 3)] == [before, before]


def test_a_function_that_hashes_depends_on_the_hash_seed(project):
    source = "f = lambda s: hash(s) % 10"
    assert changed(parts(project, source, 1), parts(project, source, 2)) == {"hash seed"}


def test_an_attribute_set_at_run_time_counts(project):
    source = "import helpers\nf = lambda s: helpers.clean(s)\n"
    assert parts(project, source) != parts(project, source + "helpers.SUFFIX = '!'")


def test_what_is_loaded_counts_and_not_the_file(project):
    source = "from helpers import clean as f\n"
    before = parts(project, source)
    edit = f"open('helpers.py', 'w').write({HELPERS.replace('lower', 'upper')!r})"
    assert parts(project, source + edit) == before != parts(project, source)


def test_a_module_named_like_one_of_pythons_is_the_users(project):
    source = "from colorsys import clean\nf = lambda s: clean(s)"
    (project / "colorsys.py").write_text(HELPERS)
    assert "module colorsys" in parts(project, source)


def test_a_library_counts_by_version_and_a_local_install_by_content(project):
    site = project / "site-packages"
    metadata = site / "word_tools-1.0.dist-info"
    metadata.mkdir(parents=True)
    (site / "words.py").write_text(HELPERS)
    (metadata / "RECORD").write_text("words.py,sha256=a,1\n")
    source = "import sys\nsys.path.append('site-packages')\nfrom words import clean as f"
    assert parts(project, source)["library words"] == "1.0"
    (metadata / "direct_url.json").write_text("{}")
    before = parts(project, source)
    (metadata / "RECORD").write_text("words.py,sha256=b,1\n")
    assert changed(before, parts(project, source)) == {"library words"}


def test_what_a_library_requires_counts_too(project):
    site = project / "site-packages"
    for name, needs in {
        "words-1.0": "Word.Parts>=1",
        "word_parts-1.0": "rules",
        "rules-1.0": "words",
    }.items():
        (site / f"{name}.dist-info").mkdir(parents=True)
        (site / f"{name}.dist-info" / "METADATA").write_text(f"Requires-Dist: {needs}\n\nAbout it.")
    (site / "words.py").write_text(HELPERS)
    source = "import sys\nsys.path.append('site-packages')\nfrom words import clean as f"
    before = parts(project, source)
    (site / "unrelated-1.0.dist-info").mkdir()
    assert parts(project, source) == before
    (site / "rules-1.0.dist-info").rename(site / "rules-2.0.dist-info")
    assert changed(before, parts(project, source)) == {"requirements of words"}


def test_no_library_is_imported(project):
    source = """
        import json, sys
        from textfeed._base.identity.walk import Walk
        def f(s):
            import hypothesis, not_installed_anywhere
        before = set(sys.modules)
        assert "library hypothesis" in Walk(f).parts
        print(json.dumps(sorted(set(sys.modules) - before)))
    """
    assert run(project, source) == []


def test_a_worker_gets_the_users_code_and_state_by_value(project):
    source = """
        import functools, helpers, pathlib, cloudpickle
        from textfeed._base.identity.packing import pack
        from textfeed._base.identity.walk import Walk
        helpers.SUFFIX = "!"
        @functools.lru_cache(10)
        def clean(s):
            return clean(s[1:]) if s[0] == " " else helpers.clean(s)
        f = lambda s: clean(s)
        pathlib.Path("packed").write_bytes(pack(f))
        assert Walk(f).portable and not cloudpickle.list_registry_pickle_by_value()
        print(0)
    """
    run(project, source)
    (project / "helpers.py").unlink()
    worker = "import json, pickle\nprint(json.dumps(pickle.load(open('packed', 'rb'))(' A')))"
    assert run(project, worker) == "a!"


BERT = "google-bert/bert-base-uncased"
# Set-up that defines `f`; use, which must not matter; a change, which must; whether `f` is portable.
LIBRARIES = {
    "transformers": (
        f"t = transformers.AutoTokenizer.from_pretrained('{BERT}')\nf = lambda s: t(s)['input_ids']",
        "t(['a', 'b c'], padding=True, truncation=True, max_length=4)",
        "t.add_tokens(['qqq'])",
        True,
    ),
    "tokenizers": (
        f"t = tokenizers.Tokenizer.from_pretrained('{BERT}')\n"
        "c = lambda: t.compile() if hasattr(t, 'compile') else t\n"
        "e = c()\nf = lambda s: (t, e.encode(s).ids)[1]",
        "",
        "t.normalizer = tokenizers.normalizers.Lowercase()",
        True,
    ),
    "sentencepiece": (
        "import io, os\n"
        "if not os.path.exists('m.model'): sentencepiece.SentencePieceTrainer.train(\n"
        "  sentence_iterator=iter(['the cats sat']), model_prefix='m', model_type='char')\n"
        "f = sentencepiece.SentencePieceProcessor(model_file='m.model').encode",
        "",
        "f = sentencepiece.SentencePieceProcessor(model_file='m.model', add_bos=True).encode",
        True,
    ),
    "spacy tokenizer": (
        "nlp = spacy.blank('en')\nf = lambda s: [t.text for t in nlp.tokenizer(s)]",
        "nlp('Unheard-of words')",
        "nlp.tokenizer.add_special_case('gimme', [{'ORTH': 'gim'}, {'ORTH': 'me'}])",
        True,
    ),
    "spacy pipeline": (
        "nlp = spacy.blank('en')\nnlp.add_pipe('sentencizer')\nnlp.add_pipe('tagger').add_label('N')\n"
        "nlp.add_pipe('ner').add_label('X')\n"
        "spacy.util.fix_random_seed(0)\nnlp.initialize()\n"
        "nlp.add_pipe('attribute_ruler').add([[{'ORTH': 'cats'}]], {'LEMMA': 'cat'})\n"
        "f = lambda s: [(t.tag_, t.lemma_) for t in nlp(s) if not t.is_stop]",
        "",
        "nlp.vocab['cats'].is_stop = True",
        True,
    ),
    "nltk": (
        "t, p = nltk.RegexpTokenizer('[a-z]+'), nltk.PunktSentenceTokenizer()\n"
        "import functools\nstem = functools.cache(nltk.PorterStemmer().stem)\n"
        "f = lambda s: [stem(w) for x in p.tokenize(s) for w in t.tokenize(x)] + nltk.wordpunct_tokenize(s)",
        "",
        "t = nltk.RegexpTokenizer('[a-y]+')",
        True,
    ),
    "nltk corpus": (
        "import os\nos.makedirs('corpora/stopwords', exist_ok=True)\n"
        "open('corpora/stopwords/english', 'w').write('the')\nnltk.data.path.insert(0, os.getcwd())\n"
        "from nltk.corpus import stopwords\nf = lambda s: s in stopwords.words('english')",
        "",
        "from nltk.corpus import names as stopwords",
        False,
    ),
    "regex": (
        "p = regex.compile(r'\\p{L}+|[abc]')\nf = lambda s: p.findall(s)",
        "",
        "p = regex.compile(r'\\p{Lu}+')",
        True,
    ),
    "torch": ("w = torch.arange(3.0)\nf = lambda s: w.tolist()", "", "w[0] = 1", False),
    "jieba method": ("f = jieba.lcut", "", "jieba.add_word('文本流')", False),
    "jieba lambda": ("f = lambda s: jieba.lcut(s)", "", "jieba.del_word('文本')", False),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", LIBRARIES)
def test_case_19_a_library_object_was_used_in_between(project, case):
    library = case.split()[0]
    pytest.importorskip(library)
    setup, use, change, portable = LIBRARIES[case]
    imports = (
        "from textfeed._base.identity.packing import pack\nfrom textfeed._base.identity.walk import Walk\n"
    )
    start = f"import json, pickle, {library}\n{imports}{setup}\n"
    text = repr("The cats sat. Mr. Qx ran, 文本.")
    report = "print(json.dumps([one.parts, two.parts, one.portable, result]))"
    first = f"one = Walk(f)\nresult = f({text})\n{use}\ntwo = Walk(f)\n"
    first += "if one.portable: open('packed', 'wb').write(pack(f))\n"
    fresh, used, is_portable, result = run(project, start + first + report, seed=1)
    second = f"result = pickle.load(open('packed', 'rb'))({text}) if {is_portable} else None\n"
    second += f"one = Walk(f)\n{change}\ntwo = Walk(f)\n"
    again, altered, _, workers_result = run(project, start + second + report, seed=2)
    assert fresh == used == again != altered
    assert f"library {library}" in fresh
    assert is_portable == portable
    assert workers_result == (result if portable else None)


@pytest.mark.slow
def test_a_worker_finds_nltk_data_where_the_user_put_it(project):
    pytest.importorskip("nltk")
    source = """
        import nltk
        from textfeed._base.identity.packing import pack
        nltk.data.path.append("elsewhere")
        open("packed", "wb").write(pack(lambda s: nltk.word_tokenize(s)))
        print(0)
    """
    run(project, source)
    worker = "import json, nltk, pickle\npickle.load(open('packed', 'rb'))\nprint(json.dumps(nltk.data.path))"
    assert run(project, worker)[-1] == "elsewhere"
