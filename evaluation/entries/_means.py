"""Geometric means with their 90% intervals, over a task's instances and then over tasks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_SMALLEST = 1e-30  # stands for a ratio of 0, which the teacher itself has


class GeometricMean(NamedTuple):
    log: float
    variance: float  # of `log`
    degrees: float  # of freedom, of that variance

    @property
    def value(self) -> float:
        return float(np.exp(self.log))

    @property
    def interval(self) -> tuple[float, float]:
        reach = stdtrit(self.degrees, 0.95) * np.sqrt(self.variance)
        return float(np.exp(self.log - reach)), float(np.exp(self.log + reach))


def over_instances(
    errors: np.ndarray, divisors: np.ndarray, known: np.ndarray | float = 0.0
) -> GeometricMean:
    """The scatter of the ratios holds every source of noise, the method's own luck included.

    So few instances can scatter too little by chance. The variance is therefore at least what the `known` relative
    standard errors of the ratios give.
    """
    logs = np.log(np.maximum(errors, _SMALLEST)) - np.log(np.maximum(divisors, _SMALLEST))
    variance = max(logs.var(ddof=1), np.mean(np.square(known))) / logs.size
    return GeometricMean(float(logs.mean()), float(variance), logs.size - 1)


def over_tasks(means: Sequence[GeometricMean]) -> GeometricMean:
    """The tasks are fixed, so their differences are no noise. The degrees of freedom are Welch and Satterthwaite's."""
    logs, variances, degrees = np.transpose(means)
    total = variances.sum()
    pooled_degrees = total**2 / np.sum(variances**2 / degrees) if total else degrees.sum()
    return GeometricMean(float(logs.mean()), float(total / len(means) ** 2), float(pooled_degrees))
