"""Which of how many processes this is."""

import os
import sys

from textfeed.errors import UsageError, check_count

Ranks = tuple[int, int]


def group_ranks() -> Ranks | None:
    """The rank and world size of the running process group."""
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    return jax_ranks()


def jax_ranks() -> Ranks | None:
    """JAX's process index and count, if it runs in a group.

    Asking JAX would start its backend, which takes the accelerators and makes a later
    `jax.distributed.initialize()` fail. Only its private modules say whether that has happened.
    """
    client = getattr(getattr(sys.modules.get("jax._src.distributed"), "global_state", None), "client", None)
    has_backend = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", bool)
    if client is None and not has_backend():
        return None
    jax = sys.modules["jax"]
    rank, size = jax.process_index(), jax.process_count()
    # A lone JAX process may still be one of a launcher's ranks.
    return None if client is None and size == 1 else (rank, size)


def join_tpu_pod(framework: str) -> None:
    """Start JAX's backend on a TPU host: the hosts of a pod find each other only then."""
    on_tpu = getattr(sys.modules.get("jax._src.cloud_tpu_init"), "running_in_cloud_tpu_vm", False)
    # TensorFlow and others import JAX without using it, and only one framework can have the TPU.
    if on_tpu and (framework == "jax" or not any(each in sys.modules for each in ("tensorflow", "torch"))):
        sys.modules["jax"].process_count()


def launcher_ranks() -> Ranks:
    """What a launcher such as torchrun has announced, before the group starts."""
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not size:
        return 0, 1
    if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise UsageError(
            f"the environment's RANK={rank!r} and WORLD_SIZE={size!r} name no rank; "
            "correct them, or give the Loader rank= and world_size="
        )
    return int(rank), int(size)


def checked_ranks(rank: int | None, world_size: int | None) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if world_size is None or (rank is None and world_size != 1):
        raise UsageError("rank= and world_size= go together; without both, the running process group decides")
    ranks = check_count("rank", rank or 0, least=0), check_count("world_size", world_size, least=1)
    if ranks[0] >= ranks[1]:
        raise UsageError(f"rank={rank} is not among the {world_size} ranks, which count from 0")
    return ranks
