"""Pickles that an earlier release wrote keep working. Never regenerate the files in `pickles`.

Their rows were "Good film, really" (pos), "bad film" (neg) and "fine" (pos). Each file is loaded in a
fresh process, so that only the pickle itself imports the modules that it names.
"""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "pickles"
VOCAB = "x.itos, x.lookup_indices(['film', 'absent']), x.freqs['bad']"
VOCAB_RESULT = ["<unk>", "<pad>", "bad", "film", "film,", "fine", "good", "really"], [3, 0], 1
ROWS = "[(' '.join(each.text), each.label) for each in x]"


def case(name, expression, expected, *libraries):
    return pytest.param(
        name, expression, expected, libraries, id=name, marks=[pytest.mark.slow] * bool(libraries)
    )


@pytest.mark.parametrize(
    ("name", "expression", "expected", "libraries"),
    [
        case(
            "fields.pickle",
            "[field.preprocess('( a, b') for field in x]",
            [
                ["(", "a,", "b"],
                ["(", "a", ",", "b"],
                ["(", "A,", "B"],
                [["("], ["a", ","], ["b"]],
                ["a,", "b"],
                ["shift", "shift"],
            ],
        ),
        case(
            "library_fields.pickle",
            '[field.preprocess("don\'t") for field in x]',
            [["do", "n't"], ["don", "'", "t"]],
            "spacy",
            "nltk",
        ),
        case("vocab.pickle", VOCAB, VOCAB_RESULT),
        case("vocab.dill", VOCAB, VOCAB_RESULT, "dill"),
        case("used_vocab.pickle", VOCAB, VOCAB_RESULT),
        case("stoi.pickle", "x['film'], x['absent']", (3, 0)),
        case("later.pickle", "x[0](['a', 'absent']), x[1].itos", ([2, 0], ["<unk>", "<pad>", "b", "a"])),
        case("vectors.pickle", "x[0]['bad'].tolist(), x[1].vectors[3].tolist()", ([3, 4], [5, 6]), "torch"),
        case(
            "dataset.pickle",
            ROWS,
            [("good film, really", "pos"), ("bad film", "neg"), ("fine indeed", "pos")],
        ),
        case(
            "examples.dill",
            ROWS,
            [("good film, really", "pos"), ("bad film", "neg"), ("fine", "pos")],
            "dill",
        ),
        case(
            "iterator.pickle",
            "[(batch.text.tolist(), batch.label.tolist()) for batch in x]",
            [([[6], [4], [7]], [0]), ([[5, 2], [1, 3]], [0, 1])],
            "torch",
        ),
        case(
            "bptt.dill",
            "[batch.target.T.tolist() for batch in x]",
            [[[6, 10, 3], [9, 2, 7]], [[2, 4], [3, 2]]],
            "dill",
            "torch",
        ),
    ],
)
def test_an_old_pickle_loads_and_gives_the_same_results(name, expression, expected, libraries):
    for library in libraries:
        pytest.importorskip(library)
    path = FOLDER / name
    if b"_create_code" in path.read_bytes() and sys.version_info[:2] != (3, 11):
        pytest.skip("dill stored the byte code of Python 3.11")
    loader = path.suffix[1:]
    program = f"import sys, {loader}; x = {loader}.load(sys.stdin.buffer); print(({expression}))"
    printed = subprocess.check_output([sys.executable, "-c", program], input=path.read_bytes())
    assert ast.literal_eval(printed.decode()) == expected
