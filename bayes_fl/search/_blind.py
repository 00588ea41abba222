"""The blind student's work, from X and y to draws of its posterior.

1. With one hidden layer and one output, `Growth` finds features, and the chains begin at those. Any
   other chain begins in the prior.
2. The chains settle. A layer in which few units have fallen silent is widened, and they go on.
   Deep ones are then thinned out.
3. A chain that fits far worse than the best is put in that one's place.
4. The chains draw.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_fl.density import Targets, needed_units
from bayes_fl.likelihood import Likelihood
from bayes_fl.model import ScaledLayers, ScaledModel, average, refit
from bayes_fl.numerics import ThreadMap
from bayes_fl.search._evidence import UnitEvidence
from bayes_fl.search._gibbs import GRADIENTS_OF_DRAW, GibbsChain, Pace, State
from bayes_fl.search._growth import Growth, Snapshot, Work
from bayes_fl.search._network_chain import MIN_NOISE
from bayes_fl.search._resizing import from_features, widened, with_readouts

_SEARCH_SHARE = 0.6  # of a budget
_SPARE = 8  # units beside the features that were found
_KEPT_SPREADS = 3.0  # of a residual under heavy-tailed noise; the rest is cut off for the search
_FIRST_DAMPING = 30.0  # of a chain that begins in the prior
_ROOM = 0.2  # the share of a narrow layer's units that must be spare, or it is widened
_SQUEEZE = 0.7  # the factor for the units' scales while a deep chain is thinned out
_TRAPPED = 3.0  # standard deviations of the log likelihood
_SHORT_ROUND = 4  # draws
_LONG_ROUND = 8
_MANY_DRAWS = 128  # from which rounds are long


@dataclass
class BlindRun:
    """The chains of one fit. Inputs and labels have about unit variance, unless a prior has units.

    Attributes:
        each: It runs the chains side by side.
        budget: The most passes over the data, by all chains together.
        snapshots: The mean network after each step of the search.
    """

    X: np.ndarray
    y: np.ndarray
    rng: np.random.Generator
    each: ThreadMap
    infers_noise: bool
    budget: float = math.inf

    def __post_init__(self) -> None:
        self.work = Work(self.X.size)
        self.snapshots: list[Snapshot] = []
        self.chains: list[GibbsChain] = []
        self.began_in_prior = False

    def begin_in_prior(self, model: ScaledModel, chains: int) -> None:
        """Start so many chains that know nothing."""
        states = [State(model, model.first_draw(self.rng)) for _ in range(chains)]
        self.began_in_prior = True
        self._begin(states, Pace(damping=_FIRST_DAMPING))

    def begin_at_features(
        self,
        model: ScaledLayers,
        most: int,
        patience: int,
        spare: int | None,
        is_white: bool,
    ) -> None:
        """Search for at most so many features, and start two chains at them and `spare` units."""
        n, d = self.X.shape
        activation = model.architecture.activation
        labels = self.y
        if model.likelihood.has_outliers:
            linear = refit(self.X, tamed(labels, 0.0, model.likelihood), self.X[:0], activation)
            labels = tamed(labels, linear.predict(self.X), model.likelihood)
        growth = Growth(self.X, labels, activation, self.rng, self.each)
        growth.work.limit = _SEARCH_SHARE * self.budget
        # A feature has d + 1 weights, and the linear term as many.
        growth.search(min(most, n // (d + 1) - 1), patience, is_white)
        self.work = growth.work
        # The search takes classes for numbers, so its networks do not predict them.
        self.snapshots = growth.snapshots if model.likelihood.mean_is_output else []

        found = len(growth.chains[0].network.rows)
        width = found + spare if spare is not None else min(most, _usual_width(model, found))
        states = []
        for chain in growth.chains:
            noise_var = chain.noise_var if self.infers_noise else model.noise_var
            own = replace(model.resized([width + 1]), noise_var=noise_var)
            states.append(from_features(own, chain.network, self.rng))
        self._begin(states, Pace())

    def _begin(self, states: list[State], pace: Pace) -> None:
        targets = Targets(states[0].model, self.X, self.y, "float32", swaps=True)
        self.chains = [
            GibbsChain(targets, state, own, self.infers_noise, pace)
            for state, own in zip(states, self.rng.spawn(len(states)), strict=True)
        ]

    def sample(self, draws: int, share: float = 1.0) -> list[list[State]]:
        """Return each chain's next draws, or as many as this `share` of the budget left allows."""
        cost = GRADIENTS_OF_DRAW * len(self.chains)
        affordable = share * (self.budget - self.work.passes) / cost
        draws = int(np.clip(affordable, 1, draws))
        round_size = _LONG_ROUND if draws >= _MANY_DRAWS else _SHORT_ROUND
        before = sum(chain.gradients for chain in self.chains)
        drawn = self.each(lambda chain: chain.sample(draws, round_size), self.chains)
        passes = sum(chain.gradients for chain in self.chains) - before
        self.work.add(passes, units=drawn[0][0].draw.size / self.X.shape[-1])
        return drawn

    def settle(self, draws: int, bounds: Sequence[int] = ()) -> list[list[State]]:
        """Return the last draws of chains that have settled, in layers of at most these widths."""
        drawn = self.sample(draws, share=1 / 3)
        while bounds and self.work.passes < self.budget / 2 and self._widen(bounds):
            drawn = self.sample(draws, share=1 / 3)
        return drawn

    def thin_out(self, draws: int) -> list[list[State]]:
        """Hasten the silencing of surplus units, and return the draws after the chains recover.

        A deep chain sheds them only over many thousands of gradients. Under a narrower prior they
        go at once, while the units that the data hold stay.
        """
        for squeeze in (_SQUEEZE, 1.0):
            for chain in self.chains:
                chain.squeeze = squeeze
            drawn = self.sample(draws, share=1 / 4)
        return drawn

    def needed(self) -> np.ndarray:
        """Return the number of units that each chain needs, with the shape (chain, layer)."""
        of_chains = [self.usefulness(chain.state) for chain in self.chains]
        return np.array([[np.sum(ratios > 1) for ratios in layers] for layers in of_chains])

    def usefulness(self, state: State) -> list[np.ndarray]:
        """Return for each layer of a perceptron the ratios that `needed_units` describes."""
        assert isinstance(state.model, ScaledLayers)
        return needed_units(state.model, state.draw, self.X, self.rng)

    def _widen(self, bounds: Sequence[int]) -> bool:
        """Double each layer that is crowded, and return whether there was one."""
        model = self.chains[0].state.model
        assert isinstance(model, ScaledLayers)
        widths = np.array(model.widths)
        units = widths - model.architecture.linear_last
        is_crowded = units - self.needed().mean(axis=0) < np.minimum(_ROOM * units, _SPARE / 2)
        wider = np.where(is_crowded, np.clip(bounds, widths, 2 * widths), widths)
        if np.array_equal(wider, widths):
            return False
        for chain in self.chains:
            chain.state = widened(chain.state, wider.tolist(), self.rng)
        return True

    def replace_stragglers(self) -> None:
        """Put each chain that is trapped in the place of the one that fits best."""
        best = max(self.chains, key=lambda chain: chain.log_likelihood)
        determined = min(best.state.draw.size, self.y.size)
        lowest = best.log_likelihood - _TRAPPED * math.sqrt(determined / 2)
        for chain in self.chains:
            if chain.log_likelihood < lowest:
                chain.state = best.state

    def impose_noise(self, noise_var: float | np.ndarray) -> None:
        """Go on with the known noise. Chains that began with so little would have been trapped."""
        self.infers_noise = False
        states = [chain.state for chain in self.chains]
        known = [State(replace(model, noise_var=noise_var), draw) for model, draw in states]
        self._begin(known, self.chains[0].pace)

    def impose_readouts(
        self, draws: list[list[State]], readouts: np.ndarray, noise_var: float
    ) -> None:
        """Go on from these draws of one layer with the known readouts and noise."""
        self.infers_noise = False
        networks = [[state.network() for state in chain[len(chain) // 2 :]] for chain in draws]
        self._begin(
            [with_readouts(own, readouts, noise_var, self.X, self.y) for own in networks], Pace()
        )

    def keep_snapshot(self, draws: list[list[State]]) -> None:
        """Add the mean of each chain's last few draws to the snapshots."""
        networks = [state.network() for chain in draws for state in chain[-_SHORT_ROUND:]]
        self.snapshots.append(Snapshot(self.work.passes, self.work.flops, average(networks)))


def _usual_width(model: ScaledLayers, found: int) -> int:
    """Return the units for so many features. With the linear one they are a multiple of 8.

    Features that are too weak to be found still have a quadratic part, if the activation has one.
    Many spare units can learn that together.
    """
    is_quadratic = UnitEvidence(model.architecture.activation).is_quadratic
    spare = max(_SPARE, 2 * model.d // 3) if is_quadratic else _SPARE
    return _SPARE * round((found + spare + 1) / _SPARE) - 1


def tamed(y: np.ndarray, fitted: np.ndarray | float, likelihood: Likelihood) -> np.ndarray:
    """Return the labels with outliers drawn in towards a fit, as a least-squares search needs."""
    centre, spread = np.apply_along_axis(likelihood.label_scale, 0, y - fitted)
    reach = _KEPT_SPREADS * spread
    return np.clip(y, fitted + centre - reach, fitted + centre + reach)


def first_noise(y: np.ndarray, likelihood: Likelihood) -> float | np.ndarray:
    """Return the noise variance of each output if all of the labels were noise."""
    _, spread = np.apply_along_axis(likelihood.label_scale, 0, y)
    return np.maximum(spread**2, MIN_NOISE)
