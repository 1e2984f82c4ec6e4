import copy
import itertools
import pickle
import subprocess
import sys
import weakref

import pytest

from textfeed import Batch, Loader, UsageError, mix
from textfeed.planning.padded import WINDOW_ROWS
from textfeed.tasks import CausalLM, MaskedLM

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:'set_vital' is deprecated"),
    # JAX may have been imported by another test; the workers do not use it.
    pytest.mark.filterwarnings("ignore:os.fork"),
]
SHAPES = {
    "rows": {"batch_size": 6},
    "budget": {"max_tokens": 40, "bucket": True, "rank": 1, "world_size": 2},
    "packed": {"batch_size": 4, "task": CausalLM("text", 16, packing="best_fit")},
}


@pytest.fixture
def torch(monkeypatch):
    """Ends the workers that a test leaves. The garbage collector would wait five seconds for each."""
    torch, iterators = pytest.importorskip("torch"), weakref.WeakSet()
    kind = torch.utils.data.dataloader._BaseDataLoaderIter
    begin = kind.__init__
    monkeypatch.setattr(kind, "__init__", lambda self, loader: iterators.add(self) or begin(self, loader))
    yield torch
    for iterator in list(iterators):
        if hasattr(iterator, "_workers"):
            iterator._shutdown_workers()


@pytest.fixture
def wrapped(torch):
    def wrap(loader, workers, **options):
        return torch.utils.data.DataLoader(loader, batch_size=None, num_workers=workers, **options)

    return wrap


@pytest.fixture
def stateful(torch):
    module = pytest.importorskip("torchdata.stateful_dataloader")

    def wrap(loader, workers, **options):
        return module.StatefulDataLoader(loader, batch_size=None, num_workers=workers, **options)

    return wrap


def test_case_22_each_row_once_on_two_ranks_with_three_workers(documents, wrapped):
    loaders = [Loader(documents[:12], 1, shuffle=True, rank=rank, world_size=2) for rank in range(2)]
    names = [name for loader in loaders for batch in wrapped(loader, 3) for name in batch["name"]]
    assert sorted(names) == sorted(f"row {row}" for row in range(12))


@pytest.mark.parametrize(
    ("workers", "start", "persistent", "shape"),
    [
        *((0, None, False, shape) for shape in SHAPES),
        *itertools.product([1, 3], ["fork"], [False, True], SHAPES),
        (9, "fork", True, "rows"),
        (2, "spawn", True, "packed"),
        (1, "spawn", False, "budget"),
        (1, "forkserver", True, "rows"),
    ],
)
def test_workers_give_the_loaders_own_batches(documents, plain, wrapped, workers, start, persistent, shape):
    if start and start not in pytest.importorskip("multiprocessing").get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    bare, loader = (Loader(documents, shuffle=True, to="torch", **SHAPES[shape]) for _ in range(2))
    outer = wrapped(loader, workers, multiprocessing_context=start, persistent_workers=persistent)
    assert isinstance(next(iter(outer)), Batch)
    assert len(outer) == len(bare)
    assert plain(outer) == plain(bare)
    for epoch in (5, 2):
        loader.set_epoch(epoch)
        assert plain(outer) == plain(bare.at_epoch(epoch))

    running = iter(bare)
    next(running), next(running)
    loader.load_state_dict(bare.state_dict())
    assert plain(outer) == plain(running)
    loader.load_state_dict(bare.state_dict())
    assert plain(outer) == plain(bare)


def run(outer, loader, epochs):
    for epoch in epochs:
        loader.set_epoch(epoch)
        for batch in outer:
            yield epoch, batch


@pytest.mark.parametrize(
    ("workers", "persistent", "shape"),
    [*((0, False, shape) for shape in SHAPES), (2, False, "budget"), (3, True, "packed"), (3, False, "rows")],
)
def test_stateful_dataloader_resumes_at_every_step(documents, plain, stateful, workers, persistent, shape):
    def begin(state):
        loader = Loader(documents, shuffle=True, to="torch", **SHAPES[shape])
        outer = stateful(loader, workers, persistent_workers=persistent)
        outer.load_state_dict(copy.deepcopy(state))
        return outer, loader

    bare = Loader(documents, shuffle=True, **SHAPES[shape])
    expected = [*plain(bare), *plain(bare)]
    # Each state is saved by a loader that was itself restored one step before.
    epoch, state = 0, {}
    for done in range(len(expected) + 1):
        outer, loader = begin(state)
        steps = run(outer, loader, range(epoch, 2))
        rest = []
        for epoch_now, batch in steps:
            if not rest:
                epoch, state = epoch_now, copy.deepcopy(outer.state_dict())
            rest.append(batch)
        assert plain(rest) == expected[done:]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_stateful_dataloader_resumes_between_epochs(documents, plain, stateful, workers, persistent):
    first, second = (Loader(documents, 6, shuffle=True) for _ in range(2))
    before, after = (stateful(loader, workers, persistent_workers=persistent) for loader in (first, second))
    list(before)
    after.load_state_dict(before.state_dict())
    second.set_epoch(1)
    assert plain(after) == plain(first.at_epoch(1))


