"""Each task's losses and metrics. A measure is a sum and a count, so it can be added over ranks and steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn import functional

from textfeed.errors import DataError, UsageError
from textfeed.training import metrics, models
from textfeed.training.experiments import MaskedLMConfig, SentencePredictionConfig

Arrays = dict[str, NDArray[Any]]
Measures = dict[str, tuple[Any, Any]]
# The masked positions of a batch are padded to a multiple of this, to limit the number of shapes.
_PREDICTIONS_MULTIPLE = 64


class Objective(torch.nn.Module):  # type: ignore[misc]
    """`forward` gives the measures and the classifier's outputs. The `losses` add up to the loss."""

    losses: list[str]
    metric_names: list[str]

    def _build(self, kind: Any, config: Any, init_checkpoint: str, say: Callable[[str], None]) -> set[str]:
        """Returns the names of the weights that are not pretrained."""
        if not init_checkpoint:
            self.model = kind(config)
            return set(self.model.state_dict())
        with models.located(init_checkpoint) as location:
            self.model, new = models.load(kind, config, location, "task.init_checkpoint")
        if new:
            say(f"Not in task.init_checkpoint, and made anew: {', '.join(sorted(new))}")
        return new

    def inputs(self, batch: Arrays) -> Arrays:
        """The model's inputs. Ranges are checked here, because a GPU's error would not name the value."""
        config = self.model.config
        if (width := batch["input_word_ids"].shape[1]) > config.max_position_embeddings:
            raise UsageError(f"a batch is {width} tokens wide, beyond the encoder's max_position_embeddings")
        _check_range(batch, "input_word_ids", "vocab_size", config.vocab_size)
        _check_range(batch, "input_type_ids", "type_vocab_size", config.type_vocab_size)
        inputs = {
            "input_ids": batch["input_word_ids"],
            "attention_mask": batch["input_mask"],
            "token_type_ids": batch["input_type_ids"],
        }
        if "position_ids" in batch:
            _check_range(batch, "position_ids", "max_position_embeddings", config.max_position_embeddings)
            inputs["position_ids"] = batch["position_ids"]
        return inputs

    def terms(self, inputs: Arrays) -> list[float]:
        """How many terms each of the `losses` has for these inputs."""
        return [len(inputs["input_ids"])]

    def scores(self, outputs: NDArray[Any], labels: NDArray[Any]) -> dict[str, float]:
        """The metrics that need all of an evaluation's outputs."""
        return {}


def _check_range(batch: Mapping[str, NDArray[Any]], key: str, option: str, size: int) -> None:
    for extreme in (batch[key].min(), batch[key].max()):
        if not 0 <= extreme < size:
            raise DataError(f"the data has {extreme} in {key}, but {option} is {size}")


def _loss_and_accuracy(logits: Any, labels: Any, weights: Any) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    losses, count = functional.cross_entropy(logits.float(), labels.long(), reduction="none"), weights.sum()
    return ((losses * weights).sum(), count), (((logits.argmax(-1) == labels) * weights).sum(), count)


