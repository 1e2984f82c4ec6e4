"""Finds out whether a torch model keeps packed documents apart, by trying it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from textfeed.batching.frameworks import BORDER_KEYS
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError, show
from textfeed.loading import Loader

_DOCUMENT_TOKENS = 16
_ADVICE = "Give the task packing=None, which puts each document in a line of its own"


def check_packing(model: Any, batches: Loader | Mapping[str, Any]) -> None:
    """Check that a model keeps packed documents from attending to each other.

    The model runs forward and backward on a few made-up tokens. Its mode and gradients, the RNG state and the
    loader's position do not change.

    Args:
        model: A torch module that is called as `model(**batch)`. It must be on its device, and not yet
            wrapped in `DistributedDataParallel` or the like.
        batches: A `Loader`, or one of its batches. If they are not packed, there is nothing to check.

    Raises:
        UsageError: If one document can see another, or the model refuses a packed batch. The message says
            which option of the task to change.

    Example:
        ```python
        import transformers

        from textfeed.interop.transformers import check_packing

        data = textfeed.read("examples/data/train.jsonl").encode(text=textfeed.Text(end="</s>"))
        loader = textfeed.Loader(data, 2, task=textfeed.tasks.CausalLM("text", 32), to="torch")
        config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16)
        check_packing(transformers.GPT2LMHeadModel(config), loader)
        ```
    """
    if not isinstance(model, torch.nn.Module) or not isinstance(batches, Loader | Mapping):
        given = f"{show(model)} and {show(batches)}"
        raise UsageError(f"check_packing takes a torch model and a Loader or a batch, not {given}")
    batch = next(iter(batches.at_epoch(0)), {}) if isinstance(batches, Loader) else batches
    if is_packed(batch) and (refusal := probe_packing(model, batch)):
        raise UsageError(
            f"{refusal}. It keeps documents apart by their positions: give the task borders=False"
        )


def probe_packing(model: Any, batch: Mapping[str, Any]) -> str | None:
    """Raise if the model cannot keep packed documents apart.

    Return None if it takes the batch as it is. If it works only without `BORDER_KEYS`, return its complaint.
    """
    device, name = next(model.parameters()).device, type(model).__name__
    with _preserving_state(model, device):
        try:
            leaks = _leaks(model, batch, device)
        except Exception as error:
            refusal = f"{name} refuses a packed batch: {str(error).rstrip('.')}"
            try:
                if not _leaks(model, {key: batch[key] for key in batch.keys() - BORDER_KEYS}, device):
                    return refusal
            except Exception:  # If it fails on an unpacked batch too, let that error through.
                inputs = _probe_batch(batch, device, 0)
                model(**{key: inputs[key] for key in inputs.keys() & {"input_ids", "labels", "use_cache"}})
            lines = ", or see whether it takes one line at a time" if len(batch["input_ids"]) > 1 else ""
            raise UsageError(f"{refusal}. {_ADVICE}{lines}") from error
    if leaks:
        raise UsageError(f"{name} lets packed documents see each other. {_ADVICE}")
    return None


def _leaks(model: Any, batch: Mapping[str, Any], device: Any) -> bool:
    inputs, changed = (_probe_batch(batch, device, first_id) for first_id in (0, 1))
    differs = not torch.equal(_second_outputs(model, inputs), _second_outputs(model, changed))
    # Prefer the gradient: rounding can hide a leak in 16 bits, and can fake one in a mixture of experts.
    with contextlib.suppress(RuntimeError):  # Some models cannot give it.
        return _has_gradient(model, inputs)
    return differs


def is_packed(batch: Mapping[str, Any]) -> bool:
    return "use_cache" in batch


def _probe_batch(batch: Mapping[str, Any], device: Any, first_id: int) -> dict[str, Any]:
    """A batch with the same keys and two short documents in each line. `first_id` changes only the first."""
    # Flash attention and the kernels of hybrid models take a different path for a single line.
    lines, width = batch["input_ids"].shape
    lines, length = min(lines, 2), min(width // 2, _DOCUMENT_TOKENS)
    offsets = torch.arange(2 * lines * length, device=device).reshape(lines, -1)
    is_second = offsets // length % 2 == 1
    ids = torch.where(is_second, offsets, offsets + first_id) % max(int(batch["input_ids"].max()) + 1, 2)
    borders = torch.arange(2 * lines + 1, dtype=torch.int32, device=device) * length
    inputs = {
        "input_ids": ids,
        "labels": torch.where(is_second & (offsets % length > 0), ids, IGNORE),
        "position_ids": offsets % length,
        "attention_mask": torch.ones_like(ids),
        "use_cache": batch["use_cache"],
        "seq_idx": (offsets // length).int(),
        **dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), borders),
        **dict.fromkeys(("max_length_q", "max_length_k"), length),
    }
    return {key: value for key, value in inputs.items() if key in batch}


@contextlib.contextmanager
def _preserving_state(model: Any, device: Any) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    devices = [] if device.type == "cpu" else [device]
    try:
        with (
            torch.random.fork_rng(devices, device_type=device.type),
            torch.inference_mode(False),
            torch.no_grad(),
        ):
            model.eval()
            yield
    finally:
        for module, is_training in modes.items():
            module.training = is_training
        torch.clear_autocast_cache()  # Else training would reuse weights cast under no_grad.


def _second_outputs(model: Any, inputs: dict[str, Any]) -> Any:
    """The logits of each line's second document, or their loss if the model returns no logits."""
    outputs = model(**inputs)
    if isinstance(outputs, Mapping):
        outputs = [outputs.get("logits"), outputs.get("loss")]
    found = [each for each in ([outputs] if torch.is_tensor(outputs) else outputs) if torch.is_tensor(each)]
    return next((each.chunk(2, dim=1)[1] for each in found if each.ndim == 3), found[0])


def _has_gradient(model: Any, inputs: dict[str, Any]) -> bool:
    """Whether the second documents' outputs have a gradient with respect to the first ones' embeddings."""
    embedded = []

    def watch(_: Any, args: tuple[Any, ...], output: Any) -> Any:
        if not any(torch.is_tensor(each) and torch.equal(each, inputs["input_ids"]) for each in args):
            return output
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()

    with contextlib.ExitStack() as stack, torch.enable_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.Embedding):
                stack.enter_context(module.register_forward_hook(watch))
        size = _second_outputs(model, inputs).float().square().mean()
        if not embedded:
            raise RuntimeError("no embedding takes the ids")
        gradients = torch.autograd.grad(size, embedded, materialize_grads=True)
    return any(each.chunk(2, dim=1)[0].nan_to_num().any() for each in gradients)
