"""The one chain of a blind student, for any architecture and any likelihood.

It works in *rounds*. Each measures the curvature where the chain stands, moves the weights by MCLMC
in the coordinates which that gives, and then draws the noise and the prior's scales given the
weights. A chain that begins with all of the labels as noise so cools itself as it learns.

The chain is not exact. MCLMC has no Metropolis test, and the coordinates depend on where a round
begins. The tests compare it with closed forms and with NUTS.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.density import GaussianPosterior, Targets
from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.mcmc import Tuning, Walker
from bayes_fl.model import KnownModel, ScaledModel
from bayes_fl.search._network_chain import MIN_NOISE

_STEPS = 6  # of MCLMC in a draw
GRADIENTS_OF_DRAW = 2 * _STEPS
_STEP_RANGE = (1e-4, 1.15)
# The energy error scatters widely between rounds. Its mean meets the target only with this margin.
_CAUTION = 0.85
_TRIES = 8
_NOISE_PROPOSALS = 3
_LONGEST_PROPOSAL = 10.0  # times the posterior's standard deviation of a Gaussian log noise
_FAR = 6.0  # in the same unit: a chain that is so far from the best noise is still cooling

# A deep network's curvature changes as its weights move along the directions that the data leave
# free, and that limits the step. The *damping* shortens those directions. It follows the step.
_GOOD_STEPS = (0.35, 0.55)
_DAMPING_RANGE = (1.0, 100.0)
_DAMPING_FACTOR = 1.3


class _Fit(NamedTuple):
    """How a draw fits. The mean `spread` is that of `Misfit`, over the `labels` of one noise."""

    log_likelihood: Any
    spread: Any
    labels: Any


class State(NamedTuple):
    """Where a chain stands. The model holds the scales and the noise."""

    model: KnownModel
    draw: np.ndarray

    def network(self) -> Any:
        """Return the network of this draw."""
        return self.model.network(self.draw)


class Pace(NamedTuple):
    """How a chain moves. A damping of 1 suits one that begins near the posterior."""

    step: float = 0.4
    damping: float = 1.0


class GibbsChain:
    """A chain on the data of the `targets`.

    Args:
        infers_noise: Otherwise the noise stays that of the first state.

    Attributes:
        log_likelihood: That of the last draw that it returned.
        squeeze: A factor for the units' scales as they are drawn. Only 1 samples the posterior.
        statistics: The sampler's, for each draw of the last round.
    """

    def __init__(
        self,
        targets: Targets,
        state: State,
        rng: np.random.Generator,
        infers_noise: bool,
        pace: Pace,
    ) -> None:
        self._targets = targets
        self._rng = rng
        self._infers_noise = infers_noise
        self._least_noise = MIN_NOISE if targets.dtype == "float32" else MIN_NOISE**2
        tuning = Tuning(pace.step, length=0)
        self._walker = Walker("mclmc", tuning, rng, _STEP_RANGE, caution=_CAUTION)
        self._damping = pace.damping
        self.state = state
        self.squeeze = 1.0
        self.log_likelihood = -np.inf

    @property
    def gradients(self) -> int:
        return self._walker.gradients

    @property
    def pace(self) -> Pace:
        return Pace(self._walker.tuning.step_size, self._damping)

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        return self._walker.statistics

    def sample(self, draws: int, round_size: int) -> list[State]:
        """Return the next draws, in whole rounds."""
        return [state for _ in range(0, draws, round_size) for state in self._round(round_size)]

    def _round(self, draws: int) -> list[State]:
        model, draw = self.state
        target = self._targets.of(model).near(draw, damping=self._damping, rng=self._rng)
        records = self._walk(target, draw, draws)
        self._adapt_damping()
        fit = _fit_at(target, self._walker.position)
        self.log_likelihood = fit.log_likelihood
        noise_var = self._next_noise(target, fit) if self._infers_noise else model.noise_var
        following = replace(model, noise_var=noise_var)
        if isinstance(following, ScaledModel):
            following = following.redrawn(records[-1], self._rng, self.squeeze)
        self.state = State(following, records[-1])
        return [State(model, record) for record in records]

    def _walk(self, target: GaussianPosterior, draw: np.ndarray, draws: int) -> np.ndarray:
        """Return the next draws. A walk whose step proves far too long is made again."""
        walker = self._walker
        start = target.placed(draw)
        for _ in range(_TRIES):
            # A draw of MCLMC takes a third of its length.
            walker.tuning = walker.tuning._replace(length=3 * _STEPS * walker.tuning.step_size)
            walker.place(start, self._targets.dtype)
            records = walker.walk(target, draws)
            if not walker.was_far_off:
                break
        return records.astype(float)

    def _adapt_damping(self) -> None:
        too_short, long_enough = _GOOD_STEPS
        if self.pace.step < too_short:
            self._damping *= _DAMPING_FACTOR
        elif self.pace.step > long_enough:
            self._damping /= _DAMPING_FACTOR
        self._damping = float(np.clip(self._damping, *_DAMPING_RANGE))

    def _next_noise(self, target: GaussianPosterior, fit: _Fit) -> Any:
        """Return a draw of the noise variance given the weights. Its logarithm's prior is flat."""
        likelihood = target.likelihood
        noise_var = self.state.model.noise_var
        shape = np.shape(noise_var) or None
        # This is exact for Gaussian noise. For another, it lies on the way to the best one.
        drawn = fit.labels * fit.spread / self._rng.chisquare(fit.labels, shape)
        usual_change = np.sqrt(2 / fit.labels)
        is_far = np.any(np.abs(np.log(drawn / noise_var)) > _FAR * usual_change)
        is_gaussian = getattr(likelihood, "base", likelihood) == GAUSSIAN
        if is_gaussian or (is_far and not likelihood.has_classes):
            return np.maximum(drawn, self._least_noise)

        height = fit.log_likelihood
        for _ in range(_NOISE_PROPOSALS):
            size = _LONGEST_PROPOSAL ** self._rng.random() * usual_change
            proposed = noise_var * np.exp(self._rng.normal(0, size, shape))
            other = replace(target, noise_var=np.asarray(proposed, self._targets.dtype))
            proposed_height = _fit_at(other, self._walker.position).log_likelihood
            is_in_range = np.all(np.abs(np.log(proposed)) < -np.log(self._least_noise))
            if is_in_range and proposed_height > height - self._rng.exponential():
                noise_var = proposed
                height = proposed_height
        return noise_var


def _fit_at(target: GaussianPosterior, position: np.ndarray) -> _Fit:
    return _Fit(*(np.asarray(part, float)[()] for part in _fit(target, position)))


@jax.jit
def _fit(target: GaussianPosterior, position: Array) -> _Fit:
    point = target.decode(position)
    fit = target.fit(point)
    spread = jnp.maximum(target.noise_var + fit.spread / target.labels, 1e-30)
    return _Fit(target.log_likelihood(point, fit), spread, target.labels)
