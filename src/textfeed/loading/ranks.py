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
    jax = sys.modules.get("jax")
    if jax and jax.distributed.is_initialized():
        return jax.process_index(), jax.process_count()
    return None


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
