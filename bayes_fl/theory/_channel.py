"""One feature on its own: its overlap q as a function of its signal-to-noise ratio.

    c_l      the activation's Hermite coefficients
    g(q)     sum_{l>=3} c_l^2 q^l, the *kernel*; g(1) - g(q) is the *deficit*
    h        the *gain*: the precision with which the data measure the feature's row
    u        -log(1 - q), which tables hold in order to resolve q near 1

A feature at the ratio snr maximises snr g(q) - cost. The overlap and its cost follow from the gain
by the inputs' `Spectrum`, and for white inputs q = h / (1 + h). A gain h > 0 is stationary at
snr = h / g'(q).

After Nguyen and Barbier (arXiv:2605.10395).
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.model import Activation, Unit, decorrelation
from bayes_fl.numerics import merge_in_log_bins
from bayes_fl.utils import InputError

_EIGENVALUE_BIN = 0.03  # in its logarithm
_LEAST_EIGENVALUE = 1e-12
_KNOTS = np.arange(2, 34, 0.25)  # in u, of the correction for a steep activation
_SERIES_HOLDS = 2.5  # up to this u, the degrees that are left out add under 1e-9 of their power


class NoTheoryError(InputError):
    """The theory does not cover this activation or these inputs."""


class Spectrum(NamedTuple):
    """The distinct eigenvalues l of the inputs' covariance C, in increasing order and of mean 1.

    A row that is measured with the precision h l along each eigenvector has the overlap
    q = w^T C w_teacher, which is the mean of h l^2 / (1 + h l). After Barbier, Camilli, Nguyen,
    Pastore and Skerk (arXiv:2510.24616). The fields are tuples, so that caches can hash them.
    """

    values: tuple[float, ...] = (1.0,)
    shares: tuple[float, ...] = (1.0,)

    @property
    def mean_square(self) -> float:
        return float(np.square(self.values) @ self.shares)

    def gap(self, gains: np.ndarray) -> np.ndarray:
        """Return 1 - q."""
        return (self.values / (1 + np.outer(gains, self.values))) @ self.shares

    def cost(self, gains: np.ndarray) -> np.ndarray:
        """Return twice the entropy that a row gives up, over d: -q - log(1 - q) if white."""
        return np.log1p(np.outer(gains, self.values)) @ self.shares - gains * self.gap(gains)


WHITE = Spectrum()


def spectrum_of(variances: np.ndarray | None) -> Spectrum:
    """Return the spectrum with these eigenvalues, or the white one for None."""
    if variances is None:
        return WHITE
    positive = np.maximum(variances, _LEAST_EIGENVALUE)
    values, counts = merge_in_log_bins(positive, np.ones(variances.size), _EIGENVALUE_BIN)
    return Spectrum(tuple(values), tuple(counts / variances.size))


class Branch(NamedTuple):
    """A table of learned states at increasing snr. Below the first, a feature is unlearned."""

    log_snr: np.ndarray
    u: np.ndarray
    log_deficit: np.ndarray
    log_gain: np.ndarray
    cost: np.ndarray
    power: float  # g(1)

    @property
    def first_snr(self) -> float:
        return float(np.exp(self.log_snr[0]))

    @property
    def first_overlap(self) -> float:
        return float(-np.expm1(-self.u[0]))

    def learned(self, log_snr: np.ndarray) -> np.ndarray:
        return log_snr >= self.log_snr[0]

    def log_gap(self, log_snr: np.ndarray) -> np.ndarray:
        """Return log(1 - q), which is 0 for an unlearned feature."""
        return -self._growing(log_snr, self.u, unlearned=0)

    def gain(self, log_snr: np.ndarray) -> np.ndarray:
        return np.exp(self._growing(log_snr, self.log_gain, unlearned=-np.inf))

    def entropy(self, log_snr: np.ndarray) -> np.ndarray:
        """Return minus the cost."""
        return -self._growing(log_snr, self.cost, unlearned=0)

    def log_error(self, log_snr: np.ndarray) -> np.ndarray:
        """Return the log of the deficit, which is the error that a feature of unit readout leaves.

        Past the table it falls as 1/snr.
        """
        inside = np.interp(log_snr, self.log_snr, self.log_deficit, left=np.log(self.power))
        return inside - np.maximum(log_snr - self.log_snr[-1], 0)

    def _growing(self, log_snr: np.ndarray, column: np.ndarray, unlearned: float) -> np.ndarray:
        """Return a column that past the table grows as u does.

        That is as log snr, or twice as fast if the activation has a jump.
        """
        rate = 1.0
        if self.u.size > 1:
            rate = (self.u[-1] - self.u[-2]) / (self.log_snr[-1] - self.log_snr[-2])
        inside = np.interp(log_snr, self.log_snr, column, left=unlearned)
        return inside + rate * np.maximum(log_snr - self.log_snr[-1], 0)


class Channel(NamedTuple):
    equilibrium: Branch  # the states that maximise the free entropy, from the threshold up
    metastable: Branch  # the highest locally stable states, from the spinodal up


@lru_cache(maxsize=32)
def channel(activation: Activation, spectrum: Spectrum = WHITE) -> Channel:
    """Return the learned states. Raises `NoTheoryError` unless c_2 = 0 and g differs from 0."""
    _require_only_higher_part(activation)
    power = float(np.sum(activation.hermite[3:] ** 2))

    def tabulate(grid: np.ndarray) -> tuple[Branch, np.ndarray]:
        """Return all stationary states, and the snr at which each is as good as q = 0."""
        gains = np.expm1(grid) / spectrum.mean_square
        u = -np.log(spectrum.gap(gains))
        cost = spectrum.cost(gains)
        kernel = kernel_at(activation, u)
        states = Branch(
            log_snr=np.log(gains / kernel.slope),
            u=u,
            log_deficit=np.log(kernel.deficit),
            log_gain=np.log(gains),
            cost=cost,
            power=power,
        )
        return states, cost / kernel.value

    # From where the first eigenvalues begin to be learned, to where the last is known to 13 digits.
    coarse = np.geomspace(1e-2, 30 + np.log(spectrum.mean_square / spectrum.values[0]), 6000)
    states, break_even = tabulate(coarse)
    # The spinodal and the threshold are at these two minima, which need a finer grid.
    minima = np.clip([states.log_snr.argmin(), break_even.argmin()], 1, coarse.size - 2)
    fine = np.linspace(coarse[minima - 1], coarse[minima + 1], 400)[1:-1]
    states, break_even = tabulate(np.union1d(coarse, fine))

    def stable(among: np.ndarray) -> Branch:
        """Return the states whose snr lies below that of all later ones."""
        log_snr = states.log_snr[among]
        kept = among[np.append(log_snr[:-1] < later_minima(log_snr)[1:], True)]
        return Branch._make([*(column[kept] for column in states[:-1]), power])

    every = np.arange(break_even.size)
    above = every[break_even.argmin() :]
    best = above[_lower_hull(-np.exp(states.log_deficit[above]), states.cost[above])]
    return Channel(equilibrium=stable(best), metastable=stable(every))


def has_quadratic_part(activation: Activation) -> bool:
    """Return whether c_2 differs from 0."""
    c = activation.hermite
    return bool(abs(c[2]) > 1e-5 * np.linalg.norm(c[1:]))


def has_higher_part(activation: Activation) -> bool:
    """Return whether g differs from 0."""
    c = activation.hermite
    return bool(np.linalg.norm(c[3:]) >= 1e-6 * np.linalg.norm(c[1:]))


def later_minima(values: np.ndarray) -> np.ndarray:
    """Return, at each place, the least value from there on."""
    return np.minimum.accumulate(values[::-1])[::-1]


def _require_only_higher_part(activation: Activation) -> None:
    if has_quadratic_part(activation):
        c_2 = activation.hermite[2]
        cause = f"has the second Hermite coefficient c_2 = {c_2:.3g}, and this needs c_2 = 0"
    elif not has_higher_part(activation):
        cause = "has no nonlinear part, so it has no features to learn one by one"
    else:
        return
    raise NoTheoryError(
        f"No theory for the activation {activation.name!r}: it {cause}. Sampling still works."
    )


def _lower_hull(xs: np.ndarray, ys: np.ndarray) -> list[int]:
    """Return the indices of the lower convex hull. It skips states only where q jumps again."""
    x = xs.tolist()
    y = ys.tolist()
    hull: list[int] = []
    for c in range(len(x)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if (y[b] - y[a]) * (x[c] - x[b]) <= (y[c] - y[b]) * (x[b] - x[a]):
                break
            hull.pop()
        hull.append(c)
    return hull


class KernelValues(NamedTuple):
    value: np.ndarray  # g(q)
    slope: np.ndarray  # g'(q)
    deficit: np.ndarray  # g(1) - g(q), without cancellation


def kernel_at(activation: Activation, u: np.ndarray) -> KernelValues:
    """Return the kernel at each u.

    The Hermite series is finite. If it leaves out too much of a steep activation, its deficit is
    too small near q = 1, and is multiplied by a factor that quadrature gives.
    """
    series = _series_at(activation, u)
    if not activation.is_steep:
        return series
    log_factor = _log_factor(activation)
    inside = np.clip(u, _KNOTS[0], _KNOTS[-1])
    rate = log_factor(inside, 1)
    # Past the last knot the factor is a power of 1 - q: -1/2 for a jump, and otherwise 0.
    factor = np.exp(log_factor(inside) + rate * (u - inside))
    return KernelValues(
        value=series.value - (factor - 1) * series.deficit,
        slope=factor * (series.slope - rate * series.deficit * np.exp(u)),
        deficit=factor * series.deficit,
    )


def _series_at(activation: Activation, u: np.ndarray) -> KernelValues:
    squares = activation.hermite[3:] ** 2
    degrees = np.arange(3, 3 + squares.size)
    log_powers = np.log1p(-np.exp(-u))[:, None] * degrees
    powers = np.exp(np.maximum(log_powers, -600))
    return KernelValues(
        value=powers @ squares,
        slope=powers @ (degrees * squares) / -np.expm1(-u),
        deficit=-np.expm1(log_powers) @ squares,
    )


@lru_cache(maxsize=32)
def _log_factor(activation: Activation) -> Any:
    """Return a spline in u of the log of the true deficit over the series'. It begins flat at 0."""
    from scipy.interpolate import CubicSpline

    power = np.sum(activation.hermite[3:] ** 2)
    unit = Unit(activation, removed=activation.hermite[:3])
    exact = power * np.array([decorrelation(unit, unit, gap) for gap in np.exp(-_KNOTS)])
    log_ratios = np.log(exact / _series_at(activation, _KNOTS).deficit)
    # Where the series is still right, the two differ only by the error of its coefficients. A step
    # there would be taken for a slope of g.
    step = np.interp(_SERIES_HOLDS, _KNOTS, log_ratios)
    log_ratios -= step * np.exp(np.minimum(_SERIES_HOLDS - _KNOTS, 0))
    log_ratios[_KNOTS <= _SERIES_HOLDS] = 0
    return CubicSpline(_KNOTS, log_ratios, bc_type=("clamped", "natural"))
