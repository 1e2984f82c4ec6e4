"""A loader inside a PyTorch `DataLoader`. Nothing here imports torch."""

from __future__ import annotations

import itertools
import os
import pickle
import sys
import traceback
import warnings
from collections.abc import Iterator
from typing import Any, Generic, NoReturn, TypeVar

from textfeed.batching.batch import Batch
from textfeed.errors import UsageError

_Message = TypeVar("_Message")
_BEGUN, _FINISHED = range(2)


def _torch_data() -> Any:
    return sys.modules.get("torch.utils.data")


def register_with_torch(loader_class: type) -> None:
    if data := _torch_data():
        data.IterableDataset.register(loader_class)
        data._utils.collate.default_collate_fn_map[Batch] = _refuse_collating


def _refuse_collating(*_: object, **__: object) -> NoReturn:
    raise UsageError("a Loader's items are whole batches: use DataLoader(loader, batch_size=None)")


def refuse_accelerate() -> None:
    """Accelerate would shard a rank's share again. It asks a dataset for nothing but its class."""
    for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), 4):
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            raise UsageError(
                "a Loader is already batched and divided among the ranks; Accelerate would divide it again. "
                "Iterate over the Loader itself, without a DataLoader; in place of transformers.Trainer, "
                "use textfeed.interop.transformers.Trainer"
            )


class WorkerLink(Generic[_Message]):
    """Tells a loader's copies in worker processes where to start, and hears whether they have.

    Persistent workers are copied only once, so messages are numbered and go through shared memory.
    """

    _message: _Message

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._home = os.getpid()
        self._text: Any = None
        self._marks: Any = [0, 0]  # The numbers of the last messages that workers began and finished.
        self._number = 0
        self._is_unread = False

    @property
    def _is_home(self) -> bool:
        return self._home == os.getpid()

    @property
    def worker(self) -> tuple[int, int] | None:
        """In a copy: which of how many workers has it."""
        if self._is_home or not (data := _torch_data()):
            return None
        info = data.get_worker_info()
        return info and (info.id, info.num_workers)

    # In the parent

    def open(self) -> None:
        if not _torch_data() or (self._text is not None and self._is_home):
            return
        import multiprocessing

        if not multiprocessing.current_process().daemon:  # Workers are daemons, and can have no workers.
            self._home = os.getpid()
            self._text = multiprocessing.RawArray("c", self._capacity)
            self._marks = multiprocessing.RawArray("q", 2)
            self._write()

    def tell(self, message: _Message) -> None:
        self._message, self._is_unread = message, True
        if not self.worker:
            self._number += 1
            self.open()
            self._write()

    def _write(self) -> None:
        if self._text is not None and self._is_home:
            self._text.raw = pickle.dumps((self._number, self._message))

    @property
    def is_with_workers(self) -> bool:
        """Whether workers are ahead of this loader."""
        return self._is_home and self._marks[_BEGUN] == self._number

    # In a worker

    def hear(self) -> _Message:
        """What this copy came with or was told itself, or else the parent's latest."""
        if not self._is_unread and self._text is not None:
            self._number, self._message = pickle.loads(self._text.raw)
        self._is_unread = False
        return self._message

    def reported(self, batches: Iterator[Batch], may_repeat: bool) -> Iterator[Batch]:
        """The first worker's batches. It speaks for all."""
        if self._marks[_FINISHED] == self._number and not may_repeat:
            warnings.warn(
                "the DataLoader's workers are repeating the same batches: "
                "call loader.set_epoch(epoch) before each epoch",
                stacklevel=1,
            )
        self._marks[_BEGUN], batch = self._number, None
        for batch in batches:
            yield batch
        if batch is not None:
            self._marks[_FINISHED] = self._number

    def for_copy(self) -> WorkerLink[_Message]:
        """A process that is being spawned shares this link. Any other copy of the loader is on its own."""
        from multiprocessing.context import get_spawning_popen

        if get_spawning_popen():
            return self
        link: WorkerLink[_Message] = WorkerLink(self._capacity)
        link._message, link._number = self._message, self._number
        if self.worker:  # It still makes only this worker's steps.
            link._home = self._home
        return link
