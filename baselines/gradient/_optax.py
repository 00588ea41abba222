"""Any Optax optimiser in the loop that trains Adam."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import optax

from baselines.gradient._epochs import Weights, apply_optimizer
from baselines.gradient._mini_batch import MiniBatch
from baselines.gradient._optimizers import GivenOptimizer, given_optimizer
from baselines.gradient._protocols import TrainingProtocol
from bayes_fl.utils import InputError

# Where an optimiser's useful rates lie far from Adam's.
_USUAL_RATES = {optax.sgd: 0.1, optax.lion: 0.003}


@dataclass(repr=False, eq=False, kw_only=True)
class Optax(MiniBatch):
    """A one-hidden-layer student trained by any Optax optimiser, with the start, batches and schedule of `Adam`.

    It has the settings and attributes of `Adam`, except `momentum`, and these.

    Args:
        optimizer: A name from `optax` or `optax.contrib`, such as `lion` or `muon`; a function that makes a
            transformation; a transformation; or `package.module:name` for either. A function's `learning_rate`
            is given the scheduled rate. For anything else, that rate multiplies the updates, and is 1 by default.
        options: The function's other arguments, such as `{"b1": 0.8}`.

    The parameters are a named tuple of `rows` (width, d), `readouts` and `intercept`. `update` also gets the batch's
    `value`, `grad` and `value_fn`, if it takes extra arguments.
    """

    optimizer: Any = "adam"
    options: Mapping[str, Any] | None = None

    def check_settings(self) -> TrainingProtocol:
        if self.momentum is not None:
            raise InputError("Optax has no setting momentum. Give the optimiser's own, as in options = {b1 = 0.8}.")
        protocol, optimizer = super().check_settings(), self._optimizer()
        weights = Weights(*(np.ones(shape, np.float32) for shape in ((2, 3), 2, ())))

        def one_step(weights: Weights, rate: Any) -> Any:
            made = optimizer(rate, None)
            return apply_optimizer(made, made.init(weights), weights, lambda at: (at.intercept, at))

        try:
            hash(optimizer)
            with jax.enable_x64(False):
                jax.eval_shape(one_step, weights, np.float32(1))
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The optimizer cannot take a step: {type(error).__name__}: {cause}") from error
        return protocol

    def _optimizer(self) -> GivenOptimizer:
        return given_optimizer(self.optimizer, self.options)

    def _usual_rate(self) -> float | None:
        optimizer = self._optimizer()
        return _USUAL_RATES.get(optimizer.source) if optimizer.rate_name else 1.0