def test_a_workers_state_under_a_token_budget_needs_its_ranks(documents, stateful):
    before = stateful(Loader(documents, max_tokens=64), 2)
    next(iter(before))
    after = stateful(Loader(documents, max_tokens=32, rank=0, world_size=2), 2)
    after.load_state_dict(before.state_dict())
    with pytest.raises(UsageError, match="cannot go on with 2"):
        iter(after)


def test_spawned_workers_keep_the_parents_rank(documents, plain, wrapped, monkeypatch):
    # As where a scheduler numbers the nodes, and the program numbers their processes.
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "1")
    monkeypatch.setattr("textfeed.loading.loader.group_ranks", lambda: (1, 2))
    outer = wrapped(Loader(documents, 4), 1, multiprocessing_context="spawn")
    assert plain(outer) == plain(Loader(documents, 4, rank=1, world_size=2))


@pytest.mark.parametrize("workers", [0, 2])
def test_batching_again_is_refused(documents, torch, workers):
    with pytest.raises(UsageError, match="batch_size=None"):
        next(iter(torch.utils.data.DataLoader(Loader(documents, 4), num_workers=workers)))


def test_the_parent_has_no_state_while_workers_iterate(documents, wrapped):
    loader = Loader(documents, 4)
    outer = wrapped(loader, 2)
    assert loader.state_dict()["step"] == 0
    next(iter(outer))
    with pytest.raises(UsageError, match="StatefulDataLoader"):
        loader.state_dict()
    next(running := iter(wrapped(loader, 0)))
    assert loader.state_dict()["step"] == 1
    del running
    list(outer)
    assert (loader.state_dict()["epoch"], loader.state_dict()["step"]) == (1, 0)


@pytest.mark.parametrize("taken", [2, None])
def test_case_41_a_look_after_the_workers_epoch_leaves_the_state(documents, plain, wrapped, taken):
    loader, other = (Loader(documents, 6, shuffle=True, to="torch") for _ in range(2))
    list(itertools.islice(wrapped(loader, 2), taken))
    next(iter(loader))
    other.load_state_dict(loader.state_dict())
    assert plain(other) == plain(loader) == plain(loader.at_epoch(1))


def ordinary_loops(outer):
    """A look, whole epochs, a break, and a new iterator for each step."""
    yield next(iter(outer))
    yield from outer
    yield from itertools.islice(outer, 2)
    for _ in range(2):
        yield from outer
    for _ in range(6):
        yield next(iter(outer))
    yield from outer
    yield from outer


@pytest.mark.parametrize(
    ("start", "persistent", "kind"),
    [
        ("fork", False, "budget"),
        ("fork", True, "masked"),
        ("fork", False, "mixed"),
        ("fork", True, "stateful"),
        ("fork", False, "stateful"),
        ("spawn", True, "packed"),
    ],
)
def test_case_43_workers_need_no_set_epoch(documents, plain, wrapped, stateful, start, persistent, kind):
    def loader():
        if kind == "mixed":
            return Loader(mix([documents], length=13), 3)
        if kind == "masked":
            return Loader(documents, 8, task=MaskedLM("text", 16, mask_token="[UNK]"))
        return Loader(documents, shuffle=True, to="torch", **SHAPES.get(kind, SHAPES["rows"]))

    wrap = stateful if kind == "stateful" else wrapped
    outer = wrap(loader(), 2, multiprocessing_context=start, persistent_workers=persistent)
    assert plain(ordinary_loops(outer)) == plain(ordinary_loops(loader()))


def test_case_43_a_break_out_of_persistent_workers_ends_the_epoch(documents, wrapped):
    loader = Loader(documents, max_tokens=80, shuffle=True, to="torch")
    outer = wrapped(loader, 2, persistent_workers=True)
    for epoch in range(3):
        for _ in itertools.islice(outer, 2):
            assert loader.epoch == epoch
        assert (loader.epoch, len(outer)) == (epoch + 1, len(loader.at_epoch(epoch + 1)))


