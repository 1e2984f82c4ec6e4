"""Creating the `Accelerator` that the `runtime` settings ask for."""

import importlib.util
import os
from typing import Any

import accelerate
import torch

from textfeed.errors import UsageError
from textfeed.training.experiments import RuntimeConfig

_PRECISIONS = {"float16": "fp16", "bfloat16": "bf16", "float32": "no"}


def accelerator_for(runtime: RuntimeConfig) -> Any:
    strategy, gpus = runtime.distribution_strategy, runtime.num_gpus
    wants_tpu = strategy == "tpu" or bool(runtime.tpu)
    if wants_tpu:
        _check_tpu(runtime.tpu or "")
    if gpus > torch.cuda.device_count():
        raise UsageError(
            f"runtime.num_gpus is {gpus}, but PyTorch finds {torch.cuda.device_count()} CUDA GPUs"
        )
    if gpus and gpus != (started := int(os.environ.get("LOCAL_WORLD_SIZE", 1))):
        raise UsageError(
            f"runtime.num_gpus is {gpus}, but {started} process(es) run here, each with one GPU. "
            f"Start them with: torchrun --nproc-per-node {gpus} -m textfeed train ..."
        )
    # Without `cpu`, Accelerate forms no process group on a machine that has only CPUs.
    on_cpu = not wants_tpu and not torch.accelerator.is_available()
    precision = _PRECISIONS.get(runtime.mixed_precision_dtype or "")
    accelerator = accelerate.Accelerator(cpu=on_cpu, mixed_precision=precision)
    if accelerator.mixed_precision == "fp16" and accelerator.device.type in ("cpu", "xla"):
        raise UsageError("runtime.mixed_precision_dtype: float16 needs a GPU; choose bfloat16")
    if wants_tpu and accelerator.device.type != "xla":
        raise UsageError("a TPU is asked for, but torch_xla finds none on this machine")
    if strategy in ("one_device", "off", False) and accelerator.num_processes > 1:
        raise UsageError(f"runtime.distribution_strategy is for one process, not {accelerator.num_processes}")
    if accelerator.distributed_type in ("FSDP", "DEEPSPEED", "MEGATRON_LM"):
        raise UsageError("each device holds the whole model here; launch without FSDP, DeepSpeed or Megatron")
    if accelerator.gradient_accumulation_steps != 1:
        raise UsageError(
            "a step is one global batch here; launch without gradient accumulation, "
            "and set trainer.gradient_accumulation_steps"
        )
    if accelerator.device.type == "cuda":
        torch.set_float32_matmul_precision("high")  # TensorFloat-32, which is TensorFlow's default too.
    return accelerator


def _check_tpu(address: str) -> None:
    if "://" in address:
        raise UsageError("PyTorch cannot attach to a TPU by its address; run on the TPU VM, with --tpu=local")
    if importlib.util.find_spec("torch_xla") is None:
        raise UsageError(
            "a TPU is asked for, but there is none: torch_xla is not installed. To use this machine's "
            "devices, leave out --tpu and set runtime.distribution_strategy to mirrored"
        )
