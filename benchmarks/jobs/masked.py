"""Masked sequences of BERT's ids: from prepared ids, and from raw text. Padding is not counted.

Masks are random, so each side's are undone and its tokens compared; the share of masks is checked too.
"""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.child import Run
from benchmarks.corpus import Corpus
from benchmarks.job import OURS, Job, Ratio, Side
from benchmarks.jobs.subwords import nonsense
from benchmarks.results import digest

UNCASED, CASED = "google-bert/bert-base-uncased", "google-bert/bert-base-cased"
ROWS, WIDTH, PREDICTIONS = 32, 512, 76
EPOCHS = 10  # One is over too soon to time.
PASSAGE_WORDS = 200
HEAD = 2000  # The documents that the collator gets. Its input takes some 100 bytes for each token.
WHOLE, COLLATOR, WHOLE_COLLATOR = "textfeed, whole words", "collator", "collator, whole words"
FORMS = ("lists", "arrays", "tensors")


def from_ids(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, ours, {"whole_words": False}, needs=["torch"], setups=[save]),
        Side(WHOLE, ours, {"whole_words": True}, needs=["torch"], setups=[save]),
        Side(COLLATOR, collator, {"whole_words": False}, peer="transformers", needs=["torch"]),
        Side(WHOLE_COLLATOR, collator, {"whole_words": True}, peer="transformers", needs=["torch"]),
    ]
    targets = [Ratio(COLLATOR, 50, 100), Ratio(WHOLE_COLLATOR, 50, 100, ours=WHOLE)]
    title, options = f"Masking {ROWS} x {WIDTH} ids", {"tokenizer": corpus.tokenizer(UNCASED)}
    return Job(title, corpus.file("lm.jsonl"), "M tokens/s", sides, targets, options)


def save(run: Run) -> None:
    import textfeed

    text = textfeed.Text(run.options["tokenizer"])
    textfeed.read(run.file, columns=["text"]).encode(text=text).save(run.kept / "textfeed")


def _unmasked(batches: Iterable[Any]) -> Any:
    """The tokens of all batches. BERT pads with 0."""
    pairs = [(each["input_ids"].numpy().ravel(), each["labels"].numpy().ravel()) for each in batches]
    ids, labels = map(np.concatenate, zip(*pairs, strict=True))
    tokens = np.where(labels >= 0, labels, ids)
    _check_rate(np.count_nonzero(labels >= 0), np.count_nonzero(tokens))
    return tokens[tokens > 0]


def _check_rate(masked: int, tokens: int) -> None:
    if not 0.13 < masked / tokens < 0.17:
        raise RuntimeError(f"{masked / tokens:.1%} of the tokens are masked")


def ours(run: Run, whole_words: bool) -> dict[str, Any]:
    import textfeed

    def loader(rows: slice) -> Any:
        task = textfeed.tasks.MaskedLM("text", WIDTH, whole_words=whole_words)
        return textfeed.Loader(
            textfeed.open(run.kept / "textfeed")[rows], ROWS, shuffle=True, task=task, to="torch"
        )

    head, whole = _unmasked(loader(slice(HEAD))), loader(slice(None))  # The first also loads the kernels.
    run.start()
    for _ in itertools.chain(*[whole] * EPOCHS):
        pass
    run.stop()
    tokens = sum(int(batch["attention_mask"].sum()) for batch in whole)
    return {"amount": EPOCHS * tokens / 1e6, "digest": digest([np.bincount(head)])}


def _documents(run: Run) -> Iterable[str]:
    with run.file.open("rb") as lines:
        yield from (json.loads(line)["text"] for line in lines)


