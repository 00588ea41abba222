"""The teachers that recur, and the calls on them that a cache keeps."""

from dataclasses import replace
from typing import Any

import jax

from bayes_fl import Problem, sample, solve_tap

# The setting of the HMC runs of Nguyen and Barbier (arXiv:2605.10395).
PAPER = Problem(
    d=200,
    k=100,
    n=60_000,
    noise_var=0.04,
    readout="power:0.3",
    remove_linear=True,
    rows="orthogonal",
)
SPARSE = replace(PAPER, n=80_000, noise_var=0.01, readout="power:1", remove_linear=False)
DENSE = replace(PAPER, n=42_000)


def resized(problem: Problem, d: int) -> Problem:
    """With the same k/d and n/d^2."""
    return replace(problem, d=d, k=d // 2, n=round(problem.n * (d / problem.d) ** 2))


def teachers(problem: Problem, count: int) -> list[Problem]:
    """Seeds from 100 up are for tuning, and these never are."""
    return [replace(problem, seed=seed) for seed in range(count)]


def by_tap(problem: Problem) -> dict[str, Any]:
    return solve_tap(problem).summary()


def by_mclmc(problem: Problem, **options: Any) -> dict[str, Any]:
    return sample(problem, sampler="mclmc", lengthen=False, **options).summary()


def steep(z: jax.Array) -> jax.Array:
    """Return tanh(8z), an activation that is close to a step."""
    return jax.numpy.tanh(8 * z)
