"""The settings of a measurement of the width. Checking them does not load JAX."""

from dataclasses import dataclass

import numpy as np

from bayes_fl.teacher import Problem, require_network, require_plain, require_white_inputs
from bayes_fl.utils import InputError, checked, choice, positive, precision, whole


@dataclass(frozen=True, kw_only=True)
class WidthOptions:
    """`measure_width` documents each field."""

    tolerance: float = checked(positive, default=0.4)
    budget: int | None = checked(whole, 1000, default=None)
    dwell: int = checked(whole, 2, 10_000, default=16)
    sampler: str = checked(choice, ("mclmc", "hmc"), default="mclmc")
    dtype: str = checked(precision, default="float32")

    def budget_for(self, d: int, k: int, n: int) -> int:
        """Return the gradients that a problem of this size may take."""
        by_size = np.clip(1e13 / (n * d * k), 60_000, 300_000)
        return self.budget or int(by_size * max(1, self.dwell / 16))


def require_features(problem: Problem) -> None:
    """Refuse a problem whose width cannot be measured."""
    what = "Measuring the width"
    activation = require_network(what, problem).perceptron.activation
    squares = activation.hermite**2
    if squares[2:].sum() < 1e-12 * squares.sum():
        raise InputError(
            f"The activation {activation.name!r} is linear, so it has no features to count."
        )
    require_plain(what, problem)
    require_white_inputs(what, problem)