def collator(run: Run, whole_words: bool) -> dict[str, Any]:
    """It is given its sequences tokenized and in memory, in whichever usual form it takes fastest."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(Path(run.options["tokenizer"]).parent)
    documents = [text for text in itertools.islice(_documents(run), HEAD) if text.strip()]
    encoded = tokenizer(
        documents, truncation=True, max_length=WIDTH, return_overflowing_tokens=True,
        return_special_tokens_mask=True, return_offsets_mapping=whole_words,
    )  # fmt: skip
    keys = ["input_ids", "special_tokens_mask", *["offset_mapping"] * whole_words]
    order = np.random.default_rng(0).permutation(len(encoded["input_ids"])).tolist()
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, whole_word_mask=whole_words)

    def rows_as(form: str, padded: bool, bare: bool, chosen: list[int]) -> list[Any]:
        convert = {"lists": list, "arrays": np.array, "tensors": torch.tensor}[form]
        fillers = {"input_ids": 0, "special_tokens_mask": 1, "offset_mapping": (0, 0)}
        rows = [
            {
                key: convert(encoded[key][at] + [fillers[key]] * (WIDTH - len(encoded[key][at])) * padded)
                for key in keys
            }
            for at in chosen
        ]
        return [row["input_ids"] for row in rows] if bare else rows

    def timed(rows: list[Any]) -> tuple[float, list[Any]]:
        run.start()
        batches = [collate(rows[start : start + ROWS]) for start in range(0, len(rows), ROWS)]
        return run.elapsed(), batches

    # Whole words need offsets, which it cannot pad.
    forms = itertools.product(FORMS, {True, whole_words}, {False, not whole_words})
    best = min(forms, key=lambda form: min(timed(rows_as(*form, order[: 4 * ROWS]))[0] for _ in range(3)))
    seconds, batches = timed(rows_as(*best, order))
    run.stop()
    tokens = _unmasked(batches)
    return {"seconds": seconds, "amount": len(tokens) / 1e6, "digest": digest([np.bincount(tokens)])}


def from_text(corpus: Corpus) -> Job:
    sides = [
        Side(OURS, our_text_loader, setups=[save_passages]),
        Side(
            "TF.Text loader",
            their_text_loader,
            peer="tensorflow_text",
            needs=["tensorflow"],
            setups=[save_passages],
            loopback_only=True,
        ),
    ]
    title, options = (
        "One pass of the text loader, with an empty cache",
        {"tokenizer": corpus.tokenizer(CASED)},
    )
    return Job(
        title, corpus.file("lm.jsonl"), "M tokens/s", sides, [Ratio("TF.Text loader", 20, 50)], options
    )


def save_passages(run: Run) -> None:
    """Passages that fit and a cased vocabulary, as the original drops the rest and never lower-cases."""
    import textfeed

    text = textfeed.Text(run.options["tokenizer"])
    (run.kept / "vocab.txt").write_text("\n".join(text.vocab.tokens) + "\n", "utf-8")
    words = map(str.split, _documents(run))
    passages = textfeed.read(
        [
            {"text": " ".join(each[at : at + PASSAGE_WORDS])}
            for each in words
            for at in range(0, len(each), PASSAGE_WORDS)
        ]
    )
    lengths = np.array(list(map(len, passages.encode(text=text)["text"])))
    fits = (lengths > 0) & (lengths <= WIDTH - 3)
    textfeed.write_tfrecord(passages[fits], run.kept / "passages")
    textfeed.write_tfrecord(textfeed.read([{"text": line} for line in nonsense()]), run.kept / "few")
    np.save(run.kept / "lengths.npy", lengths[fits] + 2)


def _one_pass(run: Run, module: Any, **options: Any) -> dict[str, Any]:
    def batches(name: str) -> Any:
        config = module.BertPretrainTextDataConfig(
            input_path=str(run.kept / name),
            vocab_file_path=str(run.kept / "vocab.txt"),
            is_training=False,
            drop_remainder=False,
            use_next_sentence_label=False,
            seq_length=WIDTH,
            max_predictions_per_seq=PREDICTIONS,
        )
        return module.BertPretrainTextDataLoader(config).load(**options)

    list(batches("few"))  # Loads the kernels and the tokenizer.
    run.start()
    lines = tokens = masked = 0
    for batch in batches("passages"):
        lines += len(mask := np.asarray(batch["input_mask"]))
        tokens += np.count_nonzero(mask)
        masked += np.count_nonzero(batch["masked_lm_weights"])
    run.stop()
    expected = np.load(run.kept / "lengths.npy").sum()
    _check_rate(masked, tokens)
    if abs(tokens / expected - 1) > 0.01:  # TF.Text splits a few rare characters in its own way.
        raise RuntimeError(f"{tokens:,} tokens came out, not {expected:,}")
    return {"amount": float(tokens) / 1e6, "digest": digest([[lines, mask.shape[1]]])}


def our_text_loader(run: Run) -> dict[str, Any]:
    from textfeed.tfnlp import pretrain_text_dataloader

    return _one_pass(run, pretrain_text_dataloader, to="numpy")


def their_text_loader(run: Run) -> dict[str, Any]:
    from official.nlp.data import pretrain_text_dataloader

    return _one_pass(run, pretrain_text_dataloader)


JOBS = {"masked": from_ids, "masked-text": from_text}
