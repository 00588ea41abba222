"""Whether TAP applies to a problem, and what it will cost. Neither loads JAX or draws data."""

from functools import lru_cache

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import quadrature
from bayes_fl.tap._calibration import SMALLEST_D
from bayes_fl.teacher import Problem, require_network, require_plain, require_white_inputs
from bayes_fl.theory import NoTheoryError, has_quadratic_part, solve_theory
from bayes_fl.utils import InputError, require_memory

_MOST_UNRESOLVED = 0.02  # of the error
# Three quarters of the activation table's Nyquist frequency, beyond which its cubics are poor.
_HIGHEST_FREQUENCY = 50.0
_FINE_STEP = 24 / 2**16  # so that the quadrature, from -12 to 12, has a power of 2 of nodes
_FREQUENCY_BINS = 64


def require_tap(problem: Problem) -> None:
    """Raise `NoTheoryError` unless TAP covers the problem, and `InputError` if it is too large.

    TAP needs one hidden layer, Gaussian noise, white inputs, and an activation that has c_2 = 0
    and is not too steep.
    """
    activation = require_network("TAP", problem, NoTheoryError).perceptron.activation
    require_plain("TAP", problem, NoTheoryError)
    if has_quadratic_part(activation):
        raise NoTheoryError(
            f"TAP does not cover the activation {activation.name!r}: it has the second Hermite "
            f"coefficient c_2 = {activation.hermite[2]:.3g}, and TAP needs c_2 = 0. "
            "Sampling still works."
        )
    require_white_inputs("TAP", problem, NoTheoryError)
    if not problem.noise_var:
        raise NoTheoryError(
            "TAP needs labels with noise, since it weighs its states by that noise. Give a small "
            f"noise_var, such as {problem.assumed_noise_var:g}. Sampling still works."
        )
    _, memory = tap_cost(problem.d, problem.k, problem.n)
    require_memory("TAP on this problem", memory)
    unresolved = _unresolved_share(problem) if activation.is_steep else 0.0
    if unresolved > _MOST_UNRESOLVED:
        raise NoTheoryError(
            f"The activation {activation.name!r} has a jump, or is too steep for TAP at this noise "
            "and n: what TAP's table of it leaves out could change the error by "
            f"{min(unresolved, 1):.0%} or more. The theory covers it."
        )


def tap_applies(problem: Problem) -> bool:
    """Return whether TAP has a chance to pass its verdict on this problem."""
    try:
        require_tap(problem)
    except InputError:
        return False
    return problem.d >= SMALLEST_D


def tap_cost(d: int, k: int, n: int) -> tuple[float, float]:
    """Return roughly the seconds on one core, compilation aside, and the peak bytes.

    The memory is for the data twice, the history of L-BFGS, and the chances that a candidate
    lies in each row. A *candidate* is one start of the search for a feature. The constants were
    read from timed runs, and need be right only to within a factor of about 3.
    """
    candidates = k + 2 * copied_features(d, k)
    for_each_sample = 5.5e-11 * d + 7e-9  # the matrix products, and the activation
    evaluation = 1e-3 + candidates * (7e-5 + n * for_each_sample)
    drawing = 3e-8 * n * d
    weighing = candidates * (0.008 + 6e-5 * candidates)
    seconds = 90 * evaluation + drawing + weighing
    memory = n * (8.0 * d + 48) + candidates * (500.0 * d + 1000.0 * k + 2e5)
    return seconds, memory


def copied_features(d: int, k: int) -> int:
    """Return how many features get further starts.

    Only at small d does the free entropy have several maxima of like weight near one feature.
    """
    return min((k + 1) // 2, 64) if d <= 128 else 0


def is_linear(activation: Activation) -> bool:
    squares = activation.hermite**2
    return bool(squares[2:].sum() < 1e-12 * squares[1:].sum())


def _unresolved_share(problem: Problem) -> float:
    """Return the share of the optimal error that rests on frequencies too high for the table."""
    frequencies, powers = _high_frequencies(problem.perceptron.activation)
    theory = solve_theory(problem)
    # A row with the overlap q misses the share 1 - exp(-(1 - q) frequency^2) of a wave.
    missed = -np.expm1(-np.outer(1 - theory.overlaps, frequencies**2)) @ powers
    as_error = problem.readouts**2 @ missed / theory.error
    as_noise = powers.sum() / (problem.noise_var + theory.error)  # the labels have all of it
    return float(max(as_error, as_noise))


@lru_cache(maxsize=32)
def _high_frequencies(activation: Activation) -> tuple[np.ndarray, np.ndarray]:
    """Return the middles of bins of those frequencies, and each bin's part of E s(z)^2."""
    nodes, weights = quadrature(_FINE_STEP)
    powers = 2 * np.abs(np.fft.rfft(activation(nodes) * np.sqrt(weights))) ** 2 / nodes.size
    frequencies = 2 * np.pi * np.fft.rfftfreq(nodes.size, _FINE_STEP)
    edges = np.geomspace(_HIGHEST_FREQUENCY, frequencies[-1], _FREQUENCY_BINS + 1)
    return np.sqrt(edges[:-1] * edges[1:]), np.histogram(frequencies, edges, weights=powers)[0]
