import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, UsageError
from textfeed.tasks import Preference

pytestmark = pytest.mark.filterwarnings("ignore:.*are left out")


def completions(batch, text):
    lines = zip(batch["input_ids"], batch["completion_mask"], strict=True)
    return [" ".join(text.vocab.tokens[each] for each in ids[mask == 1]) for ids, mask in lines]


def sequences(batch):
    """The ids and mask of each real side, chosen ones first, whether the batch is padded or packed."""
    ids, mask, pairs = batch["input_ids"], batch["completion_mask"], len(batch.rows)
    if "sequence_index" in batch:
        assert np.array_equal(np.flatnonzero(batch["position_ids"] == 0), batch.boundaries[:-1])
        places = [(batch["sequence_index"] == line) & (ids != 0) for line in range(2 * pairs)]
    else:
        places = [(line, batch["attention_mask"][line] == 1) for line in range(2 * pairs)]
    found = [(ids[place].tolist(), mask[place].tolist()) for place in places]
    assert sum(sum(each) for _, each in found) == mask.sum()
    return {row: (found[at], found[pairs + at]) for at, row in enumerate(batch.rows) if row >= 0}


@pytest.mark.parametrize(
    ("chosen", "rejected", "expected"),
    [
        (("q", "b c"), ("q", "b d e"), ["b c [SEP] .", "b d e [SEP] ."]),
        (("q", "b"), ("q", "b c"), ["b [SEP] .", "b c [SEP] ."]),
        (("q", "b", "r", "c"), ("q", "b", "r", "d"), ["c [SEP] .", "d [SEP] ."]),
        (("q", "b", "r", "c"), ("q", "b", "r", "c"), ["c [SEP] .", "c [SEP] ."]),
        (("q", "b"), ("r s", "c"), ["b [SEP] .", "c [SEP] ."]),
        (("q", "b", "r", "c"), ("q", "d"), ["b [SEP] . [CLS] u r [SEP] . [CLS] a c [SEP] .", "d [SEP] ."]),
    ],
)
def test_the_completion_begins_with_the_first_answer_that_differs(
    chat, chat_text, chosen, rejected, expected
):
    text = chat_text()
    data = textfeed.read([{"chosen": chat(*chosen), "rejected": chat(*rejected)}]).encode(
        chosen=text, rejected=text
    )
    (batch,) = Loader(data, 1, task=Preference())
    assert list(batch) == ["input_ids", "attention_mask", "completion_mask"]
    assert completions(batch, text) == expected


@settings(max_examples=40)
@given(
    lengths=st.lists(st.tuples(*[st.integers(0, 5)] * 3), max_size=25),
    shape=st.sampled_from([{}, {"pad_side": "left"}, {"bucket": True}, {"pad_to_multiple": 5}, None]),
    overflow=st.sampled_from(["drop", "truncate"]),
    side=st.sampled_from(["left", "right"]),
    ranks=st.integers(1, 3),
)
def test_batches_hold_what_cutting_each_pair_by_hand_gives(
    small_windows, lengths, shape, overflow, side, ranks
):
    lengths, is_packed = [*lengths, (1, 1, 0)], shape is None
    text = textfeed.Text(
        vocab=["<pad>", "<s>", "</s>", "p", "c", "r"], start="<s>", end="</s>", truncate_side=side
    )
    rows = [
        {"chosen": "p " * p + "c " * c, "rejected": "p " * p + "r " * r, "id": at}
        for at, (p, c, r) in enumerate(lengths)
    ]
    data = textfeed.read(rows).encode({"chosen": text, "rejected": text}, textfeed.Build(cache=False))
    limit, expected = 11 if is_packed else 6, {}
    for row, (prompt, *answers) in enumerate(lengths):
        sides = [
            [(1, 0), *[(3, 0)] * prompt, *[(4 + at, 1)] * size, (2, 1)] for at, size in enumerate(answers)
        ]
        while (sum if is_packed else max)(map(len, sides)) > limit and overflow == "truncate":
            max(sides[::-1], key=len).pop(0 if side == "left" else -1)
        pair = tuple(([token for token, _ in each], [0] + [mask for _, mask in each[1:]]) for each in sides)
        if (sum if is_packed else max)(map(len, sides)) <= limit and all(any(mask) for _, mask in pair):
            expected[row] = pair

    task = Preference(seq_length=limit, packing="best_fit" if is_packed else None, overflow=overflow)
    loaders = [
        Loader(data, 2, task=task, keep="id", shuffle=True, rank=rank, world_size=ranks, **shape or {})
        for rank in range(ranks)
    ]
    found = []
    for batches in zip(*loaders, strict=True):
        pairs = [pair for batch in batches for pair in sequences(batch).items()]
        assert {(batch["input_ids"].shape, batch.loss_tokens) for batch in batches} == {
            (batches[0]["input_ids"].shape, len(pairs))
        }
        assert batches[0]["input_ids"].shape[1] <= limit
        assert all(
            [-1 if each is None else each for each in batch["id"]] == batch.rows.tolist() for batch in batches
        )
        found += pairs
    assert sorted(found) == sorted(expected.items())
    assert loaders[0].num_dropped == len(rows) - len(expected)


