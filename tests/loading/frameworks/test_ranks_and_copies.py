import copy
import pickle
import subprocess
import sys

import pytest

from textfeed import Loader, UsageError, mix
from textfeed.tasks import CausalLM


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_has_the_same_place_and_its_own_future(documents, plain, copied):
    loader = Loader(mix([documents[:20], documents[20:]]), 2, shuffle=True, task=CausalLM("text", 8))
    loader.set_epoch(3)
    running = iter(loader)
    next(running), next(running)
    other = copied(loader)
    assert other.state_dict() == loader.state_dict()
    other.load_state_dict(other.state_dict())
    assert plain(other) == plain(running)
    other.set_epoch(9)
    assert loader.epoch == 4


def test_at_epoch_leaves_the_loader_alone(documents, plain):
    loader = Loader(documents, 4, shuffle=True)
    second = plain(loader.at_epoch(1))
    assert [plain(loader) == second for _ in range(3)] == [False, True, False]


def test_a_pickled_batch_keeps_its_attributes(documents, plain):
    batches = list(Loader(documents, 4, rank=1, world_size=2))
    assert plain(pickle.loads(pickle.dumps(batches))) == plain(batches)


def test_a_launcher_announces_the_ranks(documents, monkeypatch):
    loader = Loader(documents, 4)
    with monkeypatch.context() as patch:
        patch.setenv("RANK", "2")
        patch.setenv("WORLD_SIZE", "3")
        assert (loader.rank, loader.world_size) == (2, 3)
        assert Loader(documents, 4, world_size=1).rank == 0
        pickled = pickle.dumps(loader)
    assert pickle.loads(pickled).world_size == 1


@pytest.mark.parametrize("rank", ["2", "-1", "first"])
def test_a_launcher_that_names_no_rank_is_refused(documents, monkeypatch, rank):
    monkeypatch.setenv("RANK", rank)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UsageError, match="name no rank"):
        Loader(documents, 4)


def test_the_length_after_a_resume_on_other_ranks_counts_the_steps_as_they_were_cut(documents):
    before = Loader(documents, max_tokens=48)
    running = iter(before)
    for _ in range(4):
        next(running)
    after = Loader(documents, max_tokens=16, rank=0, world_size=3)
    after.load_state_dict(before.state_dict())
    assert len(after) == 4 + sum(1 for _ in after)


def test_no_framework_is_imported(saved):
    program = (
        "import sys, textfeed; loader = textfeed.Loader(textfeed.open(sys.argv[1]), 4); list(loader);"
        "isinstance(loader, dict); sys.exit(len({'torch', 'jax', 'tensorflow'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", program, saved]).returncode == 0


def test_numpy_batches_have_no_device(documents):
    with pytest.raises(UsageError, match="no device"):
        next(iter(Loader(documents, 4))).to("cpu")


@pytest.mark.parametrize(
    "to", ["numpy", *(pytest.param(to, marks=pytest.mark.slow) for to in ("torch", "jax", "tensorflow"))]
)
@pytest.mark.parametrize("task", [None, CausalLM("text", 8)])
def test_kept_batches_are_never_overwritten(documents, plain, to, task):
    pytest.importorskip(to)
    expected = Loader(documents, 2, shuffle=True, task=task)
    loader = Loader(documents, 2, shuffle=True, task=task, to=to)
    kept = [list(loader)[::3] for _ in range(20)]
    shown = plain(kept[0])[0].keys()  # JAX and TensorFlow do not get the keys for flash attention.
    for batches in kept:
        assert plain(batches) == [{key: each[key] for key in shown} for each in plain(expected)[::3]]
