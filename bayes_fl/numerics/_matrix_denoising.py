"""Denoising A = sqrt(d) sum_i v_i w_i w_i^T, for |v| = 1 and w_i ~ N(0, I/d), from A + Z / sqrt(t) at large d.

Z is symmetric Gaussian with variance 1/d off the diagonal. The best estimate keeps the observed eigenvectors and
shrinks the eigenvalues (Bun, Allez, Bouchaud and Potters, arXiv:1502.06736). Take *atoms* at a_i = sqrt(d) v_i of
masses m_i = v_i^2, and one more at a_0 = 0 of mass 1/t. A centred observed eigenvalue z belongs to the root
w = x + i sqrt(Y) of

    w + sum_j m_j / (w - a_j) = z.

Inside the spectrum, Y > 0 solves sum_j m_j K_j = 1 with K_j = 1 / ((x - a_j)^2 + Y). So one real x traces it all: the
density is sqrt(Y) K_0 / pi, and the estimate of the eigenvalue is z - (2/t) Re(1/w).
"""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from bayes_fl.numerics._binning import merge_in_log_bins

_BIN = 0.03  # in log |a|; it changes u by about 1e-4
_MAX_ATOMS = 200
_SMALLEST_ATOM = 1e-8  # smaller ones cannot be seen at any t of the table
_NODES = 24  # on each piece of a band
_TOLERANCE = 3e-4  # of the spline at new points, before they are added to it
_FINE_STEP = 0.002  # in log t, of the table that is interpolated linearly
_FAR = 300.0  # in log t
_NUMBERS_AT_ONCE = 30_000  # to stay in the cache


