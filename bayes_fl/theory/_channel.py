"""One feature on its own: its overlap q as a function of its signal-to-noise ratio.

With g(q) = sum_{l>=3} c_l^2 q^l, a feature at ratio snr maximises snr g(q) - cost. The overlap and its cost
follow from the *gain* h by the inputs' `Spectrum`; for white inputs q = h / (1 + h). A gain h > 0 is stationary at
snr = h / g'(q). Tables hold u = -log(1 - q), to resolve q near 1.

After Nguyen and Barbier (arXiv:2605.10395).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.theory._kernel import kernel_at
from bayes_fl.theory._spectrum import WHITE, Spectrum
from bayes_fl.utils import InputError


class NoTheoryError(InputError):
    """The theory does not cover this activation or these inputs."""


class Branch(NamedTuple):
    """The learned states, from the first one up, at increasing signal-to-noise ratios."""

    log_snr: np.ndarray
    u: np.ndarray
    log_deficit: np.ndarray  # log(g(1) - g(q))
    log_gain: np.ndarray
    cost: np.ndarray
    power: float  # g(1)

    @property
    def onset(self) -> tuple[float, float]:
        """The signal-to-noise ratio and overlap at which the branch begins."""
        return float(np.exp(self.log_snr[0])), float(-np.expm1(-self.u[0]))

    def _beyond(self, log_snr: np.ndarray) -> np.ndarray:
        """Past the table, the deficit falls as 1/snr."""
        return np.maximum(log_snr - self.log_snr[-1], 0)

    def _further_u(self, log_snr: np.ndarray) -> np.ndarray:
        """Past the table, 1/(1 - q) and the gain grow as snr, or as its square if the activation has a jump."""
        exponent = (
            (self.u[-1] - self.u[-2]) / (self.log_snr[-1] - self.log_snr[-2])
            if self.u.size > 1
            else 1
        )
        return exponent * self._beyond(log_snr)

    def learned(self, log_snr: np.ndarray) -> np.ndarray:
        return log_snr >= self.log_snr[0]

    def log_gap(self, log_snr: np.ndarray) -> np.ndarray:
        """log(1 - q), which is 0 for an unlearned feature."""
        return -np.interp(log_snr, self.log_snr, self.u, left=0) - self._further_u(log_snr)

    def gain(self, log_snr: np.ndarray) -> np.ndarray:
        return np.exp(
            np.interp(log_snr, self.log_snr, self.log_gain, left=-np.inf) + self._further_u(log_snr)
        )

    def entropy(self, log_snr: np.ndarray) -> np.ndarray:
        """Minus the cost."""
        return -np.interp(log_snr, self.log_snr, self.cost, left=0) - self._further_u(log_snr)

    def log_error(self, log_snr: np.ndarray) -> np.ndarray:
        """log(g(1) - g(q)): the error that a feature of unit readout leaves."""
        table = np.interp(log_snr, self.log_snr, self.log_deficit, left=np.log(self.power))
        return table - self._beyond(log_snr)


class Channel(NamedTuple):
    equilibrium: Branch  # states that maximise the free entropy; begins at the threshold
    metastable: Branch  # the highest locally stable states; begins at the spinodal


@lru_cache(maxsize=32)
def channel(activation: Activation, spectrum: Spectrum = WHITE) -> Channel:
    """For an activation with c_2 = 0. Others raise `NoTheoryError`."""
    squares = _squares_from_degree_3(activation)
    # The gain runs from where the first eigenvalues begin to be learned to where the last is known to 13 digits.
    grid = np.geomspace(1e-2, 30 + np.log(spectrum.mean_square / spectrum.values[0]), 6000)

    def tabulate(grid: np.ndarray) -> tuple[np.ndarray, ...]:
        h = np.expm1(grid) / spectrum.mean_square
        u, cost = -np.log(spectrum.gap(h)), spectrum.cost(h)
        value, slope, deficit = kernel_at(activation, u)
        return h / slope, cost / value, deficit, cost, h, u

    # Resolve the two minima that are the spinodal and the threshold.
    lowest = np.clip(np.argmin(tabulate(grid)[:2], axis=1), 1, grid.size - 2)
    grid = np.unique(
        np.concatenate([grid, *(np.linspace(grid[i - 1], grid[i + 1], 400)[1:-1] for i in lowest)])
    )
    snr, cost_ratio, deficit, cost, h, u = tabulate(grid)

    def branch(i: np.ndarray) -> Branch:
        return Branch(
            np.log(snr[i]), u[i], np.log(deficit[i]), np.log(h[i]), cost[i], float(squares.sum())
        )

    # A learned state first beats q = 0 at snr = min_q cost / g(q).
    above = np.arange(cost_ratio.argmin(), u.size)
    hull = above[_lower_hull(-deficit[above], cost[above])]
    return Channel(
        branch(hull[_is_last_minimum(snr[hull])]), branch(np.flatnonzero(_is_last_minimum(snr)))
    )


def has_quadratic_part(activation: Activation) -> bool:
    c = activation.hermite
    return bool(abs(c[2]) > 1e-5 * np.linalg.norm(c[1:]))


def has_higher_part(activation: Activation) -> bool:
    """Whether g differs from 0."""
    c = activation.hermite
    return bool(np.linalg.norm(c[3:]) >= 1e-6 * np.linalg.norm(c[1:]))


def _squares_from_degree_3(activation: Activation) -> np.ndarray:
    c = activation.hermite
    if has_quadratic_part(activation):
        cause = f"has the second Hermite coefficient c_2 = {c[2]:.3g}, and this needs c_2 = 0"
    elif not has_higher_part(activation):
        cause = "has no nonlinear part, so it has no features to learn one by one"
    else:
        return c[3:] ** 2
    raise NoTheoryError(
        f"No theory for the activation {activation.name!r}: it {cause}. Sampling still works."
    )


def _is_last_minimum(values: np.ndarray) -> np.ndarray:
    """Where a value lies below all later ones."""
    later = np.minimum.accumulate(values[::-1])[::-1]
    return np.append(values[:-1] < later[1:], True)


def _lower_hull(xs: np.ndarray, ys: np.ndarray) -> list[int]:
    """Indices of the lower convex hull. It skips states only if the activation has a second jump in q."""
    x, y = xs.tolist(), ys.tolist()
    hull: list[int] = []
    for c in range(len(x)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if (y[b] - y[a]) * (x[c] - x[b]) <= (y[c] - y[b]) * (x[b] - x[a]):
                break
            hull.pop()
        hull.append(c)
    return hull
