"""How far one instance's optimal error lies from the theory's, in words and as a number.

The number is a standard deviation of the logarithm. Each cause has a term, and the terms add in
squares. A bias counts like a scatter, so the result is a root mean square about the theory's own
value. The constants are read from sampled optima, most of which are in docs/measurements.md.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.numerics import quadrature
from bayes_fl.teacher import Problem, has_real_inputs, input_spectrum
from bayes_fl.theory._channel import has_higher_part, has_quadratic_part
from bayes_fl.verdict import Finding

EXACT = "for large d; one instance's optimum scatters about it by sqrt(2 / (k_c d))"
QUADRATIC = (
    "approximate, since c_2 != 0: for ReLU and GeLU at d = 50 to 150, the error was from 11% below "
    "to 10% above the mean of sampled optima, and up to 20% off for a single teacher"
)
PURELY_QUADRATIC = (
    "the error is the universal one, which is exact at large d; "
    "the overlaps and k_c are approximate"
)
CORRELATED = (
    "approximate, since the inputs are not white: for tanh2 at d = 50 to 100 and effective "
    "dimensions of 12 or more, the error was 6 to 14% above the mean of sampled optima for "
    "Gaussian inputs, and 38% above it for the digits"
)
CLASSES = (
    "approximate, since the law of the student's output is not known exactly: for tanh2 at "
    "d = 100, the error was 4 to 8% above the mean of sampled optima"
)
DEEP = "for large widths; at a width of 50, the error was 2 to 3% below the mean of sampled ones"
CONJECTURE = (
    "a conjecture, since the readouts of this deep teacher differ: at widths of 40 and 80, the "
    "mean of sampled optima was 2 to 15% above its error"
)
OUTPUTS = (
    "approximate, since there are several outputs: for tanh2 at d = 100, the mean of sampled "
    "optima was within 1% of its error for 4 outputs, and 5% above it for 16; with only 3 d "
    "samples and 16 outputs, two instances at d = 30 were 40% above it"
)
ATTENTION = "for large d; at d = 60, the mean of sampled optima was 6% above its error"
UNSETTLED = Finding(
    "theory_unsettled",
    "the iteration had not settled when it was stopped, "
    "as can happen at a transition with almost no noise",
)

_FEW_DIMENSIONS = 20
_FINITE_SIZE = 7.0  # over d: the relative bias in the error of unlearned or loosely held features
_LOOSE_GAP = 0.06  # the mean 1 - q from which learned features count as wholly loose
_THRESHOLD_SHIFT = 5.0  # over d: how far a finite instance moves a transition, in log n
_MOST_REVEALED = 0.99  # of the error, so that its logarithm is finite
_SLOPE_STEP = 0.2  # of the differences that give a slope, wide enough to smooth a jump
_NINETY_PER_CENT = 1.645  # standard deviations on each side

# The errors of the approximations, which do not fall with d.
_QUADRATIC_SD = 0.06
_CLASSES_SD = 0.05
_ONE_FEATURE_SD = 0.25  # times sum_i v_i^4, since a strong feature's slope and margin go together
_REAL_INPUTS_SD = 0.3
_DEEP_SD = 0.02
_CONJECTURE_SD = 0.11


def input_warnings(problem: Problem, effective_dimension: float) -> Iterator[Finding]:
    """Yield the doubts about inputs that are not white."""
    if has_real_inputs(problem):
        yield Finding(
            "theory_inputs", "the theory takes the rows for Gaussian inputs of the same covariance"
        )
    if effective_dimension < _FEW_DIMENSIONS:
        yield Finding(
            "theory_inputs",
            "the inputs' effective dimension, (tr C)^2 / tr C^2, is only "
            f"{effective_dimension:.1f} and the theory needs it to be large: "
            "sample the optimum to be sure",
        )


@dataclass(frozen=True, kw_only=True)
class Spread:
    """What `relative_sd` needs of a solved problem. Its errors are those in the output f.

    Attributes:
        steady_sd: The terms that need no other solution than the one at hand.
        window: The distance in log n within which an instance may be across a transition.
        error_at: The nonlinear error at any number of samples.
    """

    steady_sd: float
    window: float
    n: int
    error: float
    linear_error: float
    error_at: Callable[[float], float]

    def relative_sd(self) -> float:
        """Return the standard deviation from all causes."""
        return math.hypot(self.steady_sd, self._transition_sd())

    def _transition_sd(self) -> float:
        """Return the term for a nearby jump: the change within the window, beyond a fall as 1/n."""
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
    """Return the `Spread` of a solution, in which a label has the effective variance `noise`."""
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
        estimation_share
        * looseness(learned_overlaps, problem.readouts[:k_c])
        * _FINITE_SIZE
        / dimension,
        estimation_share * uneven_samples(problem, k_c),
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


def spread_of_sum(
    problem: Problem,
    *,
    shares: np.ndarray,
    finite_size_share: float,
    further_sd: float = 0.0,
    error: float,
    error_at: Callable[[float], float],
) -> Spread:
    """Return the `Spread` of an error that is a sum over features, in about these `shares`.

    `finite_size_share` is the part of the error that has a bias at finite d, and `further_sd` is
    the term of any other cause.
    """
    features = shares.sum() ** 2 / np.sum(shares**2)
    scatter = math.sqrt(2 / (features * problem.d))
    return Spread(
        steady_sd=math.hypot(scatter, finite_size_share * _FINITE_SIZE / problem.d, further_sd),
        window=math.hypot(_THRESHOLD_SHIFT / problem.d, _NINETY_PER_CENT * scatter),
        n=problem.n,
        error=error,
        linear_error=0.0,
        error_at=error_at,
    )


def looseness(learned_overlaps: np.ndarray, readouts: np.ndarray) -> float:
    """Return 0 if the learned features are known exactly, and up to 1 if they are barely held."""
    if not learned_overlaps.size:
        return 0.0
    mean_gap = np.average(1 - learned_overlaps, weights=readouts**2)
    return min(float(mean_gap) / _LOOSE_GAP, 1.0)


def uneven_samples(problem: Problem, k_c: int) -> float:
    """Return the bias from taking all samples to say as much about a row, when steep ones say most.

    The inverse of a weighted sample covariance is too large by about the weights' relative
    variance, times d over the number of samples that the learned rows leave to spare.
    """
    spare_per_input = max(problem.n / problem.d - math.ceil(k_c / problem.outputs), 1.0)
    return math.log1p(_slope_variance(problem.perceptron.activation) / spare_per_input)


@lru_cache(maxsize=32)
def _slope_variance(activation: Activation) -> float:
    """Return the variance of s'(z)^2 over the square of its mean: 1 for ReLU and 14 for he3."""
    z, weights = quadrature(0.01, 10)
    rises = activation(z + _SLOPE_STEP / 2) - activation(z - _SLOPE_STEP / 2)
    mean_square = weights @ rises**2
    return float(weights @ (rises**2 / mean_square - 1) ** 2) if mean_square > 0 else 0.0


