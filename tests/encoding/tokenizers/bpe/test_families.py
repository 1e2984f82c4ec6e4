"""The real tokenizers of current models take the fast route, and give the reference's ids."""

import pytest

import textfeed
from benchmarks.tokenizer_files import BYTE_LEVEL, SENTENCEPIECE, tokenizer_file

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", [*BYTE_LEVEL, *SENTENCEPIECE])
def test_ids_equal_the_reference(shared_data, odd, encode_texts, reference_ids, family):
    files = ["wikitext-2/wiki.valid.tokens", "thucnews/dev.txt", "multi30k/raw/val.de.gz"]
    texts = [
        text for name in files for text in textfeed.read(shared_data / name, format="text")["text"][:1000]
    ]
    texts += odd.many(5000)
    path = tokenizer_file(family)
    if path.suffix == ".json":
        expected = reference_ids(path.read_text("utf-8"))(texts)
    else:
        expected = (
            pytest.importorskip("sentencepiece").SentencePieceProcessor(model_file=str(path)).encode(texts)
        )
    dataset = encode_texts(texts, feature := textfeed.Text(path), chunk_bytes=50_000)
    assert dataset.to_arrow()["text"].to_pylist() == expected
    assert feature.codec.tokenizer.route.name.startswith("word cache with merges")