class MatrixDenoising:
    """u(t), the least E |A - estimate|^2 / d, and the estimate that attains it. Make one with `matrix_denoising`."""

    def __init__(self, weights: np.ndarray, d: int) -> None:
        weights = weights[np.sqrt(d) * np.abs(weights) > _SMALLEST_ATOM]
        sides = [
            (sign, sign * weights[sign * weights > 0])
            for sign in (-1, 1)
            if (sign * weights > 0).any()
        ]
        width = _BIN
        while True:
            merged = [(sign, *merge_in_log_bins(sizes, sizes**2, width)) for sign, sizes in sides]
            if sum(sizes.size for _, sizes, _ in merged) <= _MAX_ATOMS:
                break
            width *= 1.2
        atoms = np.concatenate([[0.0], *(sign * np.sqrt(d) * sizes for sign, sizes, _ in merged)])
        order = np.argsort(atoms)
        self._atoms, self._masses = (
            atoms[order],
            np.concatenate([[0.0], *(masses for *_, masses in merged)])[order],
        )

    def error(self, t: float | np.ndarray) -> np.ndarray:
        """u(t), for t > 0."""
        log_t, log_odds, _ = self._table
        return 1 / (1 + np.exp(np.interp(np.log(t), log_t, log_odds)))

    def slope(self, t: float) -> float:
        """-u'(t)."""
        log_t, log_odds, exponent = self._table
        odds = np.exp(np.interp(np.log(t), log_t, log_odds))
        return float(np.interp(np.log(t), log_t, exponent) * odds / t / (1 + odds) ** 2)

    def snr_for(self, odds: float) -> float:
        """The t at which (1 - u) / u has this value."""
        log_t, log_odds, _ = self._table
        return float(np.exp(np.interp(np.log(max(odds, np.exp(-_FAR))), log_odds, log_t)))

    def shrink(self, eigenvalues: np.ndarray, t: float, smoothing: float) -> np.ndarray:
        """The estimates for centred `eigenvalues`, each taken at the distance `smoothing` above the real axis."""
        masses, target = self._masses_at(t), eigenvalues + 1j * smoothing
        w = target + 1j / np.sqrt(t)
        for _ in range(5000):
            step = (target - (masses / (w[:, None] - self._atoms)).sum(axis=1) - w) / 2
            w += step
            if np.abs(step).max() < 1e-5 * smoothing:
                break
        return eigenvalues - 2 / t * (1 / w).real

    def _masses_at(self, t: float) -> np.ndarray:
        return np.where(self._atoms == 0, 1 / t, self._masses)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """log t, log((1 - u) / u) and its derivative. That is 1 beyond both ends, where u = 1 - t and u ~ 1/t."""
        from scipy.interpolate import CubicSpline

        squares = self._atoms[self._atoms != 0] ** 2
        first, last = (
            np.log10(1e-4 / max(1, squares.max())),
            np.log10(np.clip(1e4 / squares.min(), 1e8, 1e14)),
        )
        log_t = np.log(10) * np.linspace(first, last, round(2 * (last - first)))
        known = dict(zip(log_t, map(self._log_odds, log_t), strict=True))
        step, new = log_t[1] - log_t[0], (log_t[:-1] + log_t[1:]) / 2
        # Where k << d, u has nearly a kink wherever an atom's band leaves the noise.
        while True:
            spline = CubicSpline(*zip(*sorted(known.items()), strict=True))
            if not new.size or step < _FINE_STEP:
                break
            known |= (values := dict(zip(new, map(self._log_odds, new), strict=True)))
            step, missed = step / 2, new[np.abs(spline(new) - list(values.values())) > _TOLERANCE]
            new = np.concatenate([missed - step / 2, missed + step / 2])
        fine = np.arange(log_t[0], log_t[-1], _FINE_STEP)
        wide = np.concatenate([[-_FAR, fine[0] - _FINE_STEP], fine, [fine[-1] + _FINE_STEP, _FAR]])
        inside = wide.clip(fine[0], fine[-1])
        return wide, spline(inside) + wide - inside, np.where(wide == inside, spline(inside, 1), 1)

    def _log_odds(self, log_t: float) -> float:
        """log((1 - u) / u) by quadrature. Of the two formulas for u, each cancels badly where the other is used."""
        t = np.exp(log_t)
        masses = self._masses_at(t)
        x, dx = _nodes(*_pieces(self._atoms, masses, t))
        parts = np.array_split(np.arange(x.size), 1 + x.size * masses.size // _NUMBERS_AT_ONCE)
        density, estimate, dz_dx = np.hstack(
            [_trace(x[part], self._atoms, masses) for part in parts]
        )
        weights = density * dz_dx * dx
        if t < 1:
            return -np.log(1 / (weights @ estimate**2) - 1)
        return np.log(t / (1 - 4 * np.pi**2 / (3 * t) * (weights @ density**2)) - 1)


def matrix_denoising(weights: np.ndarray, d: int) -> MatrixDenoising:
    """For the v_i in `weights`. Recent results are kept, since the table takes about a second."""
    return _cached(np.asarray(weights, dtype=float).tobytes(), d)


@lru_cache(maxsize=16)
def _cached(weights: bytes, d: int) -> MatrixDenoising:
    return MatrixDenoising(np.frombuffer(weights), d)


def _pieces(atoms: np.ndarray, masses: np.ndarray, t: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of intervals that cover the bands, where f(x) = sum_j m_j / (x - a_j)^2 > 1, and on which all is smooth.

    A large atom has a thin band of its own, which a uniform grid would miss.
    """

    def f(x: np.ndarray) -> np.ndarray:
        return (1 / (x[:, None] - atoms) ** 2) @ masses

    def falling(x: np.ndarray) -> np.ndarray:
        inverse = 1 / (x[:, None] - atoms)
        return (inverse * inverse * inverse) @ masses > 0

    minima = _bisect(falling, atoms[:-1], atoms[1:], 20)  # f is convex between neighbouring atoms
    depths, reach = f(minima), 1.01 * np.sqrt(masses.sum())
    gaps = np.flatnonzero(depths < 1)
    inner = np.concatenate([atoms[:1], atoms[gaps + 1], atoms[gaps], atoms[-1:]])
    outer = np.concatenate([atoms[:1] - reach, minima[gaps], minima[gaps], atoms[-1:] + reach])
    # In the logarithm of the distance from the atom, whose band is at least sqrt(m) wide on each side.
    side, least = np.sign(outer - inner), np.sqrt(masses[np.searchsorted(atoms, inner)])
    distance = _bisect(
        lambda s: f(inner + side * np.exp(s)) > 1, np.log(least), np.log(np.abs(outer - inner)), 48
    )
    edges = np.sort(inner + side * np.exp(distance))
    # K_0 varies on the scale of |x|, down to 1 / sqrt(t).
    octaves = 2.0 ** np.arange(1 + np.log2(np.abs(edges).max() * np.sqrt(t))) / np.sqrt(t)
    cuts = np.unique(
        np.concatenate([edges, minima[(depths >= 1) & (depths < 4)], octaves, -octaves])
    )
    in_band = np.searchsorted(edges, (cuts[:-1] + cuts[1:]) / 2) % 2 == 1
    return cuts[:-1][in_band], cuts[1:][in_band]


def _bisect(
    holds: Callable[[np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray, steps: int
) -> np.ndarray:
    """For each pair, the point between a and b up to which a condition holds."""
    for _ in range(steps):
        middle = (a + b) / 2
        beyond = holds(middle)
        a, b = np.where(beyond, middle, a), np.where(beyond, b, middle)
    return (a + b) / 2


def _nodes(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre in the angle of x = low + (high - low) (1 - cos angle) / 2, which smooths square-root edges."""
    points, weights = _legendre()
    angle, half = np.pi / 2 * (points + 1), (high - low)[:, None] / 2
    return (low[:, None] + half * (1 - np.cos(angle))).ravel(), (
        half * np.sin(angle) * np.pi / 2 * weights
    ).ravel()


@lru_cache
def _legendre() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(_NODES)


def _trace(x: np.ndarray, atoms: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """At each x of a band: the density, the estimate of the eigenvalue, and dz/dx."""
    offsets = x - atoms[:, None]
    squares = offsets**2
    height = np.maximum((masses[:, None] - squares).max(axis=0), 0)  # Y, from below
    for _ in range(100):  # Newton's method on 1/f, which is concave in Y
        kernel = 1 / (squares + height)
        f, p = masses @ kernel, masses @ (kernel * kernel)
        if f.max() < 1 + 1e-13:
            break
        height += np.maximum(f * (f - 1) / p, 0)
    q, signal = masses @ (kernel * kernel * offsets), np.where(atoms == 0, 0, masses)
    density = np.sqrt(height) / (x**2 + height) / np.pi
    return np.array(
        [
            density,
            2 * x * (signal @ kernel) - (signal * atoms) @ kernel,
            2 * (height * p + q**2 / p),
        ]
    )
