"""Dynamical mean-field theory of full-batch gradient descent on one neuron, as d grows at fixed delta = n/d.

The teacher's direction is hard, so the overlap stays 0. Each path follows one sample's u_t = theta_t . x:

    u_t = w_t - (eta / delta) sum_{s<t} R(t, s) f_s,

where f and g are the loss's first two derivatives in u, w is a Gaussian process with the covariance of theta,
and R is the response of theta. It follows from the memory K(t, s) = E df_t / dw_s.

The setting is that of Montanari and Wang (arXiv:2602.01434).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from bayes_fl.model import ActivationLike, get_activation
from bayes_fl.studies.hard_directions._descent_settings import (
    DescentSettings,
    huber_loss,
    huber_threshold,
)
from bayes_fl.studies.hard_directions._spectrum import lowest_eigenpair
from bayes_fl.studies.hard_directions._subspaces import subspaces
from bayes_fl.studies.links import Link, LinkLike, single_index
from bayes_fl.utils import InputError, positive, require_memory, whole

_BLOCK = 12  # steps of the backward recursion that one matrix product serves


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Arrays over the steps 0, 1, ... The four after `loss` describe the Hessian."""

    norm: np.ndarray
    loss: np.ndarray
    edge: np.ndarray
    margin: np.ndarray  # positive while an outlier is aligned with the teacher
    eigenvalue: np.ndarray
    squared_overlap: np.ndarray  # of the lowest eigenvector
    growth: np.ndarray  # the factor by which a small initial component along the teacher has grown


def hard_link(spec: LinkLike) -> Link:
    link = single_index(spec, "DMFT")
    if len(subspaces(link).easy):
        raise InputError(f"DMFT here needs a hard direction, and that of {link.name!r} is easy.")
    return link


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
    """The limit of `baselines.GradientDescent` of width 1 from a random start. It takes paths x steps^3 / 3 flops.

    The Hessian's spectrum has a lower edge only if g is bounded below. With the square loss and unbounded
    labels it is not, and the four arrays that describe it then depend on `paths`.

    It covers one hard index.

    Args:
        delta: The ratio n/d.
        steps: Of gradient descent.
        link: As for an `IndexProblem`.
        noise_var: The variance of the Gaussian label noise.
        activation, loss, huber, learning_rate, init_norm: As for `baselines.GradientDescent`.
        paths: Of the effective process, over which it averages.
        seed: Determines them.
    """
    delta, rate, norm = map(
        positive, ("delta", "learning_rate", "init_norm"), (delta, learning_rate, init_norm)
    )
    count, paths = whole("steps", steps, 0, 5000) + 1, whole("paths", paths, 100)
    student, threshold, link = (
        get_activation(activation),
        huber_threshold(loss, huber),
        hard_link(link),
    )
    require_memory("DMFT with so many paths and steps", 20.0 * paths * count)
    rng = np.random.default_rng(whole("seed", seed, 0))
    z = ndtri((np.arange(paths) + 0.5) / paths)
    y = link(z[:, None]) + np.sqrt(
        positive("noise_var", noise_var, or_zero=True)
    ) * rng.standard_normal(paths)
    f, white, g = np.zeros((count, paths)), *np.zeros((2, count, paths), np.float32)
    response, moments, factor = np.zeros((3, count + 1, count + 1))
    decay, growth, table = np.ones(count + 1), np.ones(count + 1), []
    averages = np.array([np.ones(paths), z**2], np.float32).T / paths
    for t in range(count):
        past = response[: t + 1, :t]
        covariance = decay[t] * decay[: t + 1] * norm**2 + rate**2 / delta * past @ (
            moments[:t, :t] @ past[t]
        )
        factor[t, :t] = solve_triangular(factor[:t, :t], covariance[:t], lower=True)
        factor[t, t] = np.sqrt(max(covariance[t] - factor[t] @ factor[t], 0) + 1e-8)
        white[t] = rng.standard_normal(paths)
        u = np.float32(factor[t, : t + 1]) @ white[: t + 1] - rate / delta * past[t] @ f[:t]
        if not np.abs(u).max() < 1e6:
            raise InputError(
                f"Gradient descent diverges by step {t}. Lower learning_rate from {rate:g}."
            )
        value, first, second = huber_loss(student(u) - y, threshold)
        slope = student.derivative(u)
        f[t], g[t] = first * slope, second * slope**2 + first * student.derivative(u, 2)
        moments[t, : t + 1] = moments[: t + 1, t] = f[: t + 1] @ f[t] / paths
        table.append(
            [np.sqrt(covariance[t]), value.mean(), *lowest_eigenpair(z**2, g[t], delta), growth[t]]
        )
        memory, along_teacher = (_sensitivities(g[: t + 1], -rate / delta * response) @ averages).T
        response[t + 1], response[t + 1, t] = response[t] - rate * memory @ response[: t + 1], 1
        decay[t + 1] = decay[t] - rate * memory @ decay[: t + 1]
        growth[t + 1] = growth[t] - rate * along_teacher @ growth[: t + 1]
    return Dynamics(*np.transpose(table))


def _sensitivities(g: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """L_s = df_t / dw_s on each path, for the last t: L_t = g_t, and L_s = g_s sum_{r>s} coupling[r, s] L_r."""
    count = len(g)
    result, coupling = np.empty_like(g), coupling[:count, :count].T.astype(g.dtype)
    result[-1] = g[-1]
    for end in range(count - 1, 0, -_BLOCK):
        first = max(0, end - _BLOCK)
        np.matmul(coupling[first:end, end:], result[end:], out=result[first:end])
        for s in range(end - 1, first - 1, -1):
            result[s] += coupling[s, s + 1 : end] @ result[s + 1 : end]
            result[s] *= g[s]
    return result
