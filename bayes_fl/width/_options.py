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
        return self.budget or int(
            np.clip(1e13 / (n * d * k), 60_000, 300_000) * max(1, self.dwell / 16)
        )


def require_features(problem: Problem) -> None:
    squares = require_network("Measuring the width", problem).model.activation.hermite ** 2
    if squares[2:].sum() < 1e-12 * squares.sum():
        raise InputError(
            f"The activation {problem.model.activation.name!r} is linear, so it has no features to count."
        )
    require_plain("Measuring the width", problem)
    require_white_inputs("Measuring the width", problem)