@pytest.mark.parametrize(
    ("labels", "feature"),
    [
        ([True, False, True], None),
        ([1, 0, 1], None),
        (["True", "false", "1"], None),
        ([True, False, True], textfeed.Label()),
        (["true", "false", "true"], textfeed.Label(["true", "false"])),
        ([1, 0, 1], textfeed.Number()),
    ],
)
def test_unpaired_rows_have_their_label_and_last_answer(chat, chat_text, labels, feature):
    text = chat_text()
    rows = [
        {"messages": chat("q", "b", "r", answer), "label": each}
        for answer, each in zip("cde", labels, strict=True)
    ]
    data = textfeed.read(rows).encode({"messages": text} | ({"label": feature} if feature else {}))
    (batch,) = Loader(data, 3, task=Preference(label="label"))
    assert completions(batch, text) == ["c [SEP] .", "d [SEP] .", "e [SEP] ."]
    (packed,) = Loader(data, 1, task=Preference(label="label", packing="best_fit", seq_length=64))
    assert batch["label"].tolist() == packed["label"].tolist() == [True, False, True]
    assert packed["sequence_index"][packed["completion_mask"] == 1].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(("ranks", "pad_side"), [(1, "right"), (2, "left"), (4, "right")])
def test_each_prompt_also_gets_the_completion_of_the_row_before(chat, chat_text, ranks, pad_side):
    text, said = chat_text(), [("q", "b"), ("q r r", "c d"), ("r", "e e e"), ("q q", "d"), ("r q", "b c")]
    data = textfeed.read([{"messages": chat(*each), "label": True} for each in said]).encode(messages=text)
    task, found = Preference(label="label", mismatched=True), {}
    for rank in range(ranks):
        for batch in Loader(
            data, global_batch_size=4, task=task, rank=rank, world_size=ranks, pad_side=pad_side
        ):
            for line in np.flatnonzero(batch.real):
                ids, mask = batch["KL_input_ids"][line], batch["KL_completion_mask"][line]
                found[batch.rows[line]] = (
                    ids[batch["KL_attention_mask"][line] == 1].tolist(),
                    ids[mask == 1].tolist(),
                )
    for row, other in enumerate([3, 0, 1, 2, 4]):
        ids, mask = data[other]["messages"], data[other]["messages_assistant_mask"]
        assert found[row] == (
            data.features["messages"].encode(chat(said[row][0], said[other][1])),
            ids[mask.argmax() :].tolist(),
        )
    with pytest.raises(UsageError, match="mismatched=True is for unpaired"):
        Preference(mismatched=True)


@pytest.mark.parametrize("labels", [[True, None], [1, -1], [0, 0.5], ["true", "good"]])
def test_an_unclear_label_is_known_before_the_first_step(chat, chat_text, labels):
    data = textfeed.read([{"messages": chat("q", "b"), "label": each} for each in labels]).encode(
        messages=chat_text()
    )
    with pytest.raises(UsageError, match="row 1: 'label' must be True or False"):
        next(iter(Loader(data, 1, task=Preference(label="label"))))


def test_rows_that_would_train_wrongly_are_refused():
    text, rows = (
        textfeed.Text(end="</s>"),
        [{"prompt": "a", "chosen": "b c d", "rejected": "b c e", "good": True}],
    )
    data = textfeed.read(rows).encode(chosen=text, rejected=text)
    whole = data.select(["chosen", "rejected", "good"])
    short = textfeed.Text(end="</s>", max_length=3)
    for dataset, task, message in [
        (data, Preference(), "its prompts in 'prompt'"),
        (data.rename({"prompt": "question"}), Preference(), "its prompts in 'question'"),
        (whole, Preference("chosen", label="good"), "where the prompt of 'chosen' ends"),
        (whole, Preference(seq_length=7, packing="best_fit"), "it takes 8 tokens, but seq_length is 7"),
        (
            textfeed.read([{"chosen": "b c d e", "rejected": "b c d f"}]).encode(
                chosen=short, rejected=short
            ),
            Preference(),
            "nothing of a completion",
        ),
    ]:
        with pytest.raises(UsageError, match=message):
            next(iter(Loader(dataset, 1, task=task)))
