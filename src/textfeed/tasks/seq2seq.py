"""A source text and a target text, for encoder-decoder models."""

from __future__ import annotations

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share
from textfeed.batching.task import Values, VectorizedTask
from textfeed.encoding import Text
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.tasks.causal_lm import refuse_endless


class Seq2Seq(VectorizedTask):
    """Batches for an encoder-decoder model: `input_ids`, `attention_mask` and `labels`.

    The model makes its decoder's input from the labels. Limit a column's length with `Text(max_length=)`.

    Args:
        source: The column of the encoder's input.
        target: The column of the labels. They are what the tokenizer makes of a `text_target=`, with its
            target language if it has one, and they always have an end token.

    Example:
        ```python
        text = textfeed.Text(end="</s>")
        train = textfeed.read([{"de": "guten Tag", "en": "good day"}]).encode(de=text, en=text)
        task = textfeed.tasks.Seq2Seq("de", "en")
        batch = next(iter(textfeed.Loader(train, 1, task=task)))
        ```
    """

    def __init__(self, source: str, target: str) -> None:
        self.source = source
        self.target = target

    @property
    def text_columns(self) -> list[str]:
        return [self.source, self.target]

    def fields(self, schema: Schema) -> list[Field]:
        source, target = schema.text(self.source), schema.text(self.target)
        template = target.target_template if schema.version > 1 else target.template
        return [schema.field(self.source, source.template), schema.field(self.target, template)]

    @property
    def can_pad_left(self) -> bool:
        return False

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        refuse_endless(schema, fields[1])
        if schema.version > 1 and _lacks_language(schema.text(self.target)):
            raise UsageError(
                f"the files of the tokenizer of {self.target!r} name a tgt_lang, but not where it goes. Pass "
                "AutoTokenizer's object to Text, or name the tokens with Text(start=, end=)"
            )
        sources, targets = share.grid(0), share.grid(1)
        return {
            "input_ids": sources.split(sources.gather(fields[0])),
            "attention_mask": sources.split(sources.mask()),
            "labels": targets.split(targets.gather(fields[1], pad=IGNORE)),
        }

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.sum_by_step(share.spans.lengths[1])


def _lacks_language(text: Text) -> bool:
    return text.codec.own_ids("target start", "start") == text.codec.own_ids("target end", "end") == ()
