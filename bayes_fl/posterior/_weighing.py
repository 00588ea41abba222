"""The chains measure the error within the states that they visit, and TAP weighs those states.

Let H_j be the mean function of a feature whose state is in doubt. A flip moves a draw f along H_j, so the products
E f H_j say which state f is in. They fix the part of either error that lies in the span of the H_j, and through the
residual noise they shift the rest. That *state part* is a control variate, whose mean TAP knows: replacing it by
its mean takes the flips out of a series. Chains that flip often enough to know the mean better keep their own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc import SIGNIFICANT, Draws, standard_error
from bayes_fl.model import Expansion, Network, expand
from bayes_fl.numerics import unit_rows
from bayes_fl.tap import Mixture, amplification, error_budget, interval_90
from bayes_fl.verdict import Finding

_DECIDED = 6.0  # nats, beyond which a flip is not expected
_SAME = 0.9  # the cosine above which two candidates count as one
_DEGREES = 16
_AMPLIFICATION_ERROR = 0.5  # relative to the shift that it makes


class StateUncertainty(NamedTuple):
    lowest: float  # the error at any plausible weights of the phases
    highest: float
    variance: float  # relative to the squared error


def error_series(pairs: np.ndarray) -> np.ndarray:
    """The mean over pairs of different chains, of shape (1, draw), for `pairs` of shape (chain, draw, chain)."""
    first, second = np.triu_indices(len(pairs), 1)
    return pairs[first, :, second].mean(axis=0, keepdims=True)


class Weighing(NamedTuple):
    """What TAP says of the features in doubt. Every field is an array, so that a checkpoint can keep it."""

    directions: np.ndarray  # (doubtful, d)
    series: np.ndarray  # (doubtful, degree): the Hermite coefficients of H_j, from degree 2
    held: np.ndarray  # the probability of each
    expected: np.ndarray  # E f H_j for the posterior mean
    aligned: np.ndarray  # and for the teacher
    in_doubt: np.ndarray  # of the teacher's features, those whose flips are accounted for
    amplification: (
        np.ndarray
    )  # a change of the unexplained power changes the error by this much more, relatively
    variance: np.ndarray  # of the state part's mean, relative to the squared error
    other_phases: (
        np.ndarray
    )  # what they add to the error: at TAP's weights, at least, at most; and to half Gibbs
    cautions: np.ndarray  # TAP's own

    def products(self, networks: Expansion) -> np.ndarray:
        """E f H_j, of shape (batch, doubtful)."""
        return _products(networks, self.directions, self.series)

    def apply(self, draws: Draws) -> Draws:
        """The draws with both errors weighed. Those of the chains alone stay, as `unweighed_...`."""
        plain = {name: draws[name] for name in ("error", "half_gibbs_error")}
        shifts = self._shifts(draws) if self.needed(draws) else (0.0, 0.0)
        weighed = {
            name: series + shift
            for (name, series), shift in zip(plain.items(), shifts, strict=True)
        }
        return draws | weighed | {f"unweighed_{name}": series for name, series in plain.items()}

    def needed(self, draws: Draws) -> bool:
        """False once the chains know the state part twice as precisely as TAP does."""
        return not 4 * self._own_variance(draws) < self.variance * draws["spread"].mean() ** 2

    def interval(self, draws: Draws, error: float, se: float) -> tuple[float, float]:
        """For the weighed `error`, whose Monte Carlo error is `se`."""
        if not self.needed(draws):
            return interval_90(error, error, (se**2 + self._unvisited(draws)) / error**2)
        states = self.uncertainty(draws, error)
        return interval_90(states.lowest, states.highest, (se / error) ** 2 + states.variance)

    def uncertainty(self, draws: Draws, error: float) -> StateUncertainty:
        """What the weights leave uncertain in the weighed `error`."""
        indirect = _AMPLIFICATION_ERROR * self._indirect(draws).mean()
        variance = (indirect / error) ** 2 + (float(self.variance) if self.held.size else 0.0)
        shift, least, most, _ = self.other_phases
        return StateUncertainty(max(error - shift + least, 0), error - shift + most, variance)

    def pair_shifts(self, draws: Draws) -> np.ndarray:
        """What the weighing adds to E (f_a - f_teacher)(f_b - f_teacher), of shape (chain a, draw, chain b)."""
        inverse = np.linalg.inv(self._gram)
        residuals = draws["products"] - self.aligned
        expected = self.expected - self.aligned
        state_part = np.einsum("atj,btj->atb", residuals @ inverse, residuals)
        indirect = self._indirect(draws)
        indirect_of_pairs = (indirect[:, :, None] + indirect.T[None]) / 2
        return expected @ inverse @ expected - state_part + indirect_of_pairs + self.other_phases[0]

    def faults(self, draws: Draws) -> Iterator[Finding]:
        """Takes the draws that `apply` returns."""
        change = (draws["error"] - draws["unweighed_error"]).mean() - self.other_phases[0]
        spread = draws["spread"].mean()
        if self.needed(draws) and change**2 > SIGNIFICANT**2 * (
            self._own_variance(draws) + self.variance * spread**2
        ):
            yield Finding(
                "states",
                f"the chains hold other states than TAP expects, which changes the error by {change / spread:+.0%}",
            )

    def _shifts(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        # A draw has the same power in every state, so a flip changes only its product with the teacher.
        half_gibbs = (draws["products"] - self.expected) @ np.linalg.solve(self._gram, self.aligned)
        return error_series(self.pair_shifts(draws)), half_gibbs + self._indirect(
            draws
        ) + self.other_phases[3]

    def _indirect(self, draws: Draws) -> np.ndarray:
        gram = self._gram  # the weights count a function that several H_j share only once
        return (
            self.amplification
            * (draws["products"] - self.expected)
            @ np.linalg.solve(gram, np.diag(gram))
        )

    @property
    def _gram(self) -> np.ndarray:
        degrees = np.arange(2, _DEGREES)
        cosines = (self.directions @ self.directions.T)[..., None]
        return np.einsum("il,jl,ijl->ij", self.series, self.series, cosines**degrees)

    def _own_variance(self, draws: Draws) -> float:
        """Of the chains' own estimate of the state part; infinite while they cannot tell."""
        found, gram = draws["products"], self._gram
        # The state part is one series. Only each feature's own shows that two chains are stuck in different states.
        slopes = np.linalg.solve(
            gram, 2 * (found.mean(axis=(0, 1)) - self.aligned) - self.amplification * np.diag(gram)
        )
        by_feature = sum(
            (slope * standard_error(found[..., j])) ** 2 for j, slope in enumerate(slopes)
        )
        variance = np.maximum(
            standard_error(self._shifts(draws)[0]) ** 2, by_feature
        ) + self._unvisited(draws)
        return (
            np.inf
            if np.isnan(variance) or np.ptp(self.other_phases[:3]) > np.sqrt(variance)
            else variance
        )

    def _unvisited(self, draws: Draws) -> float:
        """The variance that a standard error misses, because a feature has seldom or never flipped."""
        powers = np.sum(self.series**2, axis=1)
        shares = (draws["products"] - self.expected) / powers + self.held
        # A flip goes from one outer third to the other.
        sides = np.sign(np.round(1.5 * (2 * shares - 1))).transpose(2, 0, 1)
        flips = np.array(
            [sum(np.count_nonzero(np.diff(side[side != 0])) for side in chains) for chains in sides]
        )
        return float(
            (1 + self.amplification) ** 2
            * np.sum(powers**2 * self.held * (1 - self.held) / (1 + flips) ** 2)
        )


