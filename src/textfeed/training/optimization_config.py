"""`trainer.optimizer_config`. Each schedule gives the rate that Keras gives at the same step."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, NonNegativeFloat

from textfeed.errors import UsageError
from textfeed.tfnlp.base_config import Config, OneOfConfig, fixed

Fraction = Annotated[float, Field(ge=0, lt=1)]
_KEY = "trainer.optimizer_config"


@dataclass
class _Named(Config):
    name: str = ""  # It names an operation in TensorFlow, and has no effect here.


@dataclass
class _Optimizer(_Named):
    clipnorm: float | None = None
    clipvalue: float | None = None
    global_clipnorm: float | None = None


@dataclass
class SGDConfig(_Optimizer):
    decay: float = fixed(0.0, "choose a learning_rate schedule")
    nesterov: bool = False
    momentum: NonNegativeFloat = 0.0


@dataclass
class AdamConfig(_Optimizer):
    beta_1: Fraction = 0.9
    beta_2: Fraction = 0.999
    epsilon: NonNegativeFloat = 1e-7
    amsgrad: bool = False


@dataclass
class AdamWeightDecayConfig(AdamConfig):
    weight_decay_rate: float = 0.01
    include_in_weight_decay: list[str] | None = None
    exclude_from_weight_decay: list[str] | None = field(
        default_factory=lambda: ["LayerNorm", "layer_norm", "bias"]
    )
    gradient_clip_norm: float = 1.0


@dataclass
class OptimizerConfig(OneOfConfig):
    type: str = "adamw"
    adamw: AdamWeightDecayConfig = field(default_factory=AdamWeightDecayConfig)
    adam: AdamConfig = field(default_factory=AdamConfig)
    sgd: SGDConfig = field(default_factory=SGDConfig)


@dataclass
class ConstantLrConfig(_Named):
    learning_rate: float = 0.1

    def at(self, step: int, train_steps: int) -> float:
        return self.learning_rate


@dataclass
class StepwiseLrConfig(_Named):
    boundaries: list[int] | None = None
    values: list[float] | None = None
    offset: int = 0

    def at(self, step: int, train_steps: int) -> float:
        boundaries = self.boundaries or []
        if not self.values or len(self.values) != len(boundaries) + 1:
            raise UsageError(f"{_KEY}.learning_rate.stepwise needs one more of values than of boundaries")
        return self.values[bisect.bisect_left(boundaries, step - self.offset)]


@dataclass
class _Decay(_Named):
    initial_learning_rate: float | None = None
    decay_steps: int | None = None
    offset: int = 0

    def at(self, step: int, train_steps: int) -> float:
        if self.initial_learning_rate is None:
            raise UsageError(f"the schedule in {_KEY}.learning_rate needs an initial_learning_rate")
        return self._rate(
            self.initial_learning_rate, (step - self.offset) / (self.decay_steps or train_steps)
        )

    def _rate(self, initial: float, done: float) -> float:
        raise NotImplementedError


@dataclass
class PolynomialLrConfig(_Decay):
    end_learning_rate: float = 0.0
    power: float = 1.0
    cycle: bool = False

    def _rate(self, initial: float, done: float) -> float:
        done = done / max(math.ceil(done), 1) if self.cycle else min(done, 1)
        return (initial - self.end_learning_rate) * math.pow(1 - done, self.power) + self.end_learning_rate


@dataclass
class CosineLrConfig(_Decay):
    alpha: float = 0.0

    def _rate(self, initial: float, done: float) -> float:
        return initial * ((1 - self.alpha) * (1 + math.cos(math.pi * min(done, 1))) / 2 + self.alpha)


@dataclass
class ExponentialLrConfig(_Decay):
    decay_rate: float | None = None
    staircase: bool | None = None

    def _rate(self, initial: float, done: float) -> float:
        if self.decay_rate is None:
            raise UsageError(f"{_KEY}.learning_rate.exponential needs a decay_rate")
        return initial * math.pow(self.decay_rate, math.floor(done) if self.staircase else done)


@dataclass
class LrConfig(OneOfConfig):
    type: str = "polynomial"
    polynomial: PolynomialLrConfig = field(default_factory=PolynomialLrConfig)
    constant: ConstantLrConfig = field(default_factory=ConstantLrConfig)
    cosine: CosineLrConfig = field(default_factory=CosineLrConfig)
    exponential: ExponentialLrConfig = field(default_factory=ExponentialLrConfig)
    stepwise: StepwiseLrConfig = field(default_factory=StepwiseLrConfig)


@dataclass
class LinearWarmupConfig(_Named):
    warmup_learning_rate: float = 0
    warmup_steps: int | None = None

    def at(self, step: int, steps: int, peak: float) -> float:
        return self.warmup_learning_rate + step / steps * (peak - self.warmup_learning_rate)


@dataclass
class PolynomialWarmupConfig(_Named):
    power: float = 1
    warmup_steps: int | None = None

    def at(self, step: int, steps: int, peak: float) -> float:
        return peak * math.pow(max(step, 1) / steps, self.power)


@dataclass
class WarmupConfig(OneOfConfig):
    type: str | None = "polynomial"
    polynomial: PolynomialWarmupConfig = field(default_factory=PolynomialWarmupConfig)
    linear: LinearWarmupConfig = field(default_factory=LinearWarmupConfig)


@dataclass
class OptimizationConfig(Config):
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    ema: None = fixed(None, "no moving average of the weights is kept")
    learning_rate: LrConfig = field(default_factory=LrConfig)
    warmup: WarmupConfig = field(default_factory=WarmupConfig)

    def schedule(self, train_steps: int) -> Callable[[int], float]:
        """The learning rate as a pure function of the step, so checkpoints need no scheduler state."""
        decay, warmup = self.learning_rate.chosen, self.warmup.chosen
        steps = (warmup and warmup.warmup_steps) or 0
        peak = decay.at(steps, train_steps)
        if min(peak, decay.at(train_steps, train_steps)) < 0:
            raise UsageError(f"{_KEY}.learning_rate gives a negative rate")
        return lambda step: warmup.at(step, steps, peak) if step < steps else decay.at(step, train_steps)