def _overlap_from_linear_part(problem: Problem, k_c: int, noise: float) -> float:
    """Return the mean overlap that the unlearned features gain from the linear part.

    The equations leave it out. That part measures sum_i v_i w_i, so it comes close to revealing a
    feature whose readout dominates the others.
    """
    weights = problem.readouts[k_c:] ** 2
    total = weights.sum()
    if total == 0:
        return 0.0
    slope = problem.perceptron.activation.hermite[1]
    snr = problem.n / problem.d * slope**2 * total / noise
    return float(snr / (1 + snr) * np.sum((weights / total) ** 2))


def _approximation_errors(problem: Problem) -> list[float]:
    """Return a term for each approximation that the problem needs."""
    model = problem.perceptron
    terms = []
    if has_quadratic_part(model.activation) and has_higher_part(model.activation):
        terms.append(_QUADRATIC_SD)
    if model.likelihood.has_classes:
        terms.append(_CLASSES_SD)
        terms.append(_ONE_FEATURE_SD * float(np.sum(model.readouts**4)))
    variances = input_spectrum(problem)
    if variances is not None:
        terms.append(float(np.mean(variances**2)) / problem.d)  # one over the effective dimension
    if has_real_inputs(problem):
        terms.append(_REAL_INPUTS_SD)
    if problem.inner:
        has_equal_readouts = np.ptp(np.abs(model.readouts)) == 0
        terms.append(_DEEP_SD if has_equal_readouts else _CONJECTURE_SD)
    return terms
