import itertools

import pytest

from textfeed import Loader

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::UserWarning"),  # Lightning's advice on workers and lengths.
    pytest.mark.filterwarnings("ignore:os.fork"),
    pytest.mark.filterwarnings("ignore:.*LeafSpec"),
]
SIZES = {"rows": {"batch_size": 12}, "budget": {"max_tokens": 130}}
EPOCHS = 4


@pytest.fixture
def runs(monkeypatch, request):
    pytest.importorskip("lightning")
    monkeypatch.syspath_prepend(request.path.parent / "jobs")
    import lightning_runs

    return lightning_runs


def epochs_of(loader, limit=None, epochs=EPOCHS):
    return [
        [epoch, batch["name"]]
        for epoch in range(epochs)
        for batch in itertools.islice(loader.at_epoch(epoch), limit)
    ]


@pytest.mark.parametrize(
    ("size", "workers", "limits", "validates"),
    [
        ("rows", None, {}, False),
        ("rows", None, {"limit_train_batches": 1}, True),
        ("rows", 0, {"limit_train_batches": 3}, False),
        ("budget", None, {}, False),
        ("budget", None, {"max_steps": 13}, False),
        ("budget", None, {}, True),
        ("budget", 0, {}, True),
        ("budget", 2, {}, False),
        ("rows", "stateful", {}, False),
    ],
)
def test_case_44_every_checkpoint_resumes_with_the_same_order(
    runs, documents, tmp_path, size, workers, limits, validates
):
    def loader():
        return Loader(documents, shuffle=True, seed=3, to="torch", **SIZES[size])

    def fit(**options):
        train = loader() if workers is None else runs.wrapped(loader(), workers)
        return runs.fit(train, loader() if validates else None, EPOCHS, **limits, **options)

    assert size == "rows" or len({len(loader().at_epoch(epoch)) for epoch in range(EPOCHS)}) > 1
    whole = fit(save_to=tmp_path)
    expected = epochs_of(loader(), limits.get("limit_train_batches"))[: limits.get("max_steps")]
    assert whole.steps == expected
    assert whole.validated == [batch["name"] for batch in loader()] * EPOCHS * validates
    for path, done in whole.checkpoints[3 :: 5 if workers else 1]:
        assert fit(resume=path).steps == expected[done:], path.name


@pytest.mark.parametrize(("size", "workers"), [("rows", 0), ("budget", None)])
def test_case_44_a_resumed_run_resumes_again(runs, documents, tmp_path, size, workers):
    def loader():
        return Loader(documents, shuffle=True, seed=3, to="torch", **SIZES[size])

    def fit(steps, **options):
        train = loader() if workers is None else runs.wrapped(loader(), workers)
        return runs.fit(train, loader(), EPOCHS, max_steps=steps, **options)

    expected = epochs_of(loader())
    for stop in (2, len(loader())):
        stopped = fit(stop, save_to=tmp_path)
        stopped.trainer.save_checkpoint(tmp_path / "after")
        last_step = [path for path, _ in stopped.checkpoints if path.name.startswith("step")][-1]
        for path in (last_step, tmp_path / "after"):
            resumed = fit(len(expected), resume=path, save_to=tmp_path / "again")
            assert resumed.steps == expected[stop:]
            for later, done in resumed.checkpoints[:8:2]:
                assert fit(len(expected), resume=later).steps == expected[stop + done :], later.name


def test_case_44_a_shorter_loader_that_is_cycled_resumes(runs, documents, tmp_path):
    def fit(**options):
        loaders = [Loader(documents, size, shuffle=True, to="torch") for size in (8, 24)]
        return runs.fit(loaders, None, 2, **options)

    whole = fit(save_to=tmp_path)
    for path, done in whole.checkpoints[:7]:
        assert fit(resume=path).steps == whole.steps[done:], path.name


def test_a_checkpoint_between_epochs_keeps_the_version_and_allows_other_settings(runs, documents, tmp_path):
    def loader(size=12):
        return Loader(documents, size, shuffle=True, to="torch")

    first, same, other = loader(), loader(), loader(20)
    first.load_state_dict(first.state_dict() | {"version": 1})
    path, _ = runs.fit(first, None, 1, save_to=tmp_path).checkpoints[-1]
    for resumed in (same, other):
        expected = epochs_of(resumed, epochs=2)[len(resumed) :]
        assert runs.fit(resumed, None, 2, resume=path).steps == expected
    assert [each.state_dict()["version"] for each in (same, other)] == [1, 2]


def test_a_loader_that_the_user_restored_goes_on_from_there(runs, documents):
    loader = Loader(documents, 12, shuffle=True, to="torch")
    loader.load_state_dict(loader.at_epoch(2).state_dict())
    names = [names for _, names in runs.fit(loader, None, 2).steps]
    assert names == [names for epoch, names in epochs_of(loader) if epoch >= 2]


def test_case_44_two_processes_lose_no_row_and_resume(runs, job, documents):
    job.run("lightning_runs.py", 2)
    for rank in range(2):
        whole, resumed = job.read(f"lightning-{rank}.jsonl")
        loader = Loader(documents, max_tokens=60, shuffle=True, rank=rank, world_size=2)
        assert whole == epochs_of(loader, epochs=6)
        assert resumed == [step for step in whole if step[0] >= 2]
