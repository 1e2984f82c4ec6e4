import random

import textfeed
from textfeed.cleaning.duplicates import group_equal_rows


def test_rows_share_a_group_only_if_they_are_equal_and_not_empty(monkeypatch):
    monkeypatch.setattr("textfeed.cleaning.duplicates._ROWS_PER_TABLE", 50)
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abc", k=rng.randrange(5))) for _ in range(400)]
    data = textfeed.read([{"text": text} for text in texts]).encode(text=textfeed.Text())
    groups = group_equal_rows({"train": data[:300], "dev": data[300:]}, ["text"], ids=["text"])
    numbers = [*groups.of_rows["train"], *groups.of_rows["dev"]]
    group_of = dict(zip(texts, numbers, strict=True))
    assert [group_of[text] for text in texts] == numbers
    assert group_of.pop("") == -1 and sorted(group_of.values()) == list(range(groups.count))
    assert groups.sizes("dev")[group_of["a"]] == texts[300:].count("a")
