"""Starts that have never seen the teacher: draws from the prior, cooled slowly to the posterior.

A chain that is dropped into the posterior from the prior freezes among false features. So it first
samples a model that assumes far more noise, and finds the features one by one as that noise falls.
MCLMC does this for every sampler, because a Metropolis test rejects nearly every step of a descent.

With several outputs, the features that are still missing are a noise that is far larger in some
directions of the outputs than in others. So the assumed noise first follows the covariance of the
residuals. That keeps a strong feature from freezing on false states while the weak ones are found.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.density._exchanges import EXCHANGES, exchange_units
from bayes_fl.density._sorting import can_be_sorted, sorted_rows
from bayes_fl.density._targets import GaussianPosterior, Targets
from bayes_fl.likelihood import GAUSSIAN, Softmax
from bayes_fl.mcmc import Tuning, Walker, length_for
from bayes_fl.model import KnownPerceptron
from bayes_fl.numerics import jax_threads

_COOLING = 1.5  # the factor by which the noise variance falls
_HOTTEST = 20.0  # times the variance of f, at most: heavy tails can give the labels any variance
_DRAWS = 4  # at each noise variance
_GRADIENTS = 14  # of a draw, roughly
_FIRST_STEP = 0.5
_TRAPPED = 5.0  # standard deviations of the log density

# While the noise follows the residuals, it falls from this multiple of their covariance to 1.
_FIRST_MULTIPLE = 2.8
_FOLLOWING_LEVELS = 24
_WITHOUT_GUIDE = 5  # times as many, if no linear part leads the rows towards the features


class Annealed(NamedTuple):
    draws: np.ndarray  # one for each chain
    gradients: int


def anneal(targets: Targets, rngs: list[np.random.Generator], budget: float) -> Annealed:
    """Return a chain's draw for each of the `rngs`, after about `budget` gradients at most."""
    tuning = Tuning(_FIRST_STEP, length_for("mclmc", 1.0))
    walkers = [Walker("mclmc", tuning, rng, limits=targets.step_limits) for rng in rngs]
    model = targets.model
    draws = [model.draw_prior(rng) for rng in rngs]
    # The perceptron has swap moves of its own.
    exchanges = 0 if isinstance(model, KnownPerceptron) else EXCHANGES
    most_levels = budget / (len(rngs) * (_DRAWS * _GRADIENTS + exchanges))
    passes = 0

    def walk(
        walker: Walker, rng: np.random.Generator, draw: np.ndarray, target: GaussianPosterior
    ) -> np.ndarray:
        if exchanges:
            draw = exchange_units(target, draw, rng)
        if isinstance(model, KnownPerceptron) and can_be_sorted(model):
            draw = sorted_rows(model, draw, rng)
        walker.place(target.placed(draw), targets.dtype)
        return walker.walk(target, _DRAWS)[-1]

    with jax_threads(len(rngs), targets.dtype) as each:
        for of_chains in _levels(targets, draws, most_levels):
            moved = each(walk, walkers, rngs, draws, of_chains)
            passes += len(rngs) * exchanges
            draws[:] = _without_stragglers(moved, np.array([one.logdensity for one in walkers]))
    return Annealed(np.array(draws), passes + sum(walker.gradients for walker in walkers))


def _levels(
    targets: Targets, draws: list[np.ndarray], most: float
) -> Iterator[list[GaussianPosterior]]:
    """Yield the chains' targets at each noise. The caller keeps `draws` where the chains stand."""
    model = targets.model
    spread = 1.0 if isinstance(model.likelihood, Softmax) else float(np.var(targets.y))
    if isinstance(model, KnownPerceptron) and model.outputs > 1 and model.likelihood == GAUSSIAN:
        has_guide = model.activation.hermite[1] ** 2 > 0.01 * model.activation.variance
        count = int(min(_FOLLOWING_LEVELS * (1 if has_guide else _WITHOUT_GUIDE), most / 2))
        covariance = targets.residual_covariance(None)
        for multiple in np.geomspace(_FIRST_MULTIPLE, 1, count):
            yield [targets.with_noise(multiple * covariance)] * len(draws)
            covariances = map(targets.residual_covariance, draws)
            covariance = min(covariances, key=lambda one: np.linalg.slogdet(one).logabsdet)
        spread = float(np.diag(covariance).mean())
        most -= count

    if not isinstance(model, KnownPerceptron):
        # Its units are slower to trade places, so they must begin with nothing learned.
        spread *= max(1, targets.y.size / model.layout.size)
    hottest = max(min(spread, _HOTTEST * model.power), model.noise_var)
    wanted = 1 + int(np.log(hottest / model.noise_var) / np.log(_COOLING))
    for noise_var in np.geomspace(model.noise_var, hottest, int(np.clip(most, 1, wanted)))[::-1]:
        yield targets.near_each(draws, noise_var)


def _without_stragglers(draws: list[np.ndarray], logdensities: np.ndarray) -> list[np.ndarray]:
    """Return the best draw in place of any that is trapped, lest that pass for a hard phase."""
    fluctuation = np.sqrt(draws[0].size / 2)  # of the log density within one mode
    best = int(logdensities.argmax())
    is_trapped = logdensities < logdensities[best] - _TRAPPED * fluctuation
    return [draws[best] if trapped else own for own, trapped in zip(draws, is_trapped, strict=True)]
