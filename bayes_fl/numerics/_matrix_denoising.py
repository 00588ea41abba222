"""Denoising A = sqrt(d) sum_i v_i w_i w_i^T from A + Z / sqrt(t), at large d.

Here |v| = 1, w_i ~ N(0, I/d), and Z is symmetric Gaussian with variance 1/d off the diagonal. The
best estimate keeps the observed eigenvectors and shrinks the eigenvalues (Bun, Allez, Bouchaud and
Potters, arXiv:1502.06736). Its error, E |A - estimate|^2 / d, is u(t).

Take *atoms* at a_i = sqrt(d) v_i of masses m_i = v_i^2, and one more at a_0 = 0 of mass 1/t. A
centred observed eigenvalue z belongs to the root w = x + i sqrt(Y) of

    w + sum_j m_j / (w - a_j) = z.

Inside the spectrum, Y > 0 solves sum_j m_j K_j = 1 with K_j = 1 / ((x - a_j)^2 + Y). So one real x
traces it all: the density is sqrt(Y) K_0 / pi, and the eigenvalue's estimate is z - (2/t) Re(1/w).
"""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache

import numpy as np

from bayes_fl.numerics._arrays import merge_in_log_bins

_BIN = 0.03  # in log |a|; it changes u by about 1e-4
_MAX_ATOMS = 200
_SMALLEST_ATOM = 1e-8  # smaller ones cannot be seen at any t of the table
_NODES = 24  # on each piece of a band
_TOLERANCE = 3e-4  # of the spline at new points, before they are added to it
_FINE_STEP = 0.002  # in log t, of the table that is interpolated linearly
_FAR = 300.0  # in log t
_NUMBERS_AT_ONCE = 30_000  # to stay in the cache


