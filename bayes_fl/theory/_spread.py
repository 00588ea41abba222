"""How far one instance's optimal error lies from the theory's, as a standard deviation of the logarithm.

Each cause has a term, and the terms add in squares. A bias counts like a scatter, so the result is a root mean square
about the theory's own value. The constants are read from sampled optima, most of which are in docs/measurements.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import quadrature
from bayes_fl.teacher import Problem, has_real_inputs, input_spectrum
from bayes_fl.theory._channel import has_higher_part, has_quadratic_part

_FINITE_SIZE = (
    7.0  # over d: the relative bias in the error of features that are unlearned or loosely held
)
_LOOSE_GAP = 0.06  # the mean 1 - q from which learned features count as wholly loose
_THRESHOLD_SHIFT = 5.0  # over d: how far a finite instance moves a transition, in log n
_MOST_REVEALED = 0.99  # of the error, so that its logarithm is finite
_SLOPE_STEP = (
    0.2  # of the differences that give an activation's slope, wide enough to smooth a jump
)
_NINETY_PER_CENT = 1.645  # standard deviations on each side

# The errors of the approximations, which do not fall with d.
_QUADRATIC = 0.06
_CLASSES = 0.05
_CLASSES_OF_ONE_FEATURE = (
    0.25  # times sum_i v_i^4, since a strong feature's slope and margin go together
)
_REAL_INPUTS = 0.3
_DEEP = 0.02
_DEEP_CONJECTURE = 0.11


@dataclass(frozen=True, kw_only=True)
class Spread:
    """What `relative_sd` needs of a solved problem. Its errors are those in the output f.

    Attributes:
        steady_sd: The terms that need no other solution than the one at hand.
        window: The distance in log n within which an instance may be on the other side of a transition.
        error_at: The nonlinear error at any number of samples.
    """

    steady_sd: float
    window: float
    n: int
    error: float
    linear_error: float
    error_at: Callable[[float], float]

    def relative_sd(self) -> float:
        """The standard deviation from all causes."""
        return math.hypot(self.steady_sd, self._transition_sd())

    def _transition_sd(self) -> float:
        """The term for a nearby jump: what the error changes within the window, beyond a fall as 1/n."""
        sizes = self.n * np.exp([-self.window, self.window])
        errors = np.array([self.error_at(size) for size in sizes]) + self.linear_error
        change = np.abs(np.log(errors / self.error)).max()
        return max(float(change) - self.window, 0.0) / _NINETY_PER_CENT


def spread_of(
    problem: Problem,
    *,
    learned_overlaps: np.ndarray,
    error: float,
    linear_error: float,
    unlearned_error: float,
    noise: float,
    error_at: Callable[[float], float],
) -> Spread:
    """The `Spread` of a solution, in which a label has the effective variance `noise`."""
    k_c = learned_overlaps.size
    dimension = min((problem.d, *problem.inner))
    # The error is a sum of squares: one for each input of each feature that has a part in it.
    features = k_c or 1 / np.sum(problem.readouts**4)
    nonlinear_scatter = math.sqrt(2 / (features * dimension))
    linear_share = linear_error / error
    unlearned_share = unlearned_error / error
    estimation_share = 1 - linear_share - unlearned_share
    revealed_share = unlearned_share * _overlap_from_linear_part(problem, k_c, noise)
    steady_sd = math.hypot(
        (1 - linear_share) * nonlinear_scatter,
        linear_share * math.sqrt(2 / dimension),
        unlearned_share * _FINITE_SIZE / dimension,
        estimation_share * _looseness(problem, learned_overlaps) * _FINITE_SIZE / dimension,
        estimation_share * _uneven_samples(problem, k_c),
        math.log1p(-min(revealed_share, _MOST_REVEALED)),
        *_approximation_errors(problem),
    )
    window = math.hypot(_THRESHOLD_SHIFT / dimension, _NINETY_PER_CENT * nonlinear_scatter)
    return Spread(
        steady_sd=steady_sd,
        window=window,
        n=problem.n,
        error=error,
        linear_error=linear_error,
        error_at=error_at,
    )


def _looseness(problem: Problem, learned_overlaps: np.ndarray) -> float:
    """From 0 if the learned features are known exactly, to 1 if they are barely held."""
    if not learned_overlaps.size:
        return 0.0
    weights = problem.readouts[: learned_overlaps.size] ** 2
    mean_gap = np.average(1 - learned_overlaps, weights=weights)
    return min(float(mean_gap) / _LOOSE_GAP, 1.0)


def _uneven_samples(problem: Problem, k_c: int) -> float:
    """The bias from taking all samples to say as much about a row, when those with a steep slope say most.

    The inverse of a weighted sample covariance is too large by about the weights' relative variance, times d over
    the number of samples that the learned rows leave to spare.
    """
    spare_per_input = max(problem.n / problem.d - k_c, 1.0)
    return math.log1p(_slope_variance(problem.model.activation) / spare_per_input)


@lru_cache(maxsize=32)
def _slope_variance(activation: Activation) -> float:
    """The variance of s'(z)^2 over the square of its mean: 1 for ReLU and 14 for he3."""
    z, weights = quadrature(0.01, 10)
    rises = activation(z + _SLOPE_STEP / 2) - activation(z - _SLOPE_STEP / 2)
    mean_square = weights @ rises**2
    return float(weights @ (rises**2 / mean_square - 1) ** 2) if mean_square > 0 else 0.0


def _overlap_from_linear_part(problem: Problem, k_c: int, noise: float) -> float:
    """The mean overlap that the unlearned features gain from the linear part, which the equations leave out.

    That part measures sum_i v_i w_i, so it comes close to revealing a feature whose readout dominates the others.
    """
    weights = problem.readouts[k_c:] ** 2
    total = weights.sum()
    if total == 0:
        return 0.0
    slope = problem.model.activation.hermite[1]
    snr = problem.n / problem.d * slope**2 * total / noise
    return float(snr / (1 + snr) * np.sum((weights / total) ** 2))


def _approximation_errors(problem: Problem) -> list[float]:
    """A term for each approximation that the problem needs."""
    model = problem.model
    terms = []
    if has_quadratic_part(model.activation) and has_higher_part(model.activation):
        terms.append(_QUADRATIC)
    if model.likelihood.has_classes:
        terms.append(_CLASSES)
        terms.append(_CLASSES_OF_ONE_FEATURE * float(np.sum(model.readouts**4)))
    if (variances := input_spectrum(problem)) is not None:
        terms.append(float(np.mean(variances**2)) / problem.d)  # one over the effective dimension
    if has_real_inputs(problem):
        terms.append(_REAL_INPUTS)
    if problem.inner:
        has_equal_readouts = np.ptp(np.abs(model.readouts)) == 0
        terms.append(_DEEP if has_equal_readouts else _DEEP_CONJECTURE)
    return terms
