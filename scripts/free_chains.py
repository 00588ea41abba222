"""The equilibrium error of some teachers by brute force: many long HMC chains, free to gain and lose features.

Nothing here uses TAP. Half of the chains start at the teacher and half at the theory's k_c, so R-hat shows whether they
have forgotten their start. All chains of all teachers advance as one batch, which suits an accelerator.
"""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import hmc, integrators
from jax import Array

from bayes_fl import Problem, solve_theory
from bayes_fl.mcmc import diagnose, log_density
from bayes_fl.numerics import Blocks
from bayes_fl.posterior import PosteriorTarget, observables_for, start_rows, whitening
from bayes_fl.teacher import FOUND_IN_DRAW
from bayes_fl.utils import digest, write_atomically
from scripts._measure import describe_machine
from scripts.compare_width import CASES, resized

_DRAWS, _BURN_IN = 250, 50  # of each chain
_STEPS = 12  # of two gradients, in a trajectory
_TRAJECTORIES = 3  # between two rounds of swap moves


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(16)))
    parser.add_argument("--folder", type=Path, default=Path("results/free-chains"), help="of the chains' results")


def problems_of(given: argparse.Namespace) -> list[Problem]:
    """For sparse readouts, odd seeds keep the linear part."""
    base = resized(CASES[given.case], given.d)
    return [replace(base, seed=seed, remove_linear=given.case == "dense" or seed % 2 == 0) for seed in given.seeds]


def _path(folder: Path, problem: Problem) -> Path:
    return folder / f"{digest([problem.d, problem.n, problem.readout, problem.remove_linear, problem.seed])}.json"


def reference(folder: Path, problem: Problem) -> dict[str, Any]:
    if not _path(folder, problem).exists():
        raise SystemExit(f"{folder} has no chains for seed {problem.seed}: run scripts.free_chains on this case first.")
    return json.loads(_path(folder, problem).read_text())


def _prepare(problem: Problem, chains: int) -> tuple[PosteriorTarget, np.ndarray]:
    (teacher, X, y), model, rng = problem.draw(), problem.model, np.random.default_rng(problem.seed)
    from_rows = np.linalg.inv(to_rows := whitening(model, *X.shape))
    planted = [problem.k, solve_theory(problem).k_c] * (chains // 2)
    starts = np.array([from_rows @ start_rows(model, teacher.rows, count, rng) for count in planted])
    arrays = Blocks(X.T[None], y[None], problem.n), model.readouts, model.noise_var, to_rows, from_rows
    return PosteriorTarget(model.units, True, *arrays), starts


@partial(jax.jit, static_argnames="n")
@partial(jax.vmap, in_axes=(0, 0, 0, 0, None, None))
def _round(target: PosteriorTarget, positions: Array, step: Array, key: Array, repeats: Array, n: int) -> Any:
    """Each teacher's positions after `repeats` rounds of moves, and its mean acceptance rate."""
    target = replace(target, data=target.data._replace(n=n))
    kernel, density = hmc.build_kernel(integrators.mclachlan), log_density(target)

    def trajectory(state: hmc.HMCState, key: Array) -> tuple[hmc.HMCState, Array]:
        jitter, key = jax.random.split(key)
        size = step * jax.random.uniform(jitter, minval=0.6)
        state, info = kernel(key, state, density, size, jnp.ones(state.position.size), _STEPS)
        return state, jnp.nan_to_num(info.acceptance_rate)

    def chain(position: Array, key: Array) -> tuple[Array, Array]:
        keys = jax.random.split(key, 1 + _TRAJECTORIES)
        state, rates = jax.lax.scan(trajectory, hmc.init(target.move(keys[0], position), density), keys[1:])
        return state.position, rates.mean()

    def repeat(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        moved, rates = jax.vmap(chain)(carry[0], jax.random.split(jax.random.fold_in(key, index), len(positions)))
        return moved, carry[1] + rates.mean() / repeats

    return jax.lax.fori_loop(0, repeats, repeat, (positions, jnp.zeros(())))


def _draws(problems: list[Problem], chains: int, gradients: int) -> Iterator[np.ndarray]:
    """Rows of shape (teacher, chain, unit, d). The step adapts only during the burn-in."""
    targets, starts = zip(*(_prepare(problem, chains) for problem in problems), strict=True)
    target, positions = jax.tree.map(lambda *parts: jnp.asarray(np.array(parts)), *targets), jnp.array(np.array(starts))
    steps, repeats = jnp.full(len(problems), 0.4), max(1, round(gradients / (_DRAWS * 2 * _STEPS * _TRAJECTORIES)))
    for index in range(_DRAWS):
        keys = jax.random.split(jax.random.key(index), len(problems))
        positions, rates = _round(target, positions, steps, keys, repeats, problems[0].n)
        if index < _BURN_IN:
            steps *= jnp.exp(rates - 0.8)
        else:
            yield np.asarray(target.to_rows)[:, None] @ np.asarray(positions)


def _score(folder: Path, problem: Problem, rows: np.ndarray) -> None:
    draws = observables_for(problem.model, problem.teacher()).observe(rows)
    error, held = diagnose(draws["error"]), draws["matched_overlap"] > FOUND_IN_DRAW
    found = {
        "error": error.mean,
        "se": error.se,
        "rhat": diagnose(draws["half_gibbs_error"]).rhat,
        "half_gibbs_error": draws["half_gibbs_error"].mean(),
        "count": held.sum(axis=2).mean(),
        "crossings": int(np.diff(held, axis=1).sum()),
    }
    print(f"seed {problem.seed}: " + ", ".join(f"{name} {value:.4g}" for name, value in found.items()), flush=True)
    write_atomically(_path(folder, problem), json.dumps(found | {"held": held.mean(axis=(0, 1)).tolist()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--chains", type=int, default=8, choices=range(2, 65, 2), metavar="EVEN")
    parser.add_argument("--gradients", type=int, default=144_000, help="of each chain")
    given = parser.parse_args()
    print(f"{describe_machine()}; {jax.devices()[0].device_kind}")
    given.folder.mkdir(parents=True, exist_ok=True)
    problems = sorted(problems_of(given), key=lambda problem: problem.remove_linear)
    with ThreadPoolExecutor(4) as pool:
        scored = []
        for _, group in groupby(problems, lambda problem: problem.remove_linear):  # a batch has one activation
            batch = list(group)
            rows = np.stack(list(_draws(batch, given.chains, given.gradients)), axis=2)
            scored += [pool.submit(_score, given.folder, *each) for each in zip(batch, rows, strict=True)]
        for job in scored:
            job.result()


if __name__ == "__main__":
    main()
