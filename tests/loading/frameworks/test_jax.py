import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import textfeed
from textfeed import Batch, Loader, UsageError
from textfeed.tasks import CausalLM

pytestmark = pytest.mark.slow


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def test_integers_have_the_width_that_jax_uses(documents, jax):
    batch = next(iter(Loader(documents, 4, to="jax")))
    assert isinstance(batch["text"], jax.Array)
    assert batch["text"].dtype == batch["label"].dtype == np.int32
    assert batch["name"][0] == "row 0"


def test_a_number_is_never_wrapped_around(jax):
    numbers = textfeed.read([{"id": 2**40}]).encode(id=textfeed.Number("int64"))
    with pytest.raises(UsageError, match=r"'id'.*jax_enable_x64"):
        list(Loader(numbers, 1, to="jax"))
    with jax.enable_x64() if hasattr(jax, "enable_x64") else jax.experimental.enable_x64():
        assert next(iter(Loader(numbers, 1, to="jax")))["id"].tolist() == [2**40]


@pytest.mark.parametrize("to", ["jax", "numpy"])
def test_batches_of_one_shape_are_compiled_for_once(documents, jax, to):
    options = []

    @jax.jit
    def doubled(batch):
        options.append(batch["use_cache"])
        return jax.tree.map(lambda array: 2 * array, batch)

    for batch in Loader(documents, 2, task=CausalLM("text", 8), drop_last=True, to=to):
        result = doubled(batch)
        assert isinstance(result, Batch) and result["use_cache"] is False
        np.testing.assert_array_equal(result["labels"], 2 * batch["labels"])
    assert options == [False]


def test_a_batch_moves_to_a_sharding(documents, jax):
    sharding = jax.NamedSharding(jax.make_mesh((1,), ("data",)), jax.sharding.PartitionSpec("data"))
    batch = next(iter(Loader(documents, 2, task=CausalLM("text", 8), to="jax")))
    for moved in (batch.to(sharding), jax.device_put(batch, sharding)):
        assert moved["labels"].sharding == sharding and moved["use_cache"] is False
    assert batch.to(sharding).loss_tokens == batch.loss_tokens


def test_the_ranks_are_those_of_jax_distributed(job, jax):
    script, address = Path(__file__).parent / "jobs" / "jax_ranks.py", f"127.0.0.1:{job.free_port()}"
    ranks = [
        subprocess.Popen([sys.executable, script, job.data, address, rank], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    rows = [json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks]
    assert sorted(rows[0] + rows[1]) == [-1, *range(41)]
    assert rows[1][:4] == [4, 5, 6, 7]


def test_a_pod_is_found_without_jax_distributed_and_no_backend_starts_elsewhere(job, jax):
    script = Path(__file__).parent / "jobs" / "jax_pod.py"
    seen = json.loads(subprocess.check_output([sys.executable, script, job.data]).splitlines()[-1])
    assert seen == {"elsewhere": [11, 11, False], "before use": False, "in use": [6, 1, [4, 5, 6, 7]]}


def test_a_lone_jax_process_keeps_its_launchers_rank(documents, jax, monkeypatch):
    jax.devices()
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    loader = Loader(documents, 4, to="jax")
    assert (loader.rank, loader.world_size) == (1, 3)
