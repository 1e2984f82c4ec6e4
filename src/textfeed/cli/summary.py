"""What a prepared dataset holds, in a few lines."""

from collections.abc import Iterator

from textfeed.cli.terminal import size_in_words
from textfeed.dataset import Dataset
from textfeed.encoding import Label, Number, Text
from textfeed.errors import count_of
from textfeed.storage.format.manifest import by_feature

_SHOWN_CLASSES = 8


def skipped_in(data: Dataset, kept_by: str | None) -> Iterator[tuple[str, str]]:
    """The line that counts bad rows. If their list was not kept, `kept_by` says what would keep it."""
    store = data.rows.store
    if skipped := store.manifest.skipped:
        where = f"listed only with {kept_by}" if kept_by else f"listed in {store.skipped_file}"
        yield "skipped", f"{count_of(skipped.rows, 'bad row')}, {where}"


def summary_of(data: Dataset, *, is_kept: bool = True) -> Iterator[tuple[str, str]]:
    store = data.rows.store
    yield "rows", f"{len(data):,}"
    yield from skipped_in(data, None if is_kept else "the cache or --output")
    for feature, columns in by_feature(data.features):
        where = ", ".join(columns)
        if isinstance(feature, Text):
            yield "tokens", f"{sum(store.manifest.numbers[name].values for name in columns):,} in {where}"
            if feature.has_tokenizer:
                yield "vocabulary", count_of(feature.vocab_size, "token")
    for feature, columns in by_feature(data.features):
        where = ", ".join(columns)
        if isinstance(feature, Label):
            more = ["..."] * (len(feature.names) > _SHOWN_CLASSES)
            shown = ", ".join([*feature.names[:_SHOWN_CLASSES], *more])
            yield "classes", f"{len(feature.names):,} in {where}: {shown}"
        elif isinstance(feature, Number):
            yield "numbers", f"{feature.dtype} in {where}"
    if others := [name for name in data.columns if name not in data.features]:
        yield "not encoded", ", ".join(others)
    yield "size", size_in_words(store.size)
