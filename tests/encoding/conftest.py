import random
import types

import pytest
from hypothesis import strategies as st

# Whatever some tokenizer treats specially, or looks at the neighbours of.
FRAGMENTS = [
    *" " * 12,
    *"\t\n\r\x0b\x0c\x00\x1c\x1f\x7f\x85\xa0\u1680\u2003\u2028\u202f\u3000\u200b\u200d\ufeff\ufffd\ufdd0▁Ġ",
    *".,;:!?()[]<>|/\\\"'`-_=+*#@%&$~^{}“”’…–¨´。，",
    *"aAbBrRsStTeE019²٣ΣσςİıßẞǅéÉñДд中一国䷀䶿あカｶ한가😀👍🏽ﬁ㎏ก\u0e33क\u093f",
    *"\u0301\u0308\u0338\u0345\u0600\u0d4e\u037e",
    *[
        "the",
        "The",
        "THE",
        "word",
        "Words",
        "unaffable",
        "x" * 13,
        "y" * 101,
        "2027",
        "3.14",
        "000",
        "привет",
    ],
    *["'s", "'S", "n't", "'ll", "don't", "e.g.", "U.S.", "a.m.", ":)", ":))", "http://a.b/c?d", "covid-19"],
    *["<br />", "<BR />", "<br", " />", '<b"r "/>', "\n\n", "\r\n", "  ", "   ", "ΑΣ", "##", "##ing"],
    *["[SEP]", "[sep]", "[MASK]", "[UNK]", "<s>", "</s>", "<S>", "<mask>", "<unk>", "<pad>"],
    *["<|endoftext|>", "<|im_start|>", "<extra_id_0>", "<extra_id_12>"],
]


@pytest.fixture(scope="session")
def odd():
    """Odd Unicode: a hypothesis strategy for lists of texts, and a seeded way to make many at once."""
    text = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=12).map("".join)

    def many(count, seed=0):
        rng = random.Random(seed)
        # A few fragments for each text make the same ones meet in many arrangements.
        choices = ([*rng.sample(FRAGMENTS, rng.randint(2, 6)), " ", "a"] for _ in range(count))
        return ["".join(rng.choices(some, k=rng.choice([*range(11), 70]))) for some in choices]

    return types.SimpleNamespace(texts=st.lists(text, min_size=1, max_size=20), many=many)


@pytest.fixture(scope="session")
def reference_ids():
    """What the installed `tokenizers` makes of whole texts."""
    import tokenizers

    def encoder(definition):
        tokenizer = tokenizers.Tokenizer.from_str(definition)
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        return lambda texts: [each.ids for each in tokenizer.encode_batch(texts, add_special_tokens=False)]

    return encoder


@pytest.fixture(scope="session")
def encode_texts():
    import textfeed

    def encode(texts, feature, **options):
        raw = textfeed.read([{"text": text} for text in texts])
        return raw.encode(textfeed.Build(cache=False, **options), text=feature)

    return encode


@pytest.fixture(autouse=True)
def early_shortcuts(monkeypatch):
    """So that a test's first texts go the long way, and its later ones by a shortcut."""
    monkeypatch.setattr("textfeed.encoding.tokenizers.huggingface.WORTH_A_SHORTCUT", 300)
    monkeypatch.setattr("textfeed.encoding.tokenizers.bpe.route._SMALL_JOB_BYTES", 3000)
