"""Runs that change. Every token of the test data is different, so a batch shows exactly what it used."""

import collections
import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pytest

import textfeed
from textfeed import Loader, UsageError, mix, tasks
from textfeed.loading.resuming import resume

FIRST = 10  # Lower ids are special, or in the column `other`.
SIZES = {"a": 31, "b": 17, "c": 9}


class Echo(tasks.Task):
    targets = ()

    def __init__(self, extra):
        self.extra = extra

    def row_lengths(self, lengths):
        return lengths["text"] + self.extra

    def collate(self, samples, rng):
        return {"input_ids": samples.pad(samples["text"])}


@pytest.fixture(scope="module")
def world():
    """For each source, its dataset before and after each of two gains, and its rows' tokens."""
    vocab = textfeed.Vocab(["<pad>", "<s>", "</s>", "[MASK]", *map(str, range(4, 4000))])
    rng, tokens, found = random.Random(0), itertools.count(FIRST), {}
    features = dict.fromkeys(["text", "other"], textfeed.Text(vocab=vocab, start="<s>", end="</s>"))

    def some(count):
        return [[next(tokens) for _ in range(rng.choice([1, 2, 3, 5, 6, 9, 23]))] for _ in range(count)]

    for name, size in SIZES.items():
        rows = some(size)
        editions = [rows, (rows := rows[:4] + some(5) + rows[4:]), some(3) + rows]
        found[name] = []
        for rows in editions:
            table = [{"text": " ".join(map(str, row)), "other": str(4 + row[0] % 5)} for row in rows]
            found[name].append((textfeed.read(table).encode(features, textfeed.Build(cache=False)), rows))
    return found


def any_task(kind, rng):
    long = rng.choice([28, 32, 40])
    return {
        "columns": lambda: None,
        "causal": lambda: tasks.CausalLM(
            "text", rng.choice([4, 7, 16]), packing=rng.choice(["concatenate", "best_fit", None])
        ),
        "seq2seq": lambda: tasks.Seq2Seq("text", "other"),
        "masked": lambda: tasks.MaskedLM("text", rng.choice([5, 7, 12]), mask_token="[MASK]"),
        "classify": lambda: tasks.Classify("text", label=None, seq_length=long),
        "preference": lambda: tasks.Preference(
            "text", "other", seq_length=long, packing=rng.choice(["best_fit", None])
        ),
        "prompts": lambda: tasks.Prompts("text", seq_length=long),
        "pairs": lambda: tasks.Pairs("text", "other", seq_length=long),
        "own": lambda: Echo(rng.randrange(3)),
    }[kind]()


def any_options(kind, rng):
    task, ranks = any_task(kind, rng), rng.randint(1, 4)
    options = (
        {"batch_size": rng.randint(1, 3)} if rng.random() < 0.7 else {"max_tokens": rng.choice([64, 90])}
    )
    return options | {
        "task": task,
        "bucket": not getattr(task, "packing", None) and rng.random() < 0.4,
    }, ranks


def tokens_of(batch, kind=None):
    ids = next(batch[key] for key in ("input_ids", "text", "text_input_ids") if key in batch)
    if kind == "masked":
        ids = np.where(batch["labels"] >= 0, batch["labels"], ids)
    elif kind == "own":  # Its filler is a copy of a row.
        ids = ids[batch.real]
    return ids[ids >= FIRST].tolist()


def loaders_for(data, ranks, **options):
    return [Loader(data, rank=rank, world_size=ranks, prefetch=False, **options) for rank in range(ranks)]


def steps_of(loaders):
    while True:
        yield from zip(*loaders, strict=True)


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