class AlwaysWeighed(Weighing):
    """For short chains, which never flip often enough to know the weights better than TAP does."""

    def needed(self, draws: Draws) -> bool:
        return True


def _products(networks: Expansion, directions: np.ndarray, series: np.ndarray) -> np.ndarray:
    cosines = networks.directions @ directions.T
    power, total = cosines.copy(), np.zeros((len(cosines), len(directions)))
    for degree in range(_DEGREES - 2):
        power *= cosines
        total += np.vecmat(networks.series[..., degree], power) * series[:, degree]
    return total


def weigh(mixture: Mixture, teacher: Network, n: int, cautions: list[str]) -> Weighing:
    """For chains in the mixture's heaviest phase."""
    index = int(mixture.weights.argmax())
    phase, budget = mixture.phases[index], error_budget(mixture, teacher, n)
    found = phase.candidates
    # The likeliest of each group of near copies stands for it.
    order, same = (
        np.argsort(-found.held, kind="stable"),
        np.abs(found.directions @ found.directions.T) > _SAME,
    )
    leaders = np.array([j for rank, j in enumerate(order) if not same[j, order[:rank]].any()], int)
    held = np.minimum(same[leaders] @ found.held, 1)
    undecided = (np.abs(phase.log_odds) < _DECIDED)[found.sources] & (
        found.sources == np.arange(found.sources.size)
    )
    doubtful = (np.minimum(held, 1 - held) > np.exp(-_DECIDED)) | (same[leaders] @ undecided)
    whole = mixture.expand(phase, np.ones_like(found.held)).units(leaders[doubtful])
    directions, series = whole.directions[0], whole.series[0, :, : _DEGREES - 2]

    in_doubt = np.zeros(len(teacher.rows), bool)
    in_doubt[np.abs(directions @ unit_rows(teacher.rows).T).argmax(axis=1)] = True
    in_doubt[found.sources[leaders[doubtful]]] = True
    half_gibbs = (budget.of_phases + [other.variance for other in mixture.phases]) / 2
    others = np.array([budget.error, budget.lowest, budget.highest]) - budget.of_phases[index]
    return Weighing(
        directions=directions,
        series=series,
        held=held[doubtful],
        expected=_products(mixture.expand(phase), directions, series)[0],
        aligned=_products(expand(teacher), directions, series)[0],
        in_doubt=in_doubt,
        amplification=np.array(amplification(mixture, phase)),
        variance=np.array(budget.between_states),
        other_phases=np.append(others, mixture.weights @ half_gibbs - half_gibbs[index]),
        cautions=np.array(cautions, str),
    )
