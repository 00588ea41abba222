"""The settings of a measurement of the width. Checking them does not load JAX."""

from dataclasses import dataclass

import numpy as np

from bayes_fl._checks import InputError, choice, positive, whole
from bayes_fl.model._index_problem import require_network
from bayes_fl.model._problem import Problem


@dataclass(frozen=True, kw_only=True)
class WidthOptions:
    """`measure_width` documents each field."""

    tolerance: float = 0.4
    budget: int | None = None
    dwell: int = 16
    sampler: str = "mclmc"
    dtype: str = "float32"

    def __post_init__(self) -> None:
        vars(self).update(
            tolerance=positive("tolerance", self.tolerance),
            budget=None if self.budget is None else whole("budget", self.budget, 1000),
            dwell=whole("dwell", self.dwell, 2, 10_000),
            sampler=choice("sampler", self.sampler, ("mclmc", "hmc")),
            dtype=choice("dtype", getattr(self.dtype, "__name__", self.dtype), ("float32", "float64")),
        )

    def budget_for(self, d: int, k: int, n: int) -> int:
        return self.budget or int(np.clip(1e13 / (n * d * k), 60_000, 300_000) * max(1, self.dwell / 16))


def require_features(problem: Problem) -> None:
    squares = require_network("Measuring the width", problem)._activation.hermite ** 2
    if squares[2:].sum() < 1e-12 * squares.sum():
        raise InputError(f"The activation {problem._activation.name!r} is linear, so it has no features to count.")