def test_case_43_spawned_workers_that_do_not_persist(documents, plain, wrapped):
    loader, bare = (Loader(documents, 6, shuffle=True, to="torch") for _ in range(2))
    outer = wrapped(loader, 1, multiprocessing_context="spawn")
    assert plain([*outer, *outer]) == plain([*bare, *bare])


def test_case_43_a_look_in_mid_epoch_leaves_the_workers_alone(documents, plain, wrapped):
    loader, bare = (Loader(documents, max_tokens=80, shuffle=True, to="torch") for _ in range(2))
    outer = wrapped(loader, 2)
    for epoch in range(2):
        assert (loader.epoch, len(outer)) == (epoch, len(bare))
        seen = []
        for batch in outer:
            next(iter(outer if len(seen) < 4 else loader))
            assert loader.epoch == epoch
            seen.append(batch)
        assert plain(seen) == plain(bare)


@pytest.mark.parametrize("persistent", [False, True])
def test_case_43_inside_a_dataset_of_the_users(documents, torch, plain, wrapped, persistent):
    class Twice(torch.utils.data.IterableDataset):
        loader = Loader(documents, 7, shuffle=True, to="torch")

        def __iter__(self):
            yield from self.loader
            yield from self.loader

    outer, bare = wrapped(Twice(), 2, persistent_workers=persistent), Twice.loader.at_epoch(0)
    for _ in range(3):
        assert plain(outer) == plain([*bare, *bare])
    assert Twice.loader.epoch == 6


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("done", [3, None])
def test_case_43_a_stateful_dataloader_needs_no_epoch(documents, plain, stateful, workers, persistent, done):
    before, after = (
        stateful(Loader(documents, 6, shuffle=True, to="torch"), workers, persistent_workers=persistent)
        for _ in range(2)
    )
    bare = Loader(documents, 6, shuffle=True)
    expected = plain(batch for _ in range(4) for batch in bare)
    seen = [*before, *itertools.islice(before, done)]
    after.load_state_dict(before.state_dict())
    seen += [batch for _ in range(3 if done else 2) for batch in after]
    assert plain(seen) == expected


def test_a_loader_can_be_copied_after_workers_have_run_it(documents, plain, wrapped):
    loader = Loader(documents, 6, shuffle=True)
    list(wrapped(loader, 1))
    for other in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert plain(wrapped(other, 2)) == plain(loader.at_epoch(1))
    assert loader.epoch == 1


def test_torch_may_be_imported_after_the_loader_is_made(saved, torch):
    program = """
import sys, textfeed
loader = textfeed.Loader(textfeed.open(sys.argv[1]), 4, shuffle=True)
from torch.utils.data import DataLoader
outer = DataLoader(loader, batch_size=None, num_workers=2, persistent_workers=True)
for epoch in range(2):
    assert [batch["name"] for batch in outer] == [batch["name"] for batch in loader.at_epoch(epoch)]
"""
    assert subprocess.run([sys.executable, "-c", program, saved]).returncode == 0


def test_a_moved_batch_keeps_its_attributes_and_options(documents, torch):
    batch = next(iter(Loader(documents, 2, task=CausalLM("text", 8), to="torch")))
    moved = batch.to("meta")
    assert moved["input_ids"].is_meta and not batch["input_ids"].is_meta
    assert moved["use_cache"] is False and moved.loss_tokens == batch.loss_tokens


def test_uploads_to_cuda_do_not_wait(documents, torch, plain):
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    batches = list(Loader(documents, 2, task=CausalLM("text", 8), to="torch"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        moved = [batch.to("cuda") for batch in batches]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(batch["input_ids"].is_cuda for batch in moved)
    assert plain(batch.to("cpu") for batch in moved) == plain(batches)


@pytest.mark.parametrize("size", [{"batch_size": 500}, {"max_tokens": 9000}], ids=str)
def test_workers_keep_their_turns_from_window_to_window(documents, stateful, size):
    def rows(batches):
        return [batch.rows.tolist() for batch in batches]

    data = mix([documents], length=3 * WINDOW_ROWS)
    before, after = (stateful(Loader(data, shuffle=True, **size), 3) for _ in range(2))
    expected = rows(Loader(data, shuffle=True, **size))
    done = rows(itertools.islice(before, len(expected) * 2 // 3 + 1))
    after.load_state_dict(before.state_dict())
    assert done + rows(after) == expected


def noisy(batch, rng):
    return batch | {"noise": rng.random(1)}


def test_workers_run_a_transform_with_the_loaders_own_random_numbers(documents, plain, wrapped):
    own, in_workers = (Loader(documents, 6, shuffle=True, transform=noisy, to="torch") for _ in range(2))
    batches = wrapped(in_workers, 3)
    assert plain(batches) + plain(batches) == plain(own) + plain(own)
