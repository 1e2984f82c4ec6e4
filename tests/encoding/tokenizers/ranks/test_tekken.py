"""Small files in Tekken's format. `test_published_files` compares a real one with mistral-common."""

import base64
import json

import pytest
import tiktoken

import textfeed
from textfeed import DataError, Text

PATTERN = r" ?\p{L}+|\p{N}|\s+|."


@pytest.fixture
def write(tmp_path, toy_ranks):
    def write(special_tokens=None, **changes):
        config = {
            "pattern": PATTERN,
            "default_vocab_size": 1000,
            "default_num_special_tokens": 30,
            "version": "v3",
        }
        vocab = [
            {"rank": rank, "token_bytes": base64.b64encode(token).decode()}
            for token, rank in toy_ranks.items()
        ]
        content = {"config": config | changes, "vocab": vocab, "special_tokens": special_tokens}
        (tmp_path / "tekken.json").write_text(json.dumps(content))
        return tmp_path

    return write


def test_ranks_follow_the_special_tokens(write, toy_ranks, odd, assert_ids):
    kept = dict(list(toy_ranks.items())[:970])
    encoding = tiktoken.Encoding("toy", pat_str=PATTERN, mergeable_ranks=kept, special_tokens={})
    feature = Text(write())
    assert_ids(feature, odd.many(1500), lambda text: [rank + 30 for rank in encoding.encode(text)])
    template = feature.document_template
    assert (feature.vocab_size, feature.pad_value, template.start, template.end) == (1000, 11, (1,), (2,))
    assert feature.decode([1, 3, 29, 30 + ord("a")]) == "<s>[INST]<SPECIAL_29>a"


def test_a_chat_template_gets_the_listed_special_tokens(write):
    listed = [
        {"rank": rank, "token_str": token} for rank, token in enumerate(["<unk>", "<s>", "</s>", "[ASK]"])
    ]
    template = (
        "{{ bos_token }}{% for m in messages %}"
        "{{ '[ASK]' + m.content if m.role == 'user' else m.content + eos_token }}{% endfor %}"
    )
    messages = [{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"}]
    feature = Text(write(listed, version="v13"), chat_template=template)
    ids = textfeed.read([{"messages": messages}]).encode(messages=feature)[0]["messages"]
    assert ids.tolist() == [1, 3, 30 + ord("1"), 30 + ord("2"), 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": "v11"}, "it lacks 'special_tokens'"),
        ({"default_vocab_size": 90_000}, "does not begin with 89,970 different tokens"),
        ({"default_num_special_tokens": 5}, "do not fit"),
        ({"special_tokens": [{"rank": 0, "token_str": "<SPECIAL_1>"}]}, "twice"),
        ({"pattern": None}, "string"),
    ],
)
def test_a_broken_file(write, changes, message):
    with pytest.raises(DataError, match=f"tekken.json is not a tekken.json: .*{message}"):
        Text(write(**changes))
