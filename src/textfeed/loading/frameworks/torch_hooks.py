"""Makes a `Loader` known to PyTorch's `DataLoader` and to Accelerate, whenever those are imported.

Neither library tells a dataset what it is doing with it, so a few of their methods are wrapped. For any
other dataset, the wrappers only call the original.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from textfeed.batching.batch import Batch
from textfeed.errors import UsageError
from textfeed.loading.frameworks.import_hooks import when_imported
from textfeed.loading.frameworks.torch_data import DataLoaderPass


def install_torch_hooks(loader_class: type, on_pass: Callable[[Any, DataLoaderPass], None]) -> None:
    """`on_pass` is called with the loader, in the parent, before a `DataLoader`'s workers begin a pass."""

    def begin_pass(iterator: Any, loader: Any, first_iter: bool = False) -> None:
        if loader.num_workers and not first_iter and isinstance(loader.dataset, loader_class):
            on_pass(loader.dataset, DataLoaderPass(iterator, loader))

    def hook_torch(data: Any) -> None:
        data.IterableDataset.register(loader_class)
        data._utils.collate.default_collate_fn_map[Batch] = _refuse_collating
        for method in ("__init__", "_reset"):  # Persistent workers begin their later passes in `_reset`.
            _call_before(data.dataloader._BaseDataLoaderIter, method, begin_pass)

    def hook_accelerate(module: Any) -> None:
        def refuse_dividing(_: object, dataset: Any, *__: object, **___: object) -> None:
            given = dataset.dataset if isinstance(dataset, module.IterableDatasetShard) else dataset
            if isinstance(given, loader_class):
                raise UsageError(
                    "a Loader is already batched and divided among the ranks; Accelerate would divide it "
                    "again. Iterate over the Loader itself, without a DataLoader; in place of "
                    "transformers.Trainer, use textfeed.interop.transformers.Trainer"
                )

        for prepared in (module.DataLoaderShard, module.DataLoaderDispatcher):
            _call_before(prepared, "__init__", refuse_dividing)

    when_imported("torch.utils.data", hook_torch)
    when_imported("accelerate.data_loader", hook_accelerate)


def _call_before(owner: type, name: str, hook: Callable[..., None]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        hook(*arguments, **keywords)
        return method(*arguments, **keywords)

    setattr(owner, name, hooked)


def _refuse_collating(*_: object, **__: object) -> NoReturn:
    raise UsageError("a Loader's items are whole batches: use DataLoader(loader, batch_size=None)")
