"""Rough costs of a cell, for the dry run, the order of work, the number of workers and refusals.

Each model takes the sizes and all of the method's settings, defaults included.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from bayes_fl.posterior._cost import sampling_memory

_FLOPS = 6e10  # of one core on these products, in float32
Settings = Mapping[str, Any]


class Cost(NamedTuple):
    seconds: float  # on one core, to within a factor of about 3
    memory: float = 0.0  # bytes at the peak


Model = Callable[[int, int, int, Settings], Cost]


def _fit(d: int, k: int, n: int, flops: float, copies: float, more_bytes: float = 0.0) -> Cost:
    """Drawing the data, holding so many `copies` of it, and scoring."""
    return Cost(0.05 + (flops + 500.0 * n * d) / _FLOPS, copies * 4.0 * n * d + more_bytes + 32.0 * k * (k + d))


def sampler(usual_gradients: int) -> Model:
    def model(d: int, k: int, n: int, settings: Settings) -> Cost:
        gradients = min(usual_gradients, settings.get("budget") or usual_gradients)
        return Cost(3 + gradients * 4.0 * n * d * k / _FLOPS, sampling_memory(d, k, n, settings))

    return model


def moments(count: int) -> Model:
    """So many d x d matrices of second moments."""
    return lambda d, k, n, settings: _fit(d, k, n, 2.0 * count * n * d**2, 7, 32.0 * d**2)


def tensor(d: int, k: int, n: int, settings: Settings) -> Cost:
    return _fit(d, k, n, 8 * n * d * (min(d**2, 4 * n) + 6000.0), 5)


def wide_ridge(d: int, k: int, n: int, settings: Settings) -> Cost:
    width = settings.get("width") or min(n, settings["max_centers"])
    return _fit(d, k, n, 8.0 * (n + 10 * width) * width**2, 5, 64.0 * width**2)


def mini_batch(d: int, k: int, n: int, settings: Settings) -> Cost:
    epochs, width = settings["epochs"] or (10_000 if settings["protocol"] == "paper" else 500), settings["width"]
    return _fit(d, k, n, epochs * 4.0 * n * d * (width + 20), 4, 400.0 * width * d + 32.0 * width**2)


def full_batch(d: int, k: int, n: int, settings: Settings) -> Cost:
    return _fit(d, k, n, settings["steps"] * 4.0 * n * (d + 10) * (settings["width"] + 16), 4)


def bayesian_student(d: int, k: int, n: int, settings: Settings) -> Cost:
    return _fit(d, k, n, 1e11 + 5000 * 4.0 * n * d * 50, 6, 5e8)


def giant_step(d: int, k: int, n: int, settings: Settings) -> Cost:
    return _fit(d, k, n, 20.0 * n * settings["width"] ** 2, 4, 24.0 * n * settings["width"])


def dense_kernel(d: int, k: int, n: int, settings: Settings) -> Cost:
    return _fit(d, k, n, n**3 + 2000.0 * n**2, 3, 16.0 * n**2)
