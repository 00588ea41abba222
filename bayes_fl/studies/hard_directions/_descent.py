"""Dynamical mean-field theory of full-batch gradient descent on one neuron theta.

It holds as d grows at fixed delta = n/d. The teacher's direction is hard, so the overlap stays 0.
At the learning rate eta, each *path* follows one sample's u_t = theta_t . x:

    u_t = w_t - (eta / delta) sum_{s<t} R(t, s) f_s,

where f and g are the loss's first two derivatives in u, w is a Gaussian process with the covariance
of theta, and R is the response of theta. It follows from the memory K(t, s) = E df_t / dw_s.

The setting, and the threshold delta*(t) above which the Hessian at step t has a negative outlier
along the teacher, are those of Montanari and Wang (arXiv:2602.01434).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from bayes_fl.likelihood import Misfit
from bayes_fl.model import ActivationLike, get_activation
from bayes_fl.numerics import Array
from bayes_fl.studies.hard_directions._spectral import lowest_eigenpair, subspaces
from bayes_fl.studies.links import Link, LinkLike, single_index
from bayes_fl.utils import InputError, choice, positive, require_memory, whole

_BLOCK = 12  # steps of the backward recursion that one matrix product serves


@dataclass(frozen=True, kw_only=True)
class DescentSettings:
    """What gradient descent shares with its theory, so that by default both describe one run."""

    activation: str = "gelu"
    loss: str = "huber"
    huber: float = 1.0
    learning_rate: float = 1.5
    init_norm: float = 1.0


class Huber(NamedTuple):
    """The training loop's loss: r^2, and 2 threshold |r| - threshold^2 beyond the threshold."""

    threshold: Array

    def __call__(self, y: Array, f: Array) -> Misfit:
        residual = y - f
        clipped = residual.clip(-self.threshold, self.threshold)
        return Misfit(clipped * (2 * residual - clipped), clipped, clipped**2)


def huber_threshold(loss: str, huber: float) -> float:
    """Return the residual beyond which the loss is linear, which for `square` is infinite."""
    if choice("loss", loss, ("huber", "square")) == "square":
        return np.inf
    return positive("huber", huber)