class MaskedLM(Objective):
    def __init__(self, task: MaskedLMConfig, say: Callable[[str], None]) -> None:
        super().__init__()
        config, heads = models.bert_config(task.model.encoder), task.model.cls_heads
        if task.model.mlm_activation != config.hidden_act:
            raise UsageError("task.model.mlm_activation is not supported, unless it equals hidden_activation")
        self._has_pairs = task.train_data.get("use_next_sentence_label")
        self.losses, self.metric_names = ["lm_example_loss"], ["lm_example_loss", "masked_lm_accuracy"]
        if [head.name for head in heads] != ["next_sentence"] and (heads or self._has_pairs):
            raise UsageError(
                "task.model.cls_heads takes the one head next_sentence, which use_next_sentence_label needs"
            )
        if self._has_pairs:
            if heads[0].inner_dim not in (config.hidden_size, 768):
                raise UsageError(
                    "task.model.cls_heads: inner_dim is not supported, unless it equals hidden_size"
                )
            self._dropout = torch.nn.Dropout(heads[0].dropout_rate)
            self.losses.append("next_sentence_loss")
        if self._has_pairs and task.validation_data.get("use_next_sentence_label"):
            self.metric_names += ["next_sentence_loss", "next_sentence_accuracy"]
        kind = transformers.BertForPreTraining if self._has_pairs else transformers.BertForMaskedLM
        if "cls.predictions.transform.dense.weight" in self._build(kind, config, task.init_checkpoint, say):
            dense = self.model.cls.predictions.transform.dense
            torch.nn.init.normal_(dense.weight, std=task.model.mlm_initializer_range)

    def inputs(self, batch: Arrays) -> Arrays:
        inputs, (lines, width) = super().inputs(batch), batch["input_word_ids"].shape
        _check_range(batch, "masked_lm_ids", "vocab_size", self.model.config.vocab_size)
        _check_range(batch, "masked_lm_positions", "the batch's width", width)
        weights = batch["masked_lm_weights"].ravel()
        count = int(np.count_nonzero(weights))
        chosen = np.argsort(weights == 0, kind="stable")[: count + -count % _PREDICTIONS_MULTIPLE]
        positions = batch["masked_lm_positions"] + width * np.arange(lines)[:, None]
        inputs |= {
            "positions": positions.ravel()[chosen],
            "ids": batch["masked_lm_ids"].ravel()[chosen],
            "weights": weights[chosen],
        }
        if self._has_pairs and "next_sentence_labels" in batch:
            _check_range(batch, "next_sentence_labels", "the number of classes", 2)
            inputs["labels"] = batch["next_sentence_labels"].ravel()
        return inputs

    def terms(self, inputs: Arrays) -> list[float]:
        return [inputs["weights"].sum(), len(inputs["input_ids"])][: len(self.losses)]

    def forward(
        self, positions: Any, ids: Any, weights: Any, labels: Any = None, **inputs: Any
    ) -> tuple[Measures, Any]:
        encoded, measures = self.model.bert(**inputs), {}
        # The head is as wide as the vocabulary, so it sees only the masked positions.
        masked = encoded.last_hidden_state.flatten(0, 1).index_select(0, positions)
        logits = self.model.cls.predictions(masked)
        measures["lm_example_loss"], measures["masked_lm_accuracy"] = _loss_and_accuracy(logits, ids, weights)
        if labels is not None:
            logits = self.model.cls.seq_relationship(self._dropout(encoded.pooler_output))
            found = _loss_and_accuracy(logits, labels, torch.ones_like(labels))
            measures["next_sentence_loss"], measures["next_sentence_accuracy"] = found
        return measures, None


class SentencePrediction(Objective):
    def __init__(self, task: SentencePredictionConfig, say: Callable[[str], None]) -> None:
        super().__init__()
        if (classes := task.model.num_classes) < 1:
            raise UsageError(
                "task.model.num_classes is not set: give the number of classes, or 1 for regression"
            )
        self._classes = classes
        self._label_fields = [each.get("label_field") for each in (task.train_data, task.validation_data)]
        self._scorers = metrics.scorers(task.metric_type, classes)
        self.losses = ["mean_squared_error" if classes == 1 else "cls_loss"]
        self.metric_names = [*self.losses, *["cls_accuracy"] * (classes > 1), *self._scorers]
        config = models.bert_config(task.model.encoder, num_labels=classes, classifier_dropout=0.1)
        self._build(transformers.BertForSequenceClassification, config, task.init_checkpoint, say)
        keeps_pooler = task.model.use_encoder_pooler or task.init_cls_pooler
        for layer in [self.model.classifier, *[self.model.bert.pooler.dense] * (not keeps_pooler)]:
            torch.nn.init.normal_(layer.weight, std=config.initializer_range)
            torch.nn.init.zeros_(layer.bias)

    def inputs(self, batch: Arrays) -> Arrays:
        field = self._label_fields[not self.training]
        if self._classes > 1:
            if batch[field].dtype.kind == "f":
                raise UsageError(f"{field} holds floats, so task.model.num_classes must be 1")
            _check_range(batch, field, "task.model.num_classes", self._classes)
        labels = batch[field].astype(np.float32 if self._classes == 1 else np.int32)
        return super().inputs(batch) | {"labels": labels}

    def forward(self, labels: Any, **inputs: Any) -> tuple[Measures, Any]:
        logits, ones = self.model(**inputs).logits.float(), torch.ones_like(labels)
        if self._classes == 1:
            return {"mean_squared_error": ((logits[:, 0] - labels).square().sum(), ones.sum())}, logits
        loss, accuracy = _loss_and_accuracy(logits, labels, ones)
        return {"cls_loss": loss, "cls_accuracy": accuracy}, logits

    def scores(self, outputs: NDArray[Any], labels: NDArray[Any]) -> dict[str, float]:
        return {name: score(outputs, labels) for name, score in self._scorers.items()}


def objective_of(task: MaskedLMConfig | SentencePredictionConfig, say: Callable[[str], None]) -> Objective:
    return MaskedLM(task, say) if isinstance(task, MaskedLMConfig) else SentencePrediction(task, say)