class MatrixDenoising:
    """The least error u(t), and the estimate that attains it. Make one with `matrix_denoising`."""

    def __init__(self, readouts: np.ndarray, d: int) -> None:
        readouts = readouts[np.sqrt(d) * np.abs(readouts) > _SMALLEST_ATOM]
        width = _BIN
        values, masses = _merged(readouts, width)
        while values.size - 1 > _MAX_ATOMS:
            width *= 1.2
            values, masses = _merged(readouts, width)
        self._atoms = np.sqrt(d) * values
        self._masses = masses

    def error(self, t: float | np.ndarray) -> np.ndarray:
        """Return u(t), for t > 0."""
        log_t, log_odds, _ = self._table
        return 1 / (1 + np.exp(np.interp(np.log(t), log_t, log_odds)))

    def slope(self, t: float) -> float:
        """Return -u'(t)."""
        log_t, log_odds, exponent = self._table
        odds = np.exp(np.interp(np.log(t), log_t, log_odds))
        return float(np.interp(np.log(t), log_t, exponent) * odds / t / (1 + odds) ** 2)

    def snr_for(self, odds: float) -> float:
        """Return the t at which (1 - u) / u has this value."""
        log_t, log_odds, _ = self._table
        return float(np.exp(np.interp(np.log(max(odds, np.exp(-_FAR))), log_odds, log_t)))

    def shrink(self, eigenvalues: np.ndarray, t: float, smoothing: float) -> np.ndarray:
        """Return the estimates for centred `eigenvalues`, taken `smoothing` above the real axis."""
        masses = self._masses_at(t)
        z = eigenvalues + 1j * smoothing
        w = z + 1j / np.sqrt(t)
        for _ in range(5000):
            step = (z - (masses / (w[:, None] - self._atoms)).sum(axis=1) - w) / 2
            w += step
            if np.abs(step).max() < 1e-5 * smoothing:
                break
        return eigenvalues - 2 / t * (1 / w).real

    def share_outside(self, low: float, high: float, t: float) -> float:
        """Return the share of the centred observed eigenvalues below `low` or above `high`."""
        masses = self._masses_at(t)
        x, dx = _nodes(*_smooth_pieces(self._atoms, masses, t))
        density, _, dz_dx, z = _trace(x, self._atoms, masses)
        shares = density * dz_dx * dx
        below = np.interp([low, high], z, np.cumsum(shares) - shares / 2, 0, shares.sum())
        return float(below[0] + shares.sum() - below[1])

    def _masses_at(self, t: float) -> np.ndarray:
        return np.where(self._atoms == 0, 1 / t, self._masses)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """log t, log((1 - u) / u), and the derivative of the second by the first.

        That derivative is 1 beyond both ends, where u = 1 - t and u ~ 1/t.
        """
        from scipy.interpolate import CubicSpline

        squares = self._atoms[self._atoms != 0] ** 2
        first = np.log10(1e-4 / max(1, squares.max()))
        last = np.log10(np.clip(1e4 / squares.min(), 1e8, 1e14))
        coarse = np.log(10) * np.linspace(first, last, round(2 * (last - first)))
        known = {log_t: self._log_odds(log_t) for log_t in coarse}

        # Where k << d, u has nearly a kink wherever an atom's band leaves the noise. So intervals
        # are halved for as long as the spline misses their middles.
        step = coarse[1] - coarse[0]
        middles = (coarse[:-1] + coarse[1:]) / 2
        while True:
            spline = CubicSpline(*np.transpose(sorted(known.items())))
            if not middles.size or step < _FINE_STEP:
                break
            values = [self._log_odds(log_t) for log_t in middles]
            known.update(zip(middles, values, strict=True))
            missed = middles[np.abs(spline(middles) - values) > _TOLERANCE]
            step /= 2
            middles = np.concatenate([missed - step / 2, missed + step / 2])

        fine = np.arange(coarse[0], coarse[-1], _FINE_STEP)
        wide = np.concatenate([[-_FAR, fine[0] - _FINE_STEP], fine, [fine[-1] + _FINE_STEP, _FAR]])
        inside = wide.clip(fine[0], fine[-1])
        return wide, spline(inside) + wide - inside, np.where(wide == inside, spline(inside, 1), 1)

    def _log_odds(self, log_t: float) -> float:
        """Return log((1 - u) / u) by quadrature over the spectrum."""
        t = np.exp(log_t)
        masses = self._masses_at(t)
        x, dx = _nodes(*_smooth_pieces(self._atoms, masses, t))
        parts = np.array_split(x, 1 + x.size * masses.size // _NUMBERS_AT_ONCE)
        traced = [_trace(part, self._atoms, masses) for part in parts]
        density, estimate, dz_dx, _ = np.hstack(traced)
        weights = density * dz_dx * dx
        # Each of the two formulas for u cancels badly where the other is used.
        if t < 1:
            return -np.log(1 / (weights @ estimate**2) - 1)
        return np.log(t / (1 - 4 * np.pi**2 / (3 * t) * (weights @ density**2)) - 1)


def matrix_denoising(readouts: np.ndarray, d: int) -> MatrixDenoising:
    """Return the denoising for these v_i. Recent ones are kept, as a table takes about a second."""
    return _cached(np.asarray(readouts, dtype=float).tobytes(), d)


@lru_cache(maxsize=16)
def _cached(readouts: bytes, d: int) -> MatrixDenoising:
    return MatrixDenoising(np.frombuffer(readouts), d)


def _merged(readouts: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the readouts merged in bins and in increasing order, with 0, and their masses."""
    below = -readouts[readouts < 0]
    above = readouts[readouts > 0]
    below, below_masses = merge_in_log_bins(below, below**2, width)
    above, above_masses = merge_in_log_bins(above, above**2, width)
    return np.r_[-below[::-1], 0.0, above], np.r_[below_masses[::-1], 0.0, above_masses]


def _smooth_pieces(
    atoms: np.ndarray, masses: np.ndarray, t: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper ends of intervals that cover the bands, and have no kink inside.

    The *bands* are where f(x) = sum_j m_j / (x - a_j)^2 > 1. A large atom has a thin band of its
    own, which a uniform grid would miss.
    """

    def f(x: np.ndarray) -> np.ndarray:
        return (1 / (x[:, None] - atoms) ** 2) @ masses

    def is_falling(x: np.ndarray) -> np.ndarray:
        inverse = 1 / (x[:, None] - atoms)
        return (inverse * inverse * inverse) @ masses > 0

    minima = _bisect(is_falling, atoms[:-1], atoms[1:], steps=20)  # f is convex between atoms
    depths = f(minima)
    gaps = np.flatnonzero(depths < 1)

    # Each edge of a band lies between an atom and a point outside. It is found in the logarithm of
    # its distance from that atom, which is at least sqrt(m).
    reach = 1.01 * np.sqrt(masses.sum())
    inside = np.concatenate([atoms[:1], atoms[gaps + 1], atoms[gaps], atoms[-1:]])
    outside = np.concatenate([atoms[:1] - reach, minima[gaps], minima[gaps], atoms[-1:] + reach])
    side = np.sign(outside - inside)
    nearest = np.log(np.sqrt(masses[np.searchsorted(atoms, inside)]))
    farthest = np.log(np.abs(outside - inside))
    log_distances = _bisect(lambda s: f(inside + side * np.exp(s)) > 1, nearest, farthest, steps=48)
    edges = np.sort(inside + side * np.exp(log_distances))

    # K_0 varies on the scale of |x|, down to 1 / sqrt(t).
    octaves = 2.0 ** np.arange(1 + np.log2(np.abs(edges).max() * np.sqrt(t))) / np.sqrt(t)
    necks = minima[(depths >= 1) & (depths < 4)]
    cuts = np.unique(np.concatenate([edges, necks, octaves, -octaves]))
    in_band = np.searchsorted(edges, (cuts[:-1] + cuts[1:]) / 2) % 2 == 1
    return cuts[:-1][in_band], cuts[1:][in_band]


def _bisect(
    holds: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray, steps: int
) -> np.ndarray:
    """Return, for each pair of ends, the point between them up to which a condition holds."""
    for _ in range(steps):
        middle = (low + high) / 2
        is_beyond = holds(middle)
        low = np.where(is_beyond, middle, low)
        high = np.where(is_beyond, high, middle)
    return (low + high) / 2


def _nodes(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights of a quadrature on these intervals.

    It is Gauss-Legendre in the angle of x = low + (high - low) (1 - cos angle) / 2, which smooths
    edges that go as a square root.
    """
    points, weights = _legendre()
    angle = np.pi / 2 * (points + 1)
    half = (high - low)[:, None] / 2
    x = low[:, None] + half * (1 - np.cos(angle))
    dx = half * np.sin(angle) * np.pi / 2 * weights
    return x.ravel(), dx.ravel()


@cache
def _legendre() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(_NODES)


def _trace(x: np.ndarray, atoms: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return the density, the estimate of the eigenvalue, dz/dx and z, at each x of a band."""
    offsets = x - atoms[:, None]
    squares = offsets**2
    Y = np.maximum((masses[:, None] - squares).max(axis=0), 0)  # a lower bound
    for _ in range(100):  # Newton's method on 1/total, which is concave in Y
        K = 1 / (squares + Y)
        total = masses @ K
        by_Y = masses @ (K * K)  # -d total/dY
        if total.max() < 1 + 1e-13:
            break
        Y += np.maximum(total * (total - 1) / by_Y, 0)
    by_x = masses @ (K * K * offsets)  # -(d total/dx) / 2
    signal = np.where(atoms == 0, 0, masses)
    density = np.sqrt(Y) / (x**2 + Y) / np.pi
    estimate = 2 * x * (signal @ K) - (signal * atoms) @ K
    z = x + masses @ (K * offsets)
    return np.array([density, estimate, 2 * (Y * by_Y + by_x**2 / by_Y), z])
