"""The one chain of a blind student, for any architecture and any likelihood.

It works in *rounds*. Each measures the curvature where the chain stands, moves the weights by MCLMC
in the coordinates which that gives, and then draws the prior's scales and the noise given the
weights. A chain that begins with all of the labels as noise so cools itself as it learns.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from bayes_fl.density import GaussianPosterior, Targets
from bayes_fl.mcmc import Tuning, Walker
from bayes_fl.model import KnownModel, ScaledModel
from bayes_fl.search._network_chain import MIN_NOISE

_STEPS = 6  # of MCLMC in a draw
GRADIENTS_OF_DRAW = 2 * _STEPS
_STEP_RANGE = (1e-4, 1.15)
_FIRST_STEP = 0.4
_NOISE_PROPOSALS = 3

# A deep network's curvature changes as its weights move along the directions that the data leave
# free, and that limits the step. The *damping* shortens those directions. It follows the step.
_GOOD_STEPS = (0.35, 0.55)
_DAMPING_RANGE = (1.0, 100.0)
_DAMPING_FACTOR = 1.3


class State(NamedTuple):
    """Where a chain stands. The model holds the scales and the noise."""

    model: KnownModel
    draw: np.ndarray

    def network(self) -> Any:
        """Return the network of this draw."""
        return self.model.network(self.draw)


class GibbsChain:
    """A chain on the data of the `targets`.

    Args:
        infers_noise: Otherwise the noise stays that of the first state.
        damping: The first one. It is 1 for a chain that begins near the posterior.

    Attributes:
        log_likelihood: That of the last draw.
    """

    def __init__(
        self,
        targets: Targets,
        state: State,
        rng: np.random.Generator,
        infers_noise: bool,
        damping: float = 1.0,
    ) -> None:
        self._targets = targets
        self._rng = rng
        self._infers_noise = infers_noise
        self._walker = Walker("mclmc", Tuning(_FIRST_STEP, length=0), rng, _STEP_RANGE)
        self.state = state
        self.damping = damping
        self.log_likelihood = -np.inf

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    def sample(self, draws: int, round_size: int) -> list[State]:
        """Return the next draws, in whole rounds."""
        return [state for _ in range(0, draws, round_size) for state in self._round(round_size)]

    def _round(self, draws: int) -> list[State]:
        model, draw = self.state
        target = self._targets.of(model).near(draw, damping=self.damping, rng=self._rng)
        walker = self._walker
        # A draw of MCLMC takes a third of its length.
        walker.tuning = walker.tuning._replace(length=3 * _STEPS * walker.tuning.step_size)
        walker.place(target.placed(draw), self._targets.dtype)
        records = walker.walk(target, draws).astype(float)
        self._adapt_damping(walker.tuning.step_size)

        noise_var = self._next_noise(target, walker.position)
        redrawn = model.redrawn(records[-1], self._rng) if isinstance(model, ScaledModel) else model
        self.state = State(replace(redrawn, noise_var=noise_var), records[-1])
        return [State(model, record) for record in records]

    def _adapt_damping(self, step: float) -> None:
        too_short, long_enough = _GOOD_STEPS
        if step < too_short:
            self.damping *= _DAMPING_FACTOR
        elif step > long_enough:
            self.damping /= _DAMPING_FACTOR
        self.damping = float(np.clip(self.damping, *_DAMPING_RANGE))

    def _next_noise(self, target: GaussianPosterior, position: np.ndarray) -> Any:
        """Return a draw of the noise variance, given the weights at this position."""
        noise_var = self.state.model.noise_var
        self.log_likelihood, spread, labels = map(np.asarray, _fit(target, position))
        if not self._infers_noise:
            return noise_var
        if target.likelihood.has_classes:
            return self._noise_by_metropolis(target, position)
        # This is exact for Gaussian noise. For another, it has the right centre.
        drawn = labels * spread / self._rng.chisquare(labels, np.shape(spread) or None)
        return np.maximum(drawn, MIN_NOISE)

    def _noise_by_metropolis(self, target: GaussianPosterior, position: np.ndarray) -> float:
        """Return the noise of classes, whose logarithm has a flat prior within a wide range."""
        noise_var = self.state.model.noise_var
        for _ in range(_NOISE_PROPOSALS):
            proposed = noise_var * np.exp(self._rng.normal() * 0.03 ** self._rng.random())
            other = replace(target, noise_var=np.asarray(proposed, self._targets.dtype))
            height = np.asarray(_fit(other, position)[0])
            is_in_range = MIN_NOISE < proposed < 1 / MIN_NOISE
            if is_in_range and height > self.log_likelihood - self._rng.exponential():
                noise_var = proposed
                self.log_likelihood = height
        return noise_var


@jax.jit
def _fit(target: GaussianPosterior, position: Array) -> tuple[Array, Array, Array]:
    """Return the log likelihood, and for each noise its labels' mean spread and their number."""
    point = target.decode(position)
    fit = target.fit(point)
    spread = target.noise_var + fit.spread / target.labels
    return target.log_likelihood(point, fit), spread, target.labels
