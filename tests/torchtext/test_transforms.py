"""The values written out here are torchtext 0.18's. To run it too, set TORCHTEXT_018_PYTHON to its Python."""

import json
import os
import pickle
import random
import runpy
import subprocess
from pathlib import Path

import pytest

from tests.encoding.conftest import FRAGMENTS
from textfeed import DataError, UsageError
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS
from textfeed.torchtext.data.functional import generate_sp_model
from textfeed.torchtext.vocab import vocab

pytestmark = pytest.mark.slow
JOB = Path(__file__).with_name("transforms_job.py")
MERGES = {"gpt2": ["t h", "th e", "Ġ the", "' s", "Ã ©"], "clip": ["t h", "th e</w>", "' s</w>", "Ã ©</w>"]}
WORD_PIECES = "[PAD] [UNK] [CLS] the The word ##s un ##aff ##able e é . [ ] 中 σ ς i y ##y"


@pytest.fixture(scope="module")
def T():
    pytest.importorskip("torch")
    from textfeed.torchtext import transforms

    return transforms


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tokenizers"), random.Random(0)
    for name, endings in [("gpt2", [""]), ("clip", ["", "</w>"])]:
        tokens = [letter + ending for ending in endings for letter in sorted(BYTE_CHARACTERS)]
        tokens += [*(each.replace(" ", "") for each in MERGES[name]), "<|startoftext|>", "<|endoftext|>"]
        (folder / f"{name}.json").write_text(json.dumps({token: at for at, token in enumerate(tokens)}))
        (folder / f"{name}.bpe").write_text("\n".join(["#version: 0.2", *MERGES[name], ""]), "utf-8")
    (folder / "bert.txt").write_text(WORD_PIECES.replace(" ", "\n") + "\n", "utf-8")
    (folder / "lines").write_text("the quick brown fox\n")
    generate_sp_model(folder / "lines", 25, "bpe", folder / "pieces")
    fragments = [each for each in FRAGMENTS if each != "\0"]  # torchtext's BERT loses the rest of that word.
    texts = ["".join(rng.choices(fragments, k=rng.randrange(12))) for _ in range(400)]
    (folder / "texts.json").write_text(json.dumps(texts))
    return folder


def test_everything_is_as_in_torchtext(T, folder):
    if not (python := os.environ.get("TORCHTEXT_018_PYTHON")):
        pytest.skip("TORCHTEXT_018_PYTHON is not set")
    theirs = json.loads(subprocess.check_output([python, JOB, "torchtext", folder]))
    ours = runpy.run_path(str(JOB))["results"]("textfeed.torchtext", folder)
    for name, results in theirs.items():
        assert ours[name] == results, name


def test_bert(T, folder):
    bert = T.BERTTokenizer(folder / "bert.txt", return_tokens=True, never_split=["[CLS]"])
    assert " ".join(bert("[CLS] The Words.É中\ue000 İ [CLS].")) == "[CLS] the word ##s . e 中 i [ [UNK] ] ."
    assert T.BERTTokenizer(folder / "bert.txt", False)(["The é", "", "y" * 101]) == [["4", "11"], [], ["1"]]


def test_bert_obeys_strip_accents_unlike_torchtext(T, folder):
    assert T.BERTTokenizer(folder / "bert.txt", strip_accents=False, return_tokens=True)("É") == ["é"]


def test_gpt2(T, folder):
    files = folder / "gpt2.json", folder / "gpt2.bpe"
    assert " ".join(T.GPT2BPETokenizer(*files, True)("the  the's\né  's")) == "the Ġ Ġthe 's Ċ Ã© Ġ Ġ 's"
    gpt2 = T.GPT2BPETokenizer(*files)
    assert gpt2.add_special_tokens({"unk_token": "<|endoftext|>", "additional_special_tokens": ["<p>"]}) == 1
    assert gpt2("the <p> é<|endoftext|>") == ["257", "263", "260", "262"]
    assert gpt2.decode(gpt2("the<p>é")) == "the <p> é"


def test_clip_and_characters(T, folder):
    ids, merges = folder / "clip.json", folder / "clip.bpe"
    tokens = T.CLIPTokenizer(merges, ids, return_tokens=True)("The's  THÉ 12<|endoftext|>")
    assert " ".join(tokens) == "the</w> 's</w> th Ã©</w> 1</w> 2</w> <|endoftext|>"
    assert T.CLIPTokenizer(merges, num_merges=4)("a the<|endoftext|>") == ["320", "513", "517"]
    assert T.CharBPETokenizer(ids, merges, True, suffix="</w>")("the 中th中") == [
        "the</w>",
        "中",
        "th",
        "中</w>",
    ]
    characters = T.CharBPETokenizer(ids, merges, unk_token="!", suffix="</w>")
    assert characters.decode(characters("the 中a")) == "the !a "


