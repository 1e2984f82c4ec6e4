"""Prints what the transforms of one package give for many inputs: `python transforms_job.py PACKAGE FOLDER`.

The folder has `texts.json` and the tokenizers' files. It runs in the environment of torchtext 0.18 too.
"""

import importlib
import json
import sys
from pathlib import Path

import torch

ERRORS = (TypeError, AssertionError, KeyError, IndexError, RuntimeError, ValueError)
LISTS = [[], [[]], [1, 2, 3], ["4", "5"], [[1], [], [2, 3]], [["6"], ["7", "8"]], [[1, 2], [3, 4]], [True]]
LISTS += [["a"], [1, "a"], [[1], ["a"]], [1.5], (1, 2), [(1, 2)], [[[1]]], "a", 3, None, [[], [1]]]
PATTERNS = [
    [(r"\'", " '  "), (r"\.", " . "), (r"<br \/>", " "), (r"\s+", " ")],
    [(r"(\w+)-(\w+)", r"\2 \1"), (r"\d+", "0"), (r"\W$", " end")],
    [(r"\pL+", r" \0 "), ("x*", "-"), (r"[[:punct:]]", " "), (r"(?i)é", "e"), (r"\b", " ")],
]


def outcome(call, *arguments):
    def plain(value):
        if isinstance(value, torch.Tensor):
            return [str(value.dtype), list(value.shape), value.tolist()]
        return list(map(plain, value)) if isinstance(value, tuple) else value

    try:
        return plain(call(*arguments))
    except ERRORS as error:
        return next(kind.__name__ for kind in ERRORS if isinstance(error, kind))


def tokenizers(T, folder):
    def at(*names):
        return [str(folder / name) for name in names]

    yield "sentencepiece", T.SentencePieceTokenizer(*at("pieces.model"))
    for number, patterns in enumerate(PATTERNS):
        yield f"regex {number}", T.RegexTokenizer(patterns)
    for tokens in (False, True):
        for lower, strip in [(True, None), (False, None), (False, True)]:
            bert = T.BERTTokenizer(*at("bert.txt"), lower, strip, tokens, ["[CLS]", "Été."])
            yield f"bert {tokens} {lower} {strip}", bert
        yield f"gpt2 {tokens}", T.GPT2BPETokenizer(*at("gpt2.json", "gpt2.bpe"), tokens)
        yield f"clip {tokens}", T.CLIPTokenizer(*at("clip.bpe", "clip.json"), return_tokens=tokens)
        for count in (None, 50):
            yield f"clip {tokens} {count}", T.CLIPTokenizer(*at("clip.bpe"), None, count, tokens)
        for unknown, suffix in [("!", "</w>"), (None, None)]:
            chars = T.CharBPETokenizer(
                *at("clip.json", "clip.bpe"), tokens, unknown, suffix, ["<|endoftext|>"]
            )
            yield f"characters {tokens} {unknown}", chars


def results(package, folder):
    T = importlib.import_module(f"{package}.transforms")
    vocab = importlib.import_module(f"{package}.vocab").vocab(
        {"a": 1, "4": 1, "5": 1, "6": 1, "7": 1, "8": 1}
    )
    texts = json.loads((folder / "texts.json").read_text("utf-8"))
    found = {}
    for name, tokenizer in tokenizers(T, folder):
        found[name] = [outcome(tokenizer, each) for each in [*texts, texts[:3]]]
        if name == "characters False !":
            found["characters decoded"] = [tokenizer.decode(tokenizer(each)) for each in texts]
    # Last, because torchtext's special tokens hold for all its tokenizers from then on.
    gpt2 = T.GPT2BPETokenizer(str(folder / "gpt2.json"), str(folder / "gpt2.bpe"))
    added = {"unk_token": "<|endoftext|>", "pad_token": "<p>", "additional_special_tokens": ["[CLS]"]}
    found["added"] = [gpt2.add_special_tokens(added), outcome(gpt2.add_special_tokens, {"x": "y"})]
    found["with specials"] = [gpt2(each) for each in texts]
    found["decoded"] = [gpt2.decode(gpt2(each)) for each in texts]
    steps = [T.VocabTransform(vocab), T.LabelToIndex(["5", "a", "4"], sort_names=True), T.StrToIntTransform()]
    steps += [T.ToTensor(), T.ToTensor(9), T.ToTensor(-1, torch.float), T.Truncate(1), T.Truncate(-1)]
    steps += [T.AddToken(0), T.AddToken("z", False), T.AddToken(0.5), gpt2]
    steps += [T.Sequential(T.ToTensor(0), T.PadTransform(2, 7))]
    for number, step in enumerate(steps):
        found[f"step {number}"] = [outcome(step, each) for each in LISTS]
    found["masks"] = []
    for seed in range(30):
        torch.manual_seed(seed)
        ids = torch.randint(9, (1 + seed % 3, 1 + seed), dtype=torch.int32 if seed % 5 else torch.long)
        found["masks"].append(outcome(T.MaskTransform(9, 8, 1, 0, seed % 2 == 0, 0.4), ids))
    return found


if __name__ == "__main__":
    json.dump(results(sys.argv[1], Path(sys.argv[2])), sys.stdout)
