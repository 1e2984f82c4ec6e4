"""`Batches`: the iterable behind a loader's `load`. It splits each step among this pipeline's replicas."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from textfeed.batching.frameworks import converted
from textfeed.errors import DataError, UsageError
from textfeed.loading import Loader
from textfeed.tfnlp.config_definitions import DataConfig

_Result = TypeVar("_Result")


def too_few(params: DataConfig) -> DataError:
    advice = "" if params.is_training else ", or set drop_remainder to false"
    return DataError(
        f"the data does not fill one batch of {params.global_batch_size:,}; make it smaller{advice}"
    )


class Batches:
    """Endless when training, where each `for` begins a new epoch. Otherwise every `for` is the same.

    It runs the first of `loaders`, until it is given a state that only another accepts.
    """

    def __init__(
        self,
        loaders: Sequence[Loader],
        params: DataConfig,
        replicas: int,
        arrange: Callable[[Any], Any],
        to: str,
        steps_done: Callable[[], int] | None,
    ) -> None:
        self._loaders, self._loader, self._steps_done = loaders, loaders[0], steps_done
        self._params, self._replicas, self._arrange = params, replicas, arrange
        self._to = "numpy" if to == "tensorflow" else to  # `tf.data` makes the tensors itself.
        self._is_within_step = False

    def __iter__(self) -> Iterator[Any]:
        if not self._params.is_training:
            self._loader.set_epoch(0)
        elif self._steps_done:
            self._loader = self._loader.at_epoch(0)
            self._loader.skip(self._steps_done())
        while True:
            batch = None
            for batch in self._loader:
                yield from self._for_replicas(batch)
            if not self._params.is_training:
                return
            if batch is None:  # Random lengths and pairs can leave a later epoch without a full batch.
                raise too_few(self._params)

    def _for_replicas(self, batch: Mapping[str, Any]) -> Iterator[Any]:
        rows = len(next(iter(batch.values())))
        for replica in range(self._replicas):
            part = slice(-(-rows * replica // self._replicas), -(-rows * (replica + 1) // self._replicas))
            values = converted({key: [value[part]] for key, value in batch.items()}, self._to)
            self._is_within_step = replica + 1 < self._replicas
            yield self._arrange({key: value for key, (value,) in values.items()})

    def state_dict(self) -> dict[str, Any]:
        """The position after the last step that was taken. It is JSON-safe, and the same on all ranks."""
        if self._is_within_step:
            raise UsageError(
                f"a step is {self._replicas} batches here, one for each replica; take them all first"
            )
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from a result of `state_dict`, on any number of ranks."""
        self._restore(Loader.load_state_dict, state)

    def continue_from(self, state: Mapping[str, Any]) -> list[str]:
        """Go on from a state with other settings, as `Loader.continue_from` does. Returns what changed."""
        return self._restore(Loader.continue_from, state)

    def _restore(self, method: Callable[[Loader, Any], _Result], state: Mapping[str, Any]) -> _Result:
        refusals = []
        for loader in self._loaders:
            try:
                result = method(loader, state)
            except UsageError as refusal:
                refusals.append(refusal)
            else:
                self._loader, self._is_within_step = loader, False
                return result
        raise refusals[0]
