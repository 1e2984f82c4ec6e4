import pickle

import pytest

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import Prompts


def lines(batch, text):
    return [" ".join(text.vocab.tokens[each] for each in ids) for ids in batch["input_ids"]]


def test_chat_prompts_end_in_the_generation_prompt(chat, chat_text):
    text = chat_text(add_generation_prompt=True)
    data = textfeed.read(
        [{"messages": chat("q r"), "answer": 4}, {"messages": chat("s"), "answer": 5}]
    ).encode(messages=text)
    (batch,) = Loader(data, 2, task=Prompts(answer="answer"))
    assert list(batch) == ["input_ids", "attention_mask"]
    assert lines(batch, text) == ["[CLS] u q r [SEP] . [CLS] a", "[PAD] [CLS] u s [SEP] . [CLS] a"]
    assert batch["attention_mask"][:, 0].tolist() == [1, 0]
    assert batch.answers == pickle.loads(pickle.dumps(batch)).answers == [4, 5]


def test_plain_prompts_have_no_end_token_and_keep_their_end():
    text = textfeed.Text(start="<s>", end="</s>")
    (batch,) = Loader(
        textfeed.read([{"q": "a b c d"}, {"q": "e"}]).encode(q=text),
        2,
        task=Prompts("q", seq_length=3, overflow="truncate"),
    )
    assert (lines(batch, text), batch.truncated) == (["<s> c d", "<pad> <s> e"], 2)


def test_outputs_return_to_the_dataset_s_order_without_the_dropped_rows(make):
    lengths = [3, 9, 1, 4, 2, 9, 5, 1, 2]
    task = Prompts("text", answer="id", seq_length=5, overflow="drop")
    with pytest.warns(UserWarning, match="2 of 9 rows"):
        loaders = [
            Loader(make(lengths), 2, task=task, bucket=True, rank=rank, world_size=2) for rank in range(2)
        ]
    answers = [each for step in zip(*loaders, strict=True) for batch in step for each in batch.answers]
    assert None in answers and loaders[0].restore_order(answers) == [0, 2, 3, 4, 6, 7, 8]


def test_what_could_not_be_continued_is_refused(make, chat, chat_text):
    whole = textfeed.read([{"messages": chat("q", "a")}]).encode(messages=chat_text())
    for data, options, message in [
        (whole, {"task": Prompts()}, "add_generation_prompt=True"),
        (make([1, 0]), {"task": Prompts("text")}, "row 1: the prompt has no tokens"),
        (make([1, 3]), {"task": Prompts("text", seq_length=2)}, "row 1: it takes 3 tokens"),
        (make([1]), {"task": Prompts("text"), "pad_side": "right"}, 'pad_side="right"'),
        (make([1]), {"task": Prompts("text", answer="gold")}, "answer= names 'gold'"),
    ]:
        with pytest.raises(UsageError, match=message):
            next(iter(Loader(data, 1, **options)))
