"""Rough costs of a cell, for the dry run, the order of work, the number of workers and refusals."""

from typing import NamedTuple

from bayes_fl.posterior._cost import sampling_memory
from bayes_fl.posterior._options import SAMPLERS
from evaluation._analyses import ANALYSES
from evaluation._cells import Cell
from evaluation._methods import NOTES, build_analysis

_FLOPS = 6e10  # of one core on these products, in float32
_WORKER_BYTES = 7e8  # Python with its libraries loaded


class Cost(NamedTuple):
    seconds: float  # on one core, to within a factor of about 3
    memory: float  # bytes at the peak


def estimate(cell: Cell) -> Cost:
    d, k, n = (cell.problem[size] for size in "dkn")
    method, settings = cell.method, cell.settings
    data = 4.0 * n * d
    if method in SAMPLERS:
        usual = {"mclmc": 4000, "hmc": 7000, "nuts": 20_000}[method]
        flops = min(usual, settings.get("budget") or usual) * 4.0 * n * d * k
        return Cost(3 + flops / _FLOPS, _WORKER_BYTES + sampling_memory(d, k, n, settings))
    if method in ANALYSES:
        memory = sampling_memory(d, k, n, settings) if method == "width" else 0
        return Cost(build_analysis(method, settings).seconds(d, k, n), _WORKER_BYTES + memory)
    if method in NOTES:  # the Bayesian students
        flops, memory = 7000 * 4.0 * n * d * 50, 6 * data + 5e8
    elif method in ("gradient-descent", "mean-field"):
        steps, width = (1000, 1) if method == "gradient-descent" else (500, 128)
        flops, memory = (
            settings.get("steps", steps) * 4.0 * n * (d + 10) * (settings.get("width", width) + 12),
            4 * data,
        )
    elif method == "harmonic-ridge":
        flops, memory = n**3 + 2000.0 * n**2, 16.0 * n**2
    elif method == "giant-step":
        flops, memory = 20.0 * n * settings.get("width", 400) ** 2, 4 * data + 24.0 * n * settings.get("width", 400)
    elif method in ("adam", "sgd"):
        epochs = settings.get("epochs") or (10_000 if settings.get("protocol") == "paper" else 500)
        width = settings.get("width", 20)
        flops, memory = epochs * 4.0 * n * d * (width + 20), 4 * data + 400.0 * width * d + 32.0 * width**2
    elif method == "tensor":
        flops, memory = 8 * n * d * (min(d**2, 4 * n) + 6000.0), 5 * data
    elif method in ("random-features", "kernel-ridge"):
        width = (
            settings.get("width", 1000) if method == "random-features" else min(n, settings.get("max_centers", 2000))
        )
        flops, memory = 8.0 * (n + 10 * width) * width**2, 5 * data + 64.0 * width**2
    else:
        flops, memory = (80.0 if method == "spectral" else 16.0) * n * d**2, 7 * data + 32.0 * d**2
    return Cost(0.05 + (flops + 500.0 * n * d) / _FLOPS, _WORKER_BYTES + memory + 32.0 * k * (k + d))
