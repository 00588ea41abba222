"""The leave-one-out estimate of the log predictive density, by ArviZ's Pareto-smoothed importance sampling."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp, softmax

from bayes_fl.verdict import Finding

_MIN_DRAWS = 32
_TOLERATED = 0.01  # of the rows: an estimated shape scatters, so among many rows a few pass the limit by chance
_NO_MEAN = 1.0  # a shape with which even one row's weights can ruin the sum


class LeaveOneOut(NamedTuple):
    elpd: float | None = None
    se: float | None = None
    doubts: tuple[Finding, ...] = ()


def pareto_limit(draws: int) -> float:
    """ArviZ's largest shape of a row's importance weights for which so many draws are enough."""
    return min(1 - 1 / float(np.log10(draws)), 0.7)


def leave_one_out(log_likelihood: np.ndarray, n: int) -> LeaveOneOut:
    """The sum over all n rows, estimated from those at hand, which are the last axis of (chain, draw, row)."""
    draws = log_likelihood[..., 0].size
    if draws < _MIN_DRAWS:
        return LeaveOneOut()
    with np.errstate(all="ignore"):
        pointwise, shapes = np.transpose(
            [_one_row(row.astype(float)) for row in np.moveaxis(log_likelihood, 2, 0)]
        )
    if failed := np.sum(~np.isfinite(pointwise)):
        sentence = f"there is no elpd_loo: the log likelihood of {failed:,} rows is not finite"
        return LeaveOneOut(doubts=(Finding("incomplete", sentence),))
    limit = pareto_limit(draws)
    unreliable = int(np.sum(shapes > limit))
    doubts = []
    if unreliable > _TOLERATED * len(shapes) or shapes.max() > _NO_MEAN:
        sentence = f"{unreliable:,} of {len(shapes):,} rows have a Pareto shape above {limit:.2g}"
        doubts.append(Finding("pareto", f"elpd_loo may be too high: {sentence}"))
    return LeaveOneOut(
        n * float(pointwise.mean()),
        n * float(pointwise.std() / np.sqrt(len(shapes))),
        tuple(doubts),
    )


def _one_row(log_likelihood: np.ndarray) -> tuple[float, float]:
    """Its estimate, and the shape of its weights' tail."""
    with suppress(ValueError):
        elpd, shape, _ = array_stats.loo(log_likelihood, chain_axis=0, draw_axis=1)
        if np.isfinite(elpd) and np.isfinite(shape):
            return float(elpd), float(shape)
    # No tail can be fitted to weights that tie, as those of a masked or a certain row do. They stay unsmoothed.
    weights = softmax(-log_likelihood)
    is_even = np.sum(weights**2) < 2 / weights.size
    return float(np.log(weights.size) - logsumexp(-log_likelihood)), 0.0 if is_even else _NO_MEAN
