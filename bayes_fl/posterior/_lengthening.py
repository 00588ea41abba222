"""Running on until ArviZ's usual checks pass, where that is cheap.

The error's interval does not need chains that mix, but a reader who opens the draws expects them.
The cost is counted in work and not by the clock, so that a seed gives the same run on any machine.
"""

from dataclasses import dataclass

import numpy as np

from bayes_fl.mcmc import RunState, diagnose
from bayes_fl.posterior._collect import sided_draws
from bayes_fl.posterior._result import PER_CHAIN
from bayes_fl.posterior._side_history import RecordedStages
from bayes_fl.posterior._two_sides import Trust, estimate

# The limits of Vehtari and others (arXiv:1903.08008), which ArviZ's summary is read by.
_MAX_RHAT = 1.01
_MIN_ESS = 400
_KEPT = 1200  # draws of a chain. With fewer, the noise of R-hat alone can exceed its limit.
_OVERHEAD = 1e6  # what a gradient costs whatever its size, in the units of its work
_ON_TEST_INPUTS = 3  # times that, where each draw's error must be measured on test inputs
_ALLOWANCE = 3e11  # gradients times their cost, which is about a minute on one core
_FEWEST_GRADIENTS = 8000  # with which chains have been seen to pass


@dataclass(frozen=True, kw_only=True)
class LengthenedStages(RecordedStages):
    """Stages that go on doubling after the interval is final, if they can be expected to pass."""

    trust: Trust
    has_exact_errors: bool

    @property
    def _most_gradients(self) -> float:
        overhead = _OVERHEAD * (1 if self.has_exact_errors else _ON_TEST_INPUTS)
        return min(_ALLOWANCE / (self.trust.work + overhead), self.options.budget or np.inf)

    @property
    def _is_cheap(self) -> bool:
        return self._most_gradients >= _FEWEST_GRADIENTS

    def capacity(self, dimension: int) -> int:
        usual = super().capacity(dimension)
        return max(usual, min(_KEPT, self.options.max_draws)) if self._is_cheap else usual

    def is_finished(self, state: RunState) -> bool:
        if not super().is_finished(state):
            return False
        growth = self._growth_to_pass(state) if self._is_cheap else 0.0
        is_worth_it = growth > 1 and max(growth, 2) * state.gradients <= self._most_gradients
        return not is_worth_it

    def _growth_to_pass(self, state: RunState) -> float:
        """Return how many times longer the chains seem to need to be. It is NaN if one is stuck."""
        stage = self.stage(state)
        trust = self.trust
        found = estimate(stage, trust.weighing, trust.is_blind, trust.is_noiseless)
        draws = sided_draws(stage, trust, found)
        factors = []
        for name in set(PER_CHAIN) & set(draws) - {"weights"}:
            for series in np.moveaxis(draws[name].reshape(*draws[name].shape[:2], -1), -1, 0):
                _, _, bulk, rhat, tail = diagnose(series)
                # R-hat squared exceeds 1 by the inverse of a half chain's effective size.
                factors += [(rhat**2 - 1) / (_MAX_RHAT**2 - 1), _MIN_ESS / bulk, _MIN_ESS / tail]
        return float(np.max(factors))
