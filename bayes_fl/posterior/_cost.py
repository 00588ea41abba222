"""Estimates of what a sampling run will take, for refusals and dry runs."""

import numpy as np

from bayes_fl.model._problem import Problem
from bayes_fl.posterior._options import Options


def sampling_memory(problem: Problem, options: Options) -> float:
    """Peak bytes: the libraries, the data twice, the stored draws and the k x k matrices of scoring."""
    size = np.dtype(options.dtype).itemsize
    data = problem.n * (problem.d + 8) * (4 + size)
    draws = options.chains * problem.k * problem.d * size * 400
    return 7e8 + data + draws + options.chains * problem.k**2 * 8 * 40.0
