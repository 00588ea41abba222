"""Starts that have never seen the teacher: draws from the prior, cooled slowly to the posterior.

A chain that is dropped into the posterior from the prior freezes among false features. So it first
samples a model that assumes far more noise, and finds the features one by one as that noise falls.
MCLMC does this for every sampler, because a Metropolis test rejects nearly every step of a descent.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.density._targets import GaussianPosterior, Targets
from bayes_fl.likelihood import Softmax
from bayes_fl.mcmc import Tuning, Walker, length_for
from bayes_fl.numerics import jax_threads

_COOLING = 1.5  # the factor by which the noise variance falls
_HOTTEST = 20.0  # times the variance of f, at most: heavy tails can give the labels any variance
_DRAWS = 4  # at each noise variance
_GRADIENTS = 14  # of a draw, roughly
_FIRST_STEP = 0.5
_TRAPPED = 5.0  # standard deviations of the log density


class Annealed(NamedTuple):
    draws: np.ndarray  # one for each chain
    gradients: int


def anneal(
    targets: Targets, y: np.ndarray, rngs: list[np.random.Generator], budget: float
) -> Annealed:
    """Return a chain's draw for each of the `rngs`, after about `budget` gradients at most."""
    model = targets.model
    spread = 1.0 if isinstance(model.likelihood, Softmax) else float(np.var(y))
    hottest = max(min(spread, _HOTTEST * model.power), model.noise_var)
    wanted = 1 + int(np.log(hottest / model.noise_var) / np.log(_COOLING))
    levels = int(np.clip(budget / (len(rngs) * _DRAWS * _GRADIENTS), 1, wanted))
    tuning = Tuning(_FIRST_STEP, length_for("mclmc", 1.0))
    walkers = [Walker("mclmc", tuning, rng) for rng in rngs]
    draws = [model.draw_prior(rng) for rng in rngs]

    def walk(walker: Walker, draw: np.ndarray, target: GaussianPosterior) -> np.ndarray:
        walker.place(target.placed(draw), targets.dtype)
        return walker.walk(target, _DRAWS)[-1]

    with jax_threads(len(rngs), targets.dtype) as each:
        for noise_var in np.geomspace(model.noise_var, hottest, levels)[::-1]:
            draws = each(walk, walkers, draws, targets.near_each(draws, noise_var))
            draws = _without_stragglers(draws, np.array([one.logdensity for one in walkers]))
    return Annealed(np.array(draws), sum(walker.gradients for walker in walkers))


def _without_stragglers(draws: list[np.ndarray], logdensities: np.ndarray) -> list[np.ndarray]:
    """Return the best draw in place of any that is trapped, lest that pass for a hard phase."""
    fluctuation = np.sqrt(draws[0].size / 2)  # of the log density within one mode
    best = int(logdensities.argmax())
    is_trapped = logdensities < logdensities[best] - _TRAPPED * fluctuation
    return [draws[best] if trapped else own for own, trapped in zip(draws, is_trapped, strict=True)]
