"""Rough costs of fitting an estimator.

They serve the dry run, the order of work, the number of workers, and refusals for lack of memory.
A cost model takes d, k, n and all of the method's settings, defaults included.
"""

from collections.abc import Callable, Sequence

from baselines.tuning import SEARCH_FITS
from bayes_fl.model import canonical_inner, weight_count
from bayes_fl.numerics import BLOCK
from evaluation.registry import Cost, Settings

FLOPS = 6e10  # of one core on these products, in float32
# The numbers in the inputs of one call of partial_fit, for an estimator that makes its own batches.
CALL_NUMBERS = 2**20
# An inner unit has values on a block of samples, in four arrays of float64.
_UNIT_BYTES = 32.0 * BLOCK

CostModel = Callable[[int, int, int, Settings], Cost]


def fit_cost(d: int, k: int, n: int, flops: float, copies: float, more_bytes: float = 0.0) -> Cost:
    """Return the cost of drawing the data, a fit that holds so many `copies` of it, and scoring."""
    return Cost(
        seconds=0.05 + (flops + 500.0 * n * d) / FLOPS,
        memory=copies * 4.0 * n * d + more_bytes + 32.0 * k * (k + d),
    )


def moments_cost(count: int) -> CostModel:
    """Return the cost model of a method that forms `count` d x d matrices of second moments."""
    return lambda d, k, n, settings: fit_cost(
        d, k, n, flops=2.0 * count * n * d**2, copies=7, more_bytes=32.0 * d**2
    )


def tensor_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    return fit_cost(d, k, n, flops=8 * n * d * (min(d**2, 4 * n) + 6000.0), copies=5)


def wide_ridge_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    width = settings.get("width") or min(n, settings["max_centers"])
    flops = 8.0 * (n + 10 * width) * width**2
    return fit_cost(d, k, n, flops, copies=5, more_bytes=64.0 * width**2)


def mini_batch_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    epochs = settings["epochs"] or (10_000 if settings["protocol"] == "paper" else 500)
    width = settings["width"]
    inner = canonical_inner("inner", settings["inner"])
    weights = weight_count(d, inner, width)
    flops = epochs * 4.0 * n * (weights + 20 * d)
    memory = 400.0 * weights + 32.0 * width**2 + _UNIT_BYTES * sum(inner)
    return fit_cost(d, k, n, flops, copies=4, more_bytes=memory)


def restarts_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    seconds, memory = mini_batch_cost(d, k, n, settings | {"protocol": "default"})
    return Cost((SEARCH_FITS + settings["starts"]) * seconds, memory)


def full_batch_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    flops = settings["steps"] * 4.0 * n * (d + 10) * (settings["width"] + 16)
    return fit_cost(d, k, n, flops, copies=4)


def bayesian_student_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    return fit_cost(d, k, n, flops=1e11 + 5000 * 4.0 * n * d * 50, copies=6, more_bytes=5e8)


def pass_cost(d: int, k: int, n: int, width: int, inner: Sequence[int]) -> Cost:
    """Return the cost of one pass by a student with these layers. Its memory ignores n."""
    units = k + width + sum(inner)
    weights = d * k + weight_count(d, inner, width)
    seconds_per_sample = 1e-8 * (d + units) + 1e-10 * weights  # to draw it, and to learn from it
    memory = 40.0 * CALL_NUMBERS + 100.0 * (weights + (k + width) ** 2) + _UNIT_BYTES * sum(inner)
    return Cost(2 + n * seconds_per_sample, memory)
