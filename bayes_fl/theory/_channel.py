"""One feature on its own: its overlap q as a function of its signal-to-noise ratio.

With g(q) = sum_{l>=3} c_l^2 q^l, a feature at ratio snr maximises snr g(q) + q + log(1 - q). The overlap
q > 0 is stationary at snr = q / ((1 - q) g'(q)). Tables run over u = -log(1 - q), to resolve q near 1.

After Nguyen and Barbier (arXiv:2605.10395).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_fl.model import Activation
from bayes_fl.utils import InputError

_GRID = np.geomspace(1e-2, 30, 6000)


class NoTheoryError(InputError):
    """The theory does not cover this activation."""


class Branch(NamedTuple):
    """The learned states, from the first one up, at increasing signal-to-noise ratios."""

    log_snr: np.ndarray
    u: np.ndarray
    log_deficit: np.ndarray  # log(g(1) - g(q))
    power: float  # g(1)

    @property
    def onset(self) -> tuple[float, float]:
        """The signal-to-noise ratio and overlap at which the branch begins."""
        return float(np.exp(self.log_snr[0])), float(-np.expm1(-self.u[0]))

    def _beyond(self, log_snr: np.ndarray) -> np.ndarray:
        """Past the table, 1 - q and the deficit both fall as 1/snr."""
        return np.maximum(log_snr - self.log_snr[-1], 0)

    def learned(self, log_snr: np.ndarray) -> np.ndarray:
        return log_snr >= self.log_snr[0]

    def log_gap(self, log_snr: np.ndarray) -> np.ndarray:
        """log(1 - q), which is 0 for an unlearned feature."""
        return -np.interp(log_snr, self.log_snr, self.u, left=0) - self._beyond(log_snr)

    def log_error(self, log_snr: np.ndarray) -> np.ndarray:
        """log(g(1) - g(q)): the error that a feature of unit readout leaves."""
        table = np.interp(log_snr, self.log_snr, self.log_deficit, left=np.log(self.power))
        return table - self._beyond(log_snr)


class Channel(NamedTuple):
    equilibrium: Branch  # states that maximise the free entropy; begins at the threshold
    metastable: Branch  # the highest locally stable states; begins at the spinodal


@lru_cache(maxsize=32)
def channel(activation: Activation) -> Channel:
    squares = _squares_from_degree_3(activation)
    u, snr, cost_ratio = _GRID, *_tabulate(squares, _GRID)[:2]
    # Resolve the two minima that are the spinodal and the threshold.
    lowest = np.clip([snr.argmin(), cost_ratio.argmin()], 1, u.size - 2)
    u = np.unique(np.concatenate([u, *(np.linspace(u[i - 1], u[i + 1], 400)[1:-1] for i in lowest)]))
    snr, cost_ratio, deficit = _tabulate(squares, u)

    def branch(index: np.ndarray) -> Branch:
        return Branch(np.log(snr[index]), u[index], np.log(deficit[index]), float(squares.sum()))

    # A learned state first beats q = 0 at snr = min_q -(q + log(1 - q)) / g(q).
    above = np.arange(cost_ratio.argmin(), u.size)
    hull = above[_lower_hull(-deficit[above], u[above] + np.expm1(-u[above]))]
    return Channel(branch(hull[_is_last_minimum(snr[hull])]), branch(np.flatnonzero(_is_last_minimum(snr))))


def _squares_from_degree_3(activation: Activation) -> np.ndarray:
    c = activation.hermite
    scale = np.sqrt(np.sum(c[1:] ** 2))
    if abs(c[2]) > 1e-5 * scale:
        cause = f"has the second Hermite coefficient c_2 = {c[2]:.3g}, and the theory needs c_2 = 0"
    elif np.sqrt(np.sum(c[3:] ** 2)) < 1e-6 * scale:
        cause = "has no nonlinear part, so it has no features to learn one by one"
    else:
        return c[3:] ** 2
    raise NoTheoryError(f"No theory for the activation {activation.name!r}: it {cause}. Sampling still works.")


def _tabulate(squares: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each u: the stationary snr, -(q + log(1 - q)) / g(q), and g(1) - g(q) summed term by term."""
    degrees = np.arange(3, 3 + squares.size)
    q = -np.expm1(-u)
    exponents = np.log1p(-np.exp(-u))[:, None] * degrees
    powers = np.exp(np.maximum(exponents, -600))
    snr = q**2 * np.exp(u) / (powers @ (degrees * squares))
    return snr, (u - q) / (powers @ squares), -np.expm1(exponents) @ squares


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