def test_python_stands_in_for_re2_only_where_they_agree(T):
    import pyarrow.compute as pc

    rng, compared = random.Random(0), 0
    atoms = [
        *"aé .^$|*+?",
        r"\s",
        r"\S",
        r"\w",
        r"\b",
        r"\pL",
        "[^a]",
        "[[:alpha:]]",
        "(a)",
        "(?i)",
        "{,2}",
        "*?",
    ]
    for _ in range(600):
        pattern, new = "".join(rng.choices(atoms, k=rng.randint(1, 4))), rng.choice(["-", r"<\1>", r"\0 "])
        texts = ["".join(rng.choices("aaAÉé \n\v", k=rng.randrange(6))) for _ in range(5)]
        try:
            wanted = pc.replace_substring_regex(texts, pattern, new).to_pylist()
        except UnicodeDecodeError:  # RE2's \B and \C can cut a character.
            continue
        except ValueError:
            with pytest.raises(UsageError, match="RE2 cannot replace"):
                T.RegexTokenizer([(pattern, new)])
            continue
        found = list(map(T.RegexTokenizer([(pattern, new)]), texts))
        assert found == [list(filter(None, each.split(" "))) for each in wanted], pattern
        compared += 1
    assert compared > 200


def test_every_tokenizer_survives_pickling(T, folder):
    for name, tokenizer in runpy.run_path(str(JOB))["tokenizers"](T, folder):
        assert tokenizer("the fox's") == pickle.loads(pickle.dumps(tokenizer))("the fox's") != [], name


def test_a_pipeline_in_a_spawned_worker(T, folder):
    import torch

    words = vocab({"the": 1, "word": 1, "##s": 1}, specials=["<pad>", "<s>"])
    steps = T.Sequential(
        T.BERTTokenizer(folder / "bert.txt", return_tokens=True),
        *(T.VocabTransform(words), T.Truncate(2), T.AddToken(1), T.ToTensor(0), T.PadTransform(4, 0)),
    )
    loader = torch.utils.data.DataLoader(
        ["The words", "the"], 2, collate_fn=steps, num_workers=1, multiprocessing_context="spawn"
    )
    assert [batch.tolist() for batch in loader] == [[[1, 2, 3, 0], [1, 2, 0, 0]]]
    with pytest.raises(UsageError, match="BERTTokenizer cannot be compiled to TorchScript"):
        torch.jit.script(steps)


def test_labels(T, tmp_path):
    (path := tmp_path / "labels").write_bytes(b"\xef\xbb\xbfpos\r\n\r\nneg\r\n")
    labels = T.LabelToIndex(label_path=path, sort_names=True)
    assert (labels.label_names, labels("pos"), labels(["neg"])) == (["neg", "pos"], 1, [0])
    with pytest.raises(RuntimeError, match="not found"):
        labels("other")


def test_masks(T):
    import torch

    torch.manual_seed(0)
    ids = torch.randint(2, 1000, (200, 50))
    ids[:, 0], ids[:, 40:] = 1, 0
    changed, targets, chosen = T.MaskTransform(1000, 1000, 1, 0, mask_prob=0.2)(ids)
    assert torch.equal(targets, ids[chosen == 1]) and torch.equal(changed[chosen == 0], ids[chosen == 0])
    assert targets.min() > 1 and len(targets) / (200 * 39) == pytest.approx(0.2, abs=0.01)
    assert (changed == 1000).sum() / len(targets) == pytest.approx(0.8, abs=0.04)


def test_wrong_files_are_named(T, folder):
    with pytest.raises(DataError, match=r"gpt2\.bpe is no JSON object"):
        T.GPT2BPETokenizer(folder / "gpt2.bpe", folder / "gpt2.bpe")
    with pytest.raises(DataError, match=r"bert\.txt, line 2: a merge is two tokens"):
        T.CLIPTokenizer(folder / "bert.txt")
    with pytest.raises(DataError, match=r"has no \[UNK\]"):
        T.BERTTokenizer(folder / "lines")
