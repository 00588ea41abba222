"""Whether a run's noise is too small for float32, which shows only once the model fits the data."""

import numpy as np

from bayes_fl.inference._sampled import Sampled
from bayes_fl.search import MIN_NOISE

SMALL_NOISE = 10 * MIN_NOISE  # of the labels' variance
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


class NeedsFloat64(Exception):
    """Ends a run in float32 whose precision was left to `infer`, so that it starts again."""


def usual_variance(y: np.ndarray) -> float:
    """Return the labels' variance without the far outliers that heavy tails allow."""
    return float(np.clip(y, *np.quantile(y, [0.1, 0.9])).var() or y.var())


def noise_share(sampled: Sampled, records: np.ndarray) -> float:
    """Return the share of the labels' variance that the last draw of each chain leaves unexplained.

    It is taken from the residuals at the probes, so the model need not have a parameter for its
    noise. Discrete labels have no such noise, and give 1.
    """
    if sampled.has_discrete_labels:
        return 1.0
    residuals = sampled.watch(records[:, -1:])["prediction"] - sampled.y[sampled.probes]
    return float(np.median(residuals**2)) / _MEDIAN_SQUARE / usual_variance(sampled.y)
