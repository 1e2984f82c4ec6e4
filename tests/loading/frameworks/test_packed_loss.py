import itertools

import pytest

from textfeed import Loader
from textfeed.tasks import CausalLM

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)  # The models are too small for threads.
    return torch


@pytest.fixture(params=itertools.product(["gpt2", "llama"], ["eager", "sdpa"], [True, False]), ids=str)
def model(request, torch):
    transformers = pytest.importorskip("transformers")
    kind, attention, is_training = request.param
    own = {
        "gpt2": {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0},
        "llama": {"intermediate_size": 32},
    }[kind]
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=32, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
        initializer_range=0.5, bos_token_id=0, eos_token_id=0, **own,
    )  # fmt: skip
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return model.train(is_training).requires_grad_(False)


def total_loss(model, batches):
    return sum(model(**batch).loss.item() * batch.loss_tokens for batch in batches)


@pytest.mark.parametrize("size", [1, 4])
def test_the_packed_loss_is_the_unpacked_loss(documents, torch, model, size):
    rows = [torch.tensor([[*map(int, documents[row]["text"]), 0]]) for row in range(len(documents))]
    alone = sum(model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in rows)
    packed = list(Loader(documents, size, task=CausalLM("text", 32, packing="best_fit"), to="torch"))
    assert total_loss(model, packed) == pytest.approx(alone, rel=1e-5)
    for side in ("left", "right"):
        padded = Loader(documents, size, task=CausalLM("text", 32, packing=None), pad_side=side, to="torch")
        assert total_loss(model, padded) == pytest.approx(alone, rel=1e-5)
    # The comparison can see a leak.
    leaking = [
        batch.with_values(batch | {"attention_mask": torch.ones_like(batch["labels"])}) for batch in packed
    ]
    assert total_loss(model, leaking) != pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize("size", [1, 4])
def test_concatenated_documents_do_not_see_each_other(documents, torch, model, size):
    for batch in Loader(documents, size, task=CausalLM("text", 32), to="torch"):
        ids, logits = batch["input_ids"].flatten(), model(**batch).logits.flatten(0, 1)
        assert len(batch.boundaries) > size + 1
        for start, stop in itertools.pairwise(batch.boundaries):
            alone = model(ids[None, start:stop]).logits[0]
            torch.testing.assert_close(logits[start:stop], alone, atol=1e-4, rtol=1e-4)
