import base64
import random

import pytest

from tests.hub_server import hub  # noqa: F401


@pytest.fixture(scope="session")
def toy_ranks(odd):
    """Pieces of odd texts in a random order, so that some tokens outrank their parts and some have none."""
    rng, text = random.Random(0), "".join(odd.many(400, seed=5)).encode()
    pieces = (text[start : start + rng.randint(2, 6)] for start in rng.choices(range(len(text) - 6), k=4000))
    tokens = [
        *{bytes([byte]): 0 for byte in range(256)} | dict.fromkeys([*pieces, b"12", b"123", b"1234", b"\n "])
    ]
    return {
        token: rank for rank, token in enumerate(token for token in tokens if token not in (b"<s>", b"</s>"))
    }


@pytest.fixture(scope="session")
def dumped():
    return lambda ranks: b"".join(base64.b64encode(token) + b" %d\n" % rank for token, rank in ranks.items())


@pytest.fixture
def toy_file(tmp_path, toy_ranks, dumped):
    (path := tmp_path / "tokenizer.model").write_bytes(dumped(toy_ranks))
    return path


@pytest.fixture
def openai(monkeypatch):
    """tiktoken's own definition of an encoding, with these ranks in place of a downloaded file."""
    from tiktoken_ext import openai_public

    def define(name, ranks):
        hashes = []

        def load(url, expected_hash):
            hashes.append(expected_hash)
            return ranks

        monkeypatch.setattr(openai_public, "load_tiktoken_bpe", load)
        monkeypatch.setattr("tiktoken.registry.ENCODINGS", {})
        return openai_public.ENCODING_CONSTRUCTORS[name](), hashes[0]

    return define


@pytest.fixture(scope="session")
def assert_ids(encode_texts):
    def check(feature, texts, oracle):
        for text, ids in zip(texts, encode_texts(texts, feature)["text"], strict=True):
            assert ids.tolist() == oracle(text), text

    return check
