"""Geometric means of ratios with 90% intervals: over a task's instances, and then over tasks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_SMALLEST_ERROR = 1e-30  # stands for an error of 0, which the teacher itself has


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
    errors: np.ndarray, divisors: np.ndarray, known_se: np.ndarray | float = 0.0
) -> GeometricMean:
    """Return the mean of errors / divisors over a task's instances.

    The scatter of the ratios holds every source of noise, the method's own luck included. But so
    few instances can scatter too little by chance. The variance is therefore at least that of
    `known_se`, the ratios' relative standard errors.
    """
    logs = np.log(errors.clip(_SMALLEST_ERROR)) - np.log(divisors.clip(_SMALLEST_ERROR))
    variance = max(logs.var(ddof=1), np.mean(np.square(known_se))) / logs.size
    return GeometricMean(float(logs.mean()), float(variance), degrees=logs.size - 1)


def over_tasks(means: Sequence[GeometricMean]) -> GeometricMean:
    """Return the mean of the tasks' means, with Welch and Satterthwaite's degrees of freedom.

    The tasks are fixed, so their differences are no noise.
    """
    logs, variances, degrees = np.transpose(means)
    total = variances.sum()
    pooled_degrees = total**2 / np.sum(variances**2 / degrees) if total else degrees.sum()
    return GeometricMean(float(logs.mean()), float(total / len(means) ** 2), float(pooled_degrees))