def huber_loss(residual: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return r^2 / 2, continued linearly beyond the threshold, and its first two derivatives."""
    clipped = np.clip(residual, -threshold, threshold)
    return clipped * (residual - clipped / 2), clipped, np.abs(residual) < threshold


def hard_link(spec: LinkLike) -> Link:
    """Return the link, if it has one index and that is hard."""
    link = single_index(spec, "DMFT")
    if len(subspaces(link).easy):
        raise InputError(f"DMFT here needs a hard direction, and that of {link.name!r} is easy.")
    return link


@dataclass(frozen=True, eq=False)
class Dynamics:
    """What `descent_dynamics` returns. Each array runs over the steps 0, 1, and so on.

    Attributes:
        norm: The norm of the neuron's weights.
        loss: The training loss.
        edge: The lower edge of the bulk of the Hessian's eigenvalues.
        margin: A number that is positive while the Hessian has an outlier along the teacher.
        eigenvalue: The Hessian's lowest eigenvalue.
        squared_overlap: The squared cosine of its eigenvector with the teacher.
        growth: The factor by which a small initial component along the teacher has grown.
    """

    norm: np.ndarray
    loss: np.ndarray
    edge: np.ndarray
    margin: np.ndarray
    eigenvalue: np.ndarray
    squared_overlap: np.ndarray
    growth: np.ndarray


def descent_dynamics(
    delta: float,
    steps: int = 100,
    *,
    link: LinkLike = "phase-retrieval",
    noise_var: float = 0.0,
    activation: ActivationLike = DescentSettings.activation,
    loss: str = DescentSettings.loss,
    huber: float = DescentSettings.huber,
    learning_rate: float = DescentSettings.learning_rate,
    init_norm: float = DescentSettings.init_norm,
    paths: int = 20_000,
    seed: int = 0,
) -> Dynamics:
    """Return the limit of `baselines.GradientDescent` of width 1 from a random start.

    It covers one hard index, and takes paths x steps^3 / 3 flops.

    The Hessian's spectrum has a lower edge only if the loss's curvature is bounded below. With the
    square loss and unbounded labels it is not, and the four arrays that describe the Hessian then
    depend on `paths`.

    Args:
        delta: The ratio n/d.
        steps: The number of steps of gradient descent.
        link: As for an `IndexProblem`.
        noise_var: The variance of the Gaussian label noise.
        activation, loss, huber, learning_rate, init_norm: As for `baselines.GradientDescent`.
        paths: The number of paths of the effective process, over which it averages.
        seed: Determines them.
    """
    delta = positive("delta", delta)
    eta = positive("learning_rate", learning_rate)
    init_norm = positive("init_norm", init_norm)
    times = whole("steps", steps, 0, 5000) + 1
    paths = whole("paths", paths, 100)
    student = get_activation(activation)
    threshold = huber_threshold(loss, huber)
    link = hard_link(link)
    require_memory("DMFT with so many paths and steps", 20.0 * paths * times)
    rng = np.random.default_rng(whole("seed", seed, 0))
    noise_sd = np.sqrt(positive("noise_var", noise_var, or_zero=True))

    z = ndtri((np.arange(paths) + 0.5) / paths)  # the teacher's index
    y = link(z[:, None]) + noise_sd * rng.standard_normal(paths)
    averages = np.array([np.ones(paths), z**2], np.float32).T / paths  # E, and E z^2
    f = np.zeros((times, paths))
    g = np.zeros((times, paths), np.float32)
    white = np.zeros((times, paths), np.float32)  # w = cholesky @ white
    cholesky = np.zeros((times, times))
    f_products = np.zeros((times, times))  # E f_t f_s
    response = np.zeros((times + 1, times + 1))
    decay = np.ones(times + 1)  # the share of the start that is left in theta
    growth = np.ones(times + 1)
    table = []
    for t in range(times):
        past = response[: t + 1, :t]
        from_gradients = eta**2 / delta * past @ (f_products[:t, :t] @ past[t])
        covariance = decay[t] * decay[: t + 1] * init_norm**2 + from_gradients
        cholesky[t, :t] = solve_triangular(cholesky[:t, :t], covariance[:t], lower=True)
        cholesky[t, t] = np.sqrt(max(covariance[t] - cholesky[t] @ cholesky[t], 0) + 1e-8)
        white[t] = rng.standard_normal(paths)
        w = np.float32(cholesky[t, : t + 1]) @ white[: t + 1]
        u = w - eta / delta * past[t] @ f[:t]
        if not np.abs(u).max() < 1e6:
            raise InputError(
                f"Gradient descent diverges by step {t}. Lower learning_rate from {eta:g}."
            )

        losses, first, second = huber_loss(student(u) - y, threshold)
        slope = student.derivative(u)
        f[t] = first * slope
        g[t] = second * slope**2 + first * student.derivative(u, 2)
        f_products[t, : t + 1] = f_products[: t + 1, t] = f[: t + 1] @ f[t] / paths
        hessian = lowest_eigenpair(z**2, g[t], delta)
        table.append([np.sqrt(covariance[t]), losses.mean(), *hessian, growth[t]])

        memory, along_teacher = (_sensitivities(g[: t + 1], -eta / delta * response) @ averages).T
        response[t + 1] = response[t] - eta * memory @ response[: t + 1]
        response[t + 1, t] = 1
        decay[t + 1] = decay[t] - eta * memory @ decay[: t + 1]
        growth[t + 1] = growth[t] - eta * along_teacher @ growth[: t + 1]
    return Dynamics(*np.transpose(table))


def _sensitivities(g: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """Return L_s = df_t / dw_s on each path, for the last t.

    L_t = g_t, and L_s = g_s sum_{r>s} coupling[r, s] L_r.
    """
    times = len(g)
    coupling = coupling[:times, :times].T.astype(g.dtype)
    L = np.empty_like(g)
    L[-1] = g[-1]
    for end in range(times - 1, 0, -_BLOCK):
        first = max(0, end - _BLOCK)
        np.matmul(coupling[first:end, end:], L[end:], out=L[first:end])
        for s in reversed(range(first, end)):
            L[s] += coupling[s, s + 1 : end] @ L[s + 1 : end]
            L[s] *= g[s]
    return L


@dataclass(frozen=True, eq=False)
class DescentThreshold:
    """What `descent_threshold` returns.

    Attributes:
        thresholds: The threshold in n/d at each step from 0. It is NaN where it lies outside
            `deltas`.
        thresholds_se: Their standard errors.
        limit: The threshold after many steps, which is the mean of the `fits`.
        limit_uncertainty: Half the range of the `fits` and their standard error, added in squares.
        fits: The limit under each form of extrapolation.
        deltas: The ratios n/d that were run.
        growth: The growth of the component along the teacher, with the shape (delta, step).
    """

    thresholds: np.ndarray
    thresholds_se: np.ndarray
    limit: float
    limit_uncertainty: float
    fits: dict[str, float]
    deltas: np.ndarray
    growth: np.ndarray


def descent_threshold(
    steps: int = 100,
    *,
    deltas: Sequence[float] = (1.5, 2.5, 4, 6, 8, 10, 13, 17),
    repeats: int = 3,
    **settings: Any,
) -> DescentThreshold:
    """Return the n/d above which the Hessian at step t has a negative outlier along the teacher.

    It makes `repeats` runs of `descent_dynamics` at each of `deltas`. It also gives the limit for
    large t, whose uncertainty is the spread over the repeats and over three forms of extrapolation.

    Args:
        steps: The longest time t.
        deltas: The ratios n/d between which it interpolates.
        repeats: The number of runs at each ratio, each with other paths.
        **settings: The other arguments of `descent_dynamics`.
    """
    grid = np.unique(np.asarray(deltas, dtype=float))
    steps = whole("steps", steps, 8)
    if grid.size < 2:
        raise InputError("deltas needs at least two values, with the threshold between them.")
    first_seed = whole("seed", settings.pop("seed", 0), 0) * whole("repeats", repeats, 2)
    runs = [
        [descent_dynamics(delta, steps, seed=first_seed + repeat, **settings) for delta in grid]
        for repeat in range(repeats)
    ]
    margins = np.array([[_negative_margin(run) for run in row] for row in runs])
    curves = np.apply_along_axis(_last_crossing, 1, margins, grid)  # (repeat, t)
    fits = [extrapolate(curve) for curve in curves]
    limits = np.array([list(forms.values()) for forms in fits])  # (repeat, form)
    of_forms = limits.mean(axis=0)
    limit_se = limits.mean(axis=1).std(ddof=1) / np.sqrt(repeats)
    return DescentThreshold(
        thresholds=curves.mean(axis=0),
        thresholds_se=curves.std(axis=0, ddof=1) / np.sqrt(repeats),
        limit=float(of_forms.mean()),
        limit_uncertainty=float(np.hypot(np.ptp(of_forms) / 2, limit_se)),
        fits=dict(zip(fits[0], of_forms.tolist(), strict=True)),
        deltas=grid,
        growth=np.mean([[run.growth for run in row] for row in runs], axis=0),
    )


def _negative_margin(run: Dynamics) -> np.ndarray:
    """Return a margin that is positive only while the outlier is negative."""
    return np.where(run.eigenvalue < 0, run.margin, -np.abs(run.margin))


def _last_crossing(margins: np.ndarray, deltas: np.ndarray) -> float:
    """Return the delta above which the margin, which grows about as sqrt(delta), stays positive."""
    below = np.flatnonzero(margins <= 0)
    if not below.size or below[-1] == deltas.size - 1:
        return np.nan
    pair = slice(below[-1], below[-1] + 2)
    return float(np.interp(0, margins[pair], np.sqrt(deltas[pair])) ** 2)


def extrapolate(thresholds: np.ndarray) -> dict[str, float]:
    """Return the values at infinite t of three fits to the last four fifths of the steps."""
    t = np.arange(max(1, thresholds.size // 5), thresholds.size)
    forms = {
        "linear in 1/t": (1 / t, 1),
        "quadratic in 1/t": (1 / t, 2),
        "linear in 1/sqrt(t)": (t**-0.5, 1),
    }
    if not np.isfinite(thresholds[t]).all():
        return dict.fromkeys(forms, np.nan)
    return {name: np.polyfit(x, thresholds[t], degree)[-1] for name, (x, degree) in forms.items()}
