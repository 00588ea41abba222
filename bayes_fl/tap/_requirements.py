"""Whether TAP applies to a problem, and what it will cost. Neither loads JAX or draws data."""

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.teacher import Problem, require_network
from bayes_fl.theory import NoTheoryError
from bayes_fl.utils import require_memory


def is_linear(activation: Activation) -> bool:
    c = activation.hermite
    return bool(np.sum(c[2:] ** 2) < 1e-12 * np.sum(c[1:] ** 2))


def require_tap(problem: Problem) -> None:
    """Raise `NoTheoryError` unless the activation has c_2 = 0, and `InputError` if the problem is too large."""
    activation = require_network("TAP", problem).model.activation
    c = activation.hermite
    if abs(c[2]) > 1e-5 * np.linalg.norm(c[1:]):
        raise NoTheoryError(
            f"TAP does not cover the activation {activation.name!r}: it has the second Hermite coefficient "
            f"c_2 = {c[2]:.3g}, and TAP needs c_2 = 0. Sampling still works."
        )
    require_memory("TAP on this problem", tap_cost(problem.d, problem.k, problem.n)[1])


def tap_cost(d: int, k: int, n: int) -> tuple[float, float]:
    """Roughly, the seconds on one core, compilation aside, and the peak bytes.

    The memory is for the data twice, the history of L-BFGS, and the table of each feature in each row.
    """
    evaluation = 1e-3 + n * k * (5.5e-11 * d + 6e-9)
    return 120 * evaluation + 3e-8 * n * d + 0.02 * k + 2e-5 * k**2, n * (8.0 * d + 48) + 500.0 * k * d + 400.0 * k**2
