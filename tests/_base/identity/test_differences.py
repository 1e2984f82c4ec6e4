from textfeed._base.identity.differences import differences


def test_only_what_differs_is_named():
    before = {"options": {}, "size": 1, "tokenizer": {"words": "split"}}
    now = {"options": {}, "size": 2, "tokenizer": {"model": "bert"}}
    assert differences(before, now) == ["size changed from 1 to 2", "tokenizer changed"]
