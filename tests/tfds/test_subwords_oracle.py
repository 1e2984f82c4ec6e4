"""The same program, run with TFDS's encoders and with ours, on random and on real corpora."""

import gzip
import random

import pytest

from tests.real_tfds import answer_of
from tests.tfds.test_subwords import PARTS
from textfeed import tfds

pytestmark = pytest.mark.slow

SPACED = [part for part in PARTS if part not in "\r\n"]


def random_case(seed):
    chance = random.Random(seed)
    parts = chance.sample(PARTS, chance.randint(3, len(PARTS)))
    texts = ["".join(chance.choices(parts, k=chance.randrange(25))) for _ in range(chance.randint(8, 30))]
    return {
        "corpus": ["a", *texts[5:]],
        "texts": texts[:10],
        "additional": list(dict.fromkeys(chance.sample(SPACED, seed % 4))),
        "options": {
            "target_vocab_size": chance.randint(258, 400),
            "max_subword_length": chance.choice([1, 2, 3, 8, 20]),
            "max_corpus_chars": chance.choice([None, None, 100]),
            "reserved_tokens": chance.choice([None, ["<EOS>"], ["e c", "<EOS>", "<EOS"], [",_a"], ["a_b,"]]),
        },
    }


def real_cases(shared):
    german = gzip.decompress((shared / "multi30k/raw/val.de.gz").read_bytes()).decode().splitlines()
    verse = (shared / "iliad/derby.txt").read_text("utf-8").splitlines(keepends=True)
    titles = (shared / "thucnews/dev.txt").read_text("utf-8").splitlines()
    return [
        {
            "corpus": lines[:count],
            "texts": lines[-200:],
            "additional": [],
            "options": {"target_vocab_size": 1000},
        }
        for lines, count in [(german, 500), (verse, 700), (titles, 100)]
    ]


def is_settled(subwords, text):
    """Where one reserved token begins with another, TFDS's choice depends on Python's hash seed."""
    reserved = [each for each in [*subwords, "\\&undsc"] if each in text]
    mixed = [each for each in reserved if len(tfds.features.text.Tokenizer(False).tokenize(each)) > 1]
    return not any(one != other and one.startswith(other) for one in mixed for other in mixed)


def run(module, cases, work):
    text, results = module.deprecated.text, []
    for case in cases:
        learned = text.SubwordTextEncoder.build_from_corpus(
            map(str.encode, case["corpus"]), **case["options"]
        )
        texts = [each for each in case["texts"] if is_settled(learned.subwords, each)]
        results.append(result := {"subwords": learned.subwords})
        for ending, encoder in ("subwords", learned), ("bytes", text.ByteTextEncoder(case["additional"])):
            ids = list(map(encoder.encode, texts))
            # Without entries, TFDS raises an error for bytes that are not UTF-8.
            last = encoder.vocab_size if encoder.vocab_size > 257 else 128
            anything = [*random.Random(0).choices(range(1, last), k=30), 0]
            encoder.save_to_file(str(work / "saved"))
            heading, settings, lines = (work / f"saved.{ending}").read_bytes().decode().split("\n", 2)
            # We add settings to a file that could not be read back otherwise.
            settings = "" if any("'\n" in each for each in learned.subwords) else settings
            result[f"{ending} file"] = [heading, settings, lines]
            result[f"{ending} ids"] = [repr(encoder), ids, list(map(encoder.decode, [*ids, anything]))]
    return results


def run_with_tensors(real, cases, work):
    import tensorflow as tf

    ours = tfds.deprecated.text.SubwordTextEncoder.build_from_corpus(tf.constant(["a cat", "a cat"]), 300)
    ids = tf.constant([*ours.encode(tf.constant("a cat é")), 0])
    return {
        "results": run(real, cases, work),
        "tensors": [ours.subwords, ours.decode(ids), ours.decode(list(ids))],
    }


def test_vocabularies_ids_and_files_are_the_same(shared_data, tmp_path):
    cases = [*map(random_case, range(150)), *real_cases(shared_data)]
    theirs = answer_of(run_with_tensors, cases, tmp_path)
    assert theirs["tensors"] == [["cat", "a_"], "a cat é", "a cat é"]
    for number, (one, other) in enumerate(zip(run(tfds, cases, tmp_path), theirs["results"], strict=True)):
        assert one == other, number
    assert sum(len(each["subwords ids"][1]) for each in theirs["results"]) > 1500
