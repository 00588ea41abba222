"""Starts that have never seen the teacher: draws from the prior, cooled slowly to the posterior.

A chain that is dropped into the posterior from the prior freezes among false features. So it first samples a model
that assumes far more noise, and finds the features one by one as that noise falls.
"""

from collections.abc import Callable

import numpy as np

from bayes_fl.mcmc import Tuning, Walker, length_for
from bayes_fl.model import KnownModel
from bayes_fl.numerics import jax_threads
from bayes_fl.posterior._density import PosteriorTarget

_COOLING = 1.5  # the factor by which the noise variance falls
_HOTTEST = 20.0  # times the variance of f, at most: heavy tails can give the labels any variance
_DRAWS = 4  # at each noise variance
_GRADIENTS = 14  # of a draw, roughly
_FIRST_STEP = 0.5
_TRAPPED = 5.0  # standard deviations of the log density


def anneal(
    model: KnownModel,
    target_at: Callable[[float], PosteriorTarget],
    y: np.ndarray,
    rngs: list[np.random.Generator],
    budget: float,
) -> tuple[np.ndarray, int]:
    """The rows of one chain for each of the `rngs`, and the gradients spent, which are about `budget` at most.

    MCLMC does this for every sampler, because a Metropolis test rejects nearly every step of a descent.
    """
    coldest = target_at(model.noise_var)
    d, dtype = coldest.data.X.shape[1], coldest.readouts.dtype.name
    hottest = max(min(float(np.var(y)), _HOTTEST * model.power), model.noise_var)
    levels = 1 + int(np.log(hottest / model.noise_var) / np.log(_COOLING))
    levels = int(np.clip(budget / (len(rngs) * _DRAWS * _GRADIENTS), 1, levels))
    tuning = Tuning(_FIRST_STEP, length_for("mclmc", 1.0))
    walkers = [Walker("mclmc", tuning, rng) for rng in rngs]
    rows = [model.draw_prior(d, rng) for rng in rngs]

    with jax_threads(len(rngs), dtype) as each:
        for noise_var in np.geomspace(model.noise_var, hottest, levels)[::-1]:
            rows = each(_walk, walkers, rows, [target_at(noise_var)] * len(rows))
            rows = _without_stragglers(rows, np.array([walker.logdensity for walker in walkers]))
    return np.array(rows), sum(walker.gradients for walker in walkers)


def _without_stragglers(rows: list[np.ndarray], logdensities: np.ndarray) -> list[np.ndarray]:
    """A chain that is trapped far below the best takes the best one's place, lest it pass for a hard phase."""
    fluctuation = np.sqrt(rows[0].size / 2)  # of the log density within one mode
    best = int(logdensities.argmax())
    is_trapped = logdensities < logdensities[best] - _TRAPPED * fluctuation
    return [rows[best] if trapped else own for own, trapped in zip(rows, is_trapped, strict=True)]


def _walk(walker: Walker, rows: np.ndarray, target: PosteriorTarget) -> np.ndarray:
    dtype = target.readouts.dtype.name
    walker.place(np.asarray(target.position_of(rows.astype(dtype))), dtype)
    return walker.walk(target, _DRAWS)[-1]
