"""Whether TAP applies to a problem, and what it will cost. Neither loads JAX or draws data."""

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.tap._resolution import unresolved_share
from bayes_fl.teacher import Problem, require_network, require_plain, require_white_inputs
from bayes_fl.theory import NoTheoryError
from bayes_fl.utils import require_memory

_MOST_UNRESOLVED = 0.02  # of the error


def copied_features(d: int, k: int) -> int:
    """How many features get further starts. Only at small d does Phi have several maxima of like weight near one."""
    return min((k + 1) // 2, 64) if d <= 128 else 0


def is_linear(activation: Activation) -> bool:
    c = activation.hermite
    return bool(np.sum(c[2:] ** 2) < 1e-12 * np.sum(c[1:] ** 2))


def require_tap(problem: Problem) -> None:
    """Raise `NoTheoryError` unless the problem is plain, its inputs white, c_2 = 0 and the activation not too steep.

    Raise `InputError` if the problem is too large.
    """
    activation = require_network("TAP", problem).model.activation
    require_plain("TAP", problem, NoTheoryError)
    c = activation.hermite
    if abs(c[2]) > 1e-5 * np.linalg.norm(c[1:]):
        raise NoTheoryError(
            f"TAP does not cover the activation {activation.name!r}: it has the second Hermite coefficient "
            f"c_2 = {c[2]:.3g}, and TAP needs c_2 = 0. Sampling still works."
        )
    require_white_inputs("TAP", problem, NoTheoryError)
    require_memory("TAP on this problem", tap_cost(problem.d, problem.k, problem.n)[1])
    if (share := unresolved_share(problem)) > _MOST_UNRESOLVED:
        raise NoTheoryError(
            f"The activation {activation.name!r} has a jump, or is too steep for TAP at this noise and n: what TAP's "
            f"table of it leaves out could change the error by {min(share, 1):.0%} or more. The theory covers it."
        )


def tap_cost(d: int, k: int, n: int) -> tuple[float, float]:
    """Roughly, the seconds on one core, compilation aside, and the peak bytes.

    The memory is for the data twice, the history of L-BFGS, and the chances of each candidate's bands in each row.
    """
    candidates = k + 2 * copied_features(d, k)
    evaluation = 1e-3 + candidates * (7e-5 + n * (5.5e-11 * d + 7e-9))
    seconds = 90 * evaluation + 3e-8 * n * d + candidates * (0.008 + 6e-5 * candidates)
    return seconds, n * (8.0 * d + 48) + candidates * (500.0 * d + 1000.0 * k + 2e5)