KINDS = ["columns", "causal", "seq2seq", "masked", "classify", "preference", "prompts", "pairs", "own"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seeds", [range(1, 2), pytest.param(range(10, 13), marks=pytest.mark.slow)])
def test_no_chain_of_changes_repeats_or_loses_a_token(world, kind, seeds, request):
    for seed in seeds:
        if seed % 10 == 1:  # Until then, one window holds an epoch.
            request.getfixturevalue("small_windows")
        run_chain(world, kind, random.Random(f"{kind} {seed}"))


def run_chain(world, kind, rng):
    shuffle, editions, state = rng.random() < 0.8, dict.fromkeys(SIZES, 0), None
    seen, removed = collections.Counter(), []
    late = {}  # For each token, the edition with which it entered the run.
    for change in range(6):
        is_last = change == 5
        names = list(SIZES) if is_last else rng.sample(list(SIZES), rng.randint(1, 3))
        proposed = {
            name: min(at + (name in names and rng.random() < 0.15), 2) for name, at in editions.items()
        }
        datasets = {name: world[name][proposed[name]][0] for name in names}
        data = mix(
            datasets,
            [rng.randint(1, 4) for _ in names],
            unit=rng.choice(["examples", "tokens"]),
            exhausted="continue" if is_last else rng.choice(["repeat", "stop", "continue"]),
        )
        options, ranks = any_options(kind, rng)
        loaders = loaders_for(data, ranks, shuffle=shuffle, **options)
        for loader in loaders if state else ():
            loader.continue_from(state, removed=removed)
        for name in names:
            for token in itertools.chain(*world[name][proposed[name]][1]):
                late.setdefault(token, proposed[name])
        editions = proposed
        removed = [world[name][at][0] for name, at in editions.items()]
        endless = steps_of(loaders)  # Kept, or an epoch's first batch would be a look.
        steps = zip(*loaders, strict=True) if is_last else itertools.islice(endless, rng.choice([0, 2, 3, 9]))
        for batches in steps:
            for batch in batches:
                seen.update(tokens_of(batch, kind))
        state = saved(loaders[0])
        assert all(saved(loader) == state for loader in loaders)
        assert loaders[0].consumed == loaders[-1].consumed
        if not is_last:  # A loader that has nothing but the state goes on alike.
            (again,) = loaders_for(data, ranks, shuffle=shuffle, **options)[:1]
            assert again.continue_from(state, removed=removed) == []
            assert again.consumed == loaders[0].consumed
    for name, used in loaders[0].consumed.items():
        rows = world[name][editions[name]][1]
        assert used.passes == round(used.passes)
        assert {seen[token] for row in world[name][0][1] for token in row} == {used.passes}
        for edition in range(3):  # Rows that were gained together have come equally often.
            assert len({seen[token] for row in rows for token in row if late[token] == edition}) <= 1
        assert used.rows == sum(seen[row[0]] for row in rows)
        assert all(len({seen[token] for token in row}) == 1 for row in rows)


def take(loader, steps):
    """The batches, and the state after them."""
    endless = steps_of([loader])
    return [batch for (batch,) in itertools.islice(endless, steps)], saved(loader)


def all_tokens(batches):
    return [token for batch in batches for token in tokens_of(batch)]


@pytest.mark.parametrize("kind", ["chat", "tag", "qa", "sentence pairs"])
def test_tasks_with_other_columns_give_each_token_once(wordpiece, small_windows, kind):
    rng = random.Random(kind)
    words = [[rng.choice("abcdef") for _ in range(rng.choice([2, 5, 30]))] for _ in range(40)]
    bert = {"tokenizer": wordpiece}
    if kind == "chat":
        template = "{% for m in messages %}{{ m.role[0] }} {{ m.content }} [SEP] {% endfor %}"
        rows = [
            [{"role": "user", "content": "a"}, {"role": "assistant", "content": " ".join(w)}] for w in words
        ]
        data = textfeed.read(pa.table({"messages": rows})).encode(
            messages=textfeed.Text(**bert, chat_template=template)
        )
    elif kind == "tag":
        data = textfeed.read(pa.table({"tokens": words})).encode(tokens=textfeed.Text(**bert, align="words"))
    else:
        text = textfeed.Text(**bert, align="characters" if kind == "qa" else None)
        columns = {"question": ["a"] * len(words), "context": list(map(" ".join, words))}
        data = textfeed.read(pa.table(columns)).encode(question=text, context=text)

    def task(length):
        return {
            "chat": lambda: tasks.Chat(
                seq_length=length, overflow="split", packing=rng.choice(["best_fit", None])
            ),
            "tag": lambda: tasks.Tag(tags=None, seq_length=length),
            "qa": lambda: tasks.QA(answers=None, seq_length=length, doc_stride=99, max_question=1),
            "sentence pairs": lambda: tasks.MaskedLM(
                "context", length, rows="documents", pairs="sentence_order"
            ),
        }[kind]()

    def letters(batch):
        ids = batch["input_ids"]
        if kind == "sentence pairs":
            ids = np.where(batch["labels"] >= 0, batch["labels"], ids)
        ids = ids[:, 3:] if kind == "qa" else ids  # Each line repeats the question.
        return ids[batch.real][ids[batch.real] > 4].tolist()

    whole = Loader(data, 4, task=task(64))
    seen, state = [], None
    for length in (10, 11, 14, 15, 20):
        loaders = loaders_for(
            data, rng.randint(1, 2), batch_size=rng.randint(1, 2), shuffle=True, task=task(length)
        )
        for loader in loaders if state else ():
            loader.continue_from(state)
        steps = zip(*loaders, strict=True)
        seen += [batch for step in itertools.islice(steps, None if length == 20 else 3) for batch in step]
        state = saved(loaders[0])
    if kind != "chat":
        first = Loader(data, 1, shuffle=True, task=task(20))
        states = (first.skip(1) or saved(first) for _ in range(30))
        with pytest.raises(UsageError, match="cannot fall below"):
            [Loader(data, 1, shuffle=True, task=task(9)).continue_from(each) for each in states]
    expected, found = (
        collections.Counter(each for batch in part for each in letters(batch)) for part in (whole, seen)
    )
    assert not found - expected
    # A pair needs two tokens, so the task itself leaves out a document's last one if that stands alone.
    assert (expected - found).total() <= (len(words) // 4 if kind == "sentence pairs" else 0)


@pytest.mark.parametrize("unit", ["examples", "tokens"])
def test_new_proportions_hold_at_once(make, unit):
    sources = {"a": make([3, 9] * 150), "b": make([5] * 300, first=5000)}
    _, state = take(Loader(mix(sources, [9, 1], unit=unit), 4, shuffle=True, bucket=True), 7)
    loader = Loader(mix(sources, [1, 3], unit=unit), 8, shuffle=True)
    assert "weights b changed from 1.0 to 3.0" in loader.continue_from(state)
    counts = np.zeros(2)
    for batch in take(loader, 150)[0]:
        units = batch["text_lengths"] if unit == "tokens" else batch.real
        counts += np.bincount(batch.sources[batch.real], units[batch.real], 2)
        assert abs(counts[0] - counts.sum() / 4) <= (2 if unit == "examples" else 18)


@pytest.mark.parametrize("lengths", [(4, 9, 4, 9), (9, 4, 9, 9), (6, 4, 6, 9)])
@pytest.mark.filterwarnings("ignore:.*left out")
def test_rows_that_fit_a_longer_sequence_join_the_pass(make, lengths):
    data, rows, state = make([2, 5, 8] * 20), [], None
    for at, length in enumerate(lengths):
        loader = Loader(data, 2, shuffle=True, task=tasks.Prompts("text", seq_length=length, overflow="drop"))
        if state:
            loader.continue_from(state)
        batches, state = take(loader, 2) if at < 3 else (list(loader), None)
        rows += [row for batch in batches for row in batch.rows.tolist()]
        assert loader.consumed["data"].rows == len(rows)
    assert sorted(rows) == list(range(60))


def test_truncation_may_change(make):
    batches, state = take(
        Loader(make([3, 9, 6] * 9, max_length=4), max_tokens=12, shuffle=True, bucket=True), 3
    )
    loader = Loader(make([3, 9, 6] * 9, max_length=8), 4, shuffle=True)
    assert "column 'text' max_length changed from 4 to 8" in loader.continue_from(state)
    assert sorted(row for batch in [*batches, *loader] for row in batch.rows.tolist()) == list(range(27))


@pytest.mark.parametrize("task", [None, tasks.CausalLM("text", 8)])
def test_rows_that_drop_last_would_drop_are_kept(make, task):
    data = make([7] * 23, end="</s>")
    batches, state = take(Loader(data, 5, shuffle=True, drop_last=True, task=task), 2)
    loader = Loader(data, 3, shuffle=True, task=task)
    loader.continue_from(state)
    assert len(loader) == 7
    assert sorted(all_tokens([*batches, *loader])) == list(range(10, 171))


@pytest.mark.parametrize("chunk_bytes", [500, 1 << 22])
def test_files_may_be_gained_in_several_places(tmp_path, make, chunk_bytes):
    features, build = {"text": make([1]).features["text"]}, textfeed.Build(chunk_bytes=chunk_bytes)

    def data(*numbers):
        for number in numbers:
            (tmp_path / f"{number}.txt").write_text("".join(f"{1000 * number + row}\n" for row in range(200)))
        return textfeed.read(tmp_path / "*.txt").encode(features, build)

    batches, state = take(Loader(old := data(2, 4), 8, shuffle=True), 5)
    loader = Loader(data(1, 3), 8, shuffle=True)
    known = [old] if chunk_bytes > 500 else []  # Small files share a shard.
    assert loader.continue_from(state, removed=known) == ["source 'data' gained 400 rows"]
    assert sorted(all_tokens([*batches, *loader])) == [
        1000 * file + row for file in range(1, 5) for row in range(200)
    ]
    (tmp_path / "2.txt").write_text("77\n" * 200)
    with pytest.raises(UsageError, match="other ids than in the state"):
        Loader(data(), 8, shuffle=True).continue_from(state)


def test_a_removed_source_is_found_beside_the_others(tmp_path, make):
    make([3, 9] * 20, end="</s>").save(tmp_path / "a")
    make([5] * 30, first=900, end="</s>").save(tmp_path / "b")
    kept, task = textfeed.open(tmp_path / "b"), tasks.CausalLM("text", 8)
    batches, state = take(Loader(mix([textfeed.open(tmp_path / "a"), kept]), 2, shuffle=True, task=task), 4)
    loader = Loader(kept, 3, shuffle=True, task=task)
    assert "source '0' was removed" in loader.continue_from(state)
    assert sorted(each for each in all_tokens([*batches, *loader]) if each >= 900) == list(range(900, 1050))
    later = saved(loader)
    (tmp_path / "other").mkdir()
    (tmp_path / "a").rename(tmp_path / "other" / "a")
    make([9, 3] * 20, end="</s>").save(tmp_path / "a")  # The same name and size, but other rows.
    with pytest.raises(UsageError, match=r"removed=\[dataset\]"):
        Loader(kept, 3, shuffle=True, task=task).continue_from(state)
    loader = Loader(kept, 3, shuffle=True, task=task)
    loader.load_state_dict(later)  # Its window is used up, so that source is no longer needed.
    assert len(all_tokens(loader)) == 150


@pytest.mark.parametrize(
    "part",
    [
        lambda data: data[30:3:-2],
        lambda data: data.filter(lambda row: len(row["text"]) > 2),
        lambda data: data.select("text")[5:],
    ],
)
def test_a_state_holds_no_path_and_finds_a_removed_source_in_the_cache(tmp_path, make, part):
    kept, task = make([5] * 30, first=900, end="</s>"), tasks.CausalLM("text", 8)
    rows = [{"text": "11 " * (1 + row % 7), "label": row % 2} for row in range(40)]
    gone = part(textfeed.read(rows).encode(text=kept.features["text"], label=textfeed.Label()))
    kept = kept.select("text")
    kept.save(tmp_path / "copy")
    (batches, state), (_, of_copy) = (
        take(Loader(mix([gone, each]), 2, shuffle=True, task=task), 4)
        for each in (kept, textfeed.open(tmp_path / "copy"))
    )
    assert state == of_copy
    loader = Loader(kept, 3, shuffle=True, task=task)
    loader.continue_from(state)
    assert sorted(each for each in all_tokens([*batches, *loader]) if each >= 900) == list(range(900, 1050))


def test_a_divisor_of_the_batch_size_cuts_the_same_batches(make, small_windows):
    data, options = make([3, 9, 30] * 20, end="</s>"), {"shuffle": True, "task": tasks.CausalLM("text", 8)}
    whole = all_tokens(take(Loader(data, 4, **options), 56)[0])
    seen, state = take(Loader(data, 4, **options), 3)
    for size, steps in [(2, 6), (1, 8), (4, 5), (2, 70)]:
        loader = Loader(data, size, **options)
        loader.continue_from(state)
        batches, state = take(loader, steps)
        assert {len(batch["input_ids"]) for batch in batches} <= set(range(1, size + 1))
        seen += batches
    assert all_tokens(seen) == whole[: len(all_tokens(seen))]


def test_more_ranks_for_less_accumulation_do_not_change_an_update_unasked(make):
    data, options = make([3, 9, 5] * 9), {"shuffle": True, "bucket": True}
    state = take(Loader(data, 1, **options), 2)[1] | {"accumulation": 2}
    with pytest.raises(UsageError, match="do not divide among 2 ranks"):
        resume(loaders_for(data, 2, batch_size=1, **options)[0], state, 1)
    assert resume(loaders_for(data, 2, batch_size=1, allow_changes=True, **options)[0], state, 1) == 1


def test_lanes_count_the_rows_begun_at_every_step(make, monkeypatch):
    monkeypatch.setattr("textfeed.planning.packed.WINDOW_BATCHES", 7)
    lengths = random.Random(0).choices(range(1, 6), k=1500)
    loader = Loader(make(lengths, end="</s>"), 5, task=tasks.BPTT("text", 11))
    first_ids, inputs = set(itertools.accumulate(lengths, initial=FIRST)), []
    for batch in itertools.islice(loader, len(loader) - 1):
        inputs += batch["input_ids"].ravel().tolist()
        assert loader.consumed["data"][:2] == (len(first_ids.intersection(inputs)), len(inputs))


def test_lanes_take_another_length_and_refuse_the_rest(make):
    data = make([9] * 20, end="</s>")
    batches, state = take(Loader(data, 3, task=tasks.BPTT("text", 4)), 3)
    with pytest.raises(UsageError, match="only seq_length can change"):
        Loader(data, 2, task=tasks.BPTT("text", 4)).continue_from(state)
    loader = Loader(data, 3, task=tasks.BPTT("text", 7))
    loader.continue_from(state)
    assert (loader.consumed["data"].tokens, len(loader)) == (36, 11)
    assert sorted(all_tokens([*batches, *loader])) == list(range(10, 190))
    other = Loader(data, 2, task=tasks.BPTT("text", 4))
    other.continue_from(saved(loader))
    assert (other.epoch, sorted(all_tokens(other))) == (1, list(range(10, 190)))


def test_refusals_say_why(make):
    data = make([3] * 20)
    _, state = take(Loader(data, 4, shuffle=True), 2)
    with pytest.raises(UsageError, match="use continue_from"):
        Loader(data, 3, shuffle=True).load_state_dict(state)
    with pytest.raises(UsageError, match="seed changed from 0 to 1"):
        Loader(data, 3, shuffle=True, seed=1).continue_from(state)
    loader = Loader(data, 3, shuffle=True)
    loader.continue_from(state)
    state = saved(loader)
    with pytest.raises(UsageError, match="damaged"):
        loader.load_state_dict(state | {"history": state["history"][:20] + "AAAA" + state["history"][24:]})


def test_the_state_stays_small(make, small_windows):
    sources, state = {name: make([3, 9] * 200, end="</s>") for name in "abc"}, None
    for change in range(20):
        loader = Loader(
            mix(sources, [1, 2, 1 + change]), 2, shuffle=True, task=tasks.CausalLM("text", 8 + change % 5)
        )
        if state:
            loader.continue_from(state)
        loader.skip(9)
        state = saved(loader)
        assert len(json.dumps(state)) < 6000


@pytest.mark.parametrize("options", [{"batch_size": 3}, {"max_tokens": 20, "bucket": True}])
def test_skip_and_batch_at_agree_with_a_loop(make, small_windows, options):
    def new():
        return Loader(make([3, 9, 5] * 9), shuffle=True, **options)

    expected = [batch.rows.tolist() for batch in take(new(), 40)[0]]
    _, state = take(new(), 2)
    for steps in (1, 5, len(new()), 17):
        loader, resumed = new(), new()
        loader.skip(steps)
        resumed.load_state_dict(saved(loader))
        assert next(iter(resumed)).rows.tolist() == expected[steps]
        assert loader.consumed["data"].rows == sum(map(len, expected[:steps]))
        batch = loader.batch_at(state, max(steps, 2))
        assert loader.rows_of(batch)["data"]["id"] == batch.rows.tolist() == expected[max(steps, 2)]
        inside = steps_of([loader := new()])
        next(inside)
        loader.skip(steps)
        assert [batch.rows.tolist() for (batch,) in itertools.islice(inside, 9)] == expected[steps + 1 :][:9]


@pytest.mark.parametrize(("exhausted", "passes"), [("repeat", [2.5, 10]), ("continue", [4, 4])])
def test_inspect_tells_the_passes_of_a_budget(make, exhausted, passes):
    data = mix({"a": make([8] * 50), "b": make([2] * 50)}, [1, 1], unit="tokens", exhausted=exhausted)
    report = textfeed.inspect(data, token_budget=2000)
    assert [each.passes for each in report.mixing.sources.values()] == pytest.approx(passes)
    assert "taken of 2,000" in str(report)
    loader = Loader(data, 1)
    loader.skip(round(50 * sum(passes)))
    assert [each.passes for each in loader.consumed.values()] == pytest.approx(passes, abs=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_workers_of_a_data_loader_follow_a_changed_run(make):
    torch = pytest.importorskip("torch")
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    sources = [make([3, 9] * 9), make([5] * 7, first=900)]

    def changed():
        loader = Loader(mix(sources, [1, 3]), 3, shuffle=True)
        loader.continue_from(take(Loader(sources[0], 4, shuffle=True), 2)[1])
        return loader

    def epochs(loader):
        return [batch["id"] for _ in range(3) for batch in loader]

    expected = epochs(changed())
    assert epochs(torch.utils.data.DataLoader(changed(), None, num_workers=2)) == expected
    first = stateful(changed(), None, num_workers=2)
    running = iter(first)
    assert [next(running)["id"] for _ in range(2)] == expected[:2]
    second = stateful(Loader(mix(sources, [1, 3]), 3, shuffle=True), None, num_workers=2)
    second.load_state_dict(first.state_dict())
    assert epochs(second) == expected[2:]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 3])
def test_the_state_of_a_stateful_data_loader_takes_changes(make, small_windows, workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    data, seen = make([3, 9, 20] * 5, end="</s>"), []
    batches = stateful(
        Loader(data, 2, shuffle=True, task=tasks.CausalLM("text", 8)), None, num_workers=workers
    )
    for batch in batches:
        seen += tokens_of(batch)
        loader = Loader(data, 3, shuffle=True, task=tasks.CausalLM("text", 5))
        loader.continue_from(state := batches.state_dict())
        loader.set_epoch(0)
        assert sorted(seen + all_tokens(loader)) == list(range(10, 170))
    if workers:
        with pytest.raises(UsageError, match="snapshot_every_n_steps"):
            loader.continue_from(state | {"_steps_since_snapshot": 1})
