"""The chains measure the error within the states that they visit, and TAP weighs those states.

Let H_j be the mean function of a feature whose state is in doubt. When that feature *flips*
between learned and unlearned, a draw f moves along H_j, so the products E f H_j say which state f
is in. They fix the part of either error that lies in the span of the H_j, and through the residual
noise they shift the rest. That *state part* is a control variate whose mean TAP knows: replacing it
by its mean takes the flips out of a series. Chains that flip often enough to know the mean better
keep their own.

TAP's whole predictor is no control variate here, because it biases the errors of dense teachers.
Nor do TAP's variances improve the whitening.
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
    """Return the mean over different chains as (1, draw), for `pairs` as (chain, draw, chain)."""
    first, second = np.triu_indices(len(pairs), 1)
    return pairs[first, :, second].mean(axis=0, keepdims=True)


class Weighing(NamedTuple):
    """What TAP says of the features in doubt. Every field is an array, for the checkpoint.

    Attributes:
        directions: Those of the H_j, with the shape (doubtful, d).
        series: Their Hermite coefficients from degree 2, with the shape (doubtful, degree).
        held: The probability that a draw holds each.
        expected: E f H_j for the posterior mean.
        aligned: E f H_j for the teacher.
        in_doubt: Whether the flips of each of the teacher's features are accounted for.
        amplification: A change of the unexplained power changes the error by this share more.
        variance: That of the state part's mean, relative to the squared error.
        other_phases: What they add to the error at TAP's weights, at least and at most, and then
            what they add to the half Gibbs error.
        cautions: TAP's own warnings.
    """

    directions: np.ndarray
    series: np.ndarray
    held: np.ndarray
    expected: np.ndarray
    aligned: np.ndarray
    in_doubt: np.ndarray
    amplification: np.ndarray
    variance: np.ndarray
    other_phases: np.ndarray
    cautions: np.ndarray

    @property
    def phase_shift(self) -> float:
        """What the other phases add to the error."""
        return float(self.other_phases[0])

    def products(self, networks: Expansion) -> np.ndarray:
        """Return E f H_j, with the shape (batch, doubtful)."""
        return _products(networks, self.directions, self.series)

    def apply(self, draws: Draws) -> Draws:
        """Return the draws with both errors weighed. The chains' own stay, as `unweighed_...`."""
        shifts = self._shifts(draws) if self.needed(draws) else (0.0, 0.0)
        weighed = dict(draws)
        for name, shift in zip(("error", "half_gibbs_error"), shifts, strict=True):
            weighed[name] = draws[name] + shift
            weighed[f"unweighed_{name}"] = draws[name]
        return weighed

    def needed(self, draws: Draws) -> bool:
        """Return False once the chains know the state part twice as precisely as TAP does."""
        return not 4 * self._own_variance(draws) < self.variance * draws["spread"].mean() ** 2

    def interval(self, draws: Draws, error: float, se: float) -> tuple[float, float]:
        """Return the 90% interval of the weighed `error`, whose Monte Carlo error is `se`."""
        if not self.needed(draws):
            return interval_90(error, error, (se**2 + self._unvisited(draws)) / error**2)
        states = self.uncertainty(draws, error)
        return interval_90(states.lowest, states.highest, (se / error) ** 2 + states.variance)

    def uncertainty(self, draws: Draws, error: float) -> StateUncertainty:
        """Return what the weights leave uncertain in the weighed `error`."""
        indirect = _AMPLIFICATION_ERROR * self._indirect(draws).mean()
        variance = (indirect / error) ** 2 + (float(self.variance) if self.held.size else 0.0)
        shift, least, most, _ = self.other_phases
        return StateUncertainty(max(error - shift + least, 0), error - shift + most, variance)

    def pair_shifts(self, draws: Draws) -> np.ndarray:
        """Return what the weighing adds to each P_ab, with the shape (chain, draw, chain)."""
        inverse = np.linalg.inv(self._gram)
        residuals = draws["products"] - self.aligned
        expected = self.expected - self.aligned
        state_part = np.einsum("atj,btj->atb", residuals @ inverse, residuals)
        indirect = self._indirect(draws)
        indirect_of_pairs = (indirect[:, :, None] + indirect.T[None]) / 2
        return expected @ inverse @ expected - state_part + indirect_of_pairs + self.phase_shift

    def faults(self, draws: Draws) -> Iterator[Finding]:
        """Yield a failure if the draws, as `apply` returns them, are far from what TAP expects."""
        change = (draws["error"] - draws["unweighed_error"]).mean() - self.phase_shift
        spread = draws["spread"].mean()
        variance = self._own_variance(draws) + self.variance * spread**2
        if self.needed(draws) and change**2 > SIGNIFICANT**2 * variance:
            yield Finding(
                "states",
                "the chains hold other states than TAP expects, "
                f"which changes the error by {change / spread:+.0%}",
            )

    def _shifts(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Return what the weighing adds to the error and to the half Gibbs error."""
        # A draw has the same power in every state, so a flip changes only its product with the
        # teacher.
        direct = (draws["products"] - self.expected) @ np.linalg.solve(self._gram, self.aligned)
        half_gibbs = direct + self._indirect(draws) + self.other_phases[3]
        return error_series(self.pair_shifts(draws)), half_gibbs

    def _indirect(self, draws: Draws) -> np.ndarray:
        """Return the shift of the rest of the error, through the residual noise."""
        gram = self._gram
        weights = np.linalg.solve(gram, np.diag(gram))  # what several H_j share counts only once
        return self.amplification * (draws["products"] - self.expected) @ weights

    @property
    def _gram(self) -> np.ndarray:
        """E H_i H_j."""
        degrees = np.arange(2, _DEGREES)
        cosines = (self.directions @ self.directions.T)[..., None]
        return np.einsum("il,jl,ijl->ij", self.series, self.series, cosines**degrees)

    def _own_variance(self, draws: Draws) -> float:
        """Return that of the chains' own state part, which is infinite while they cannot tell."""
        products = draws["products"]
        gram = self._gram
        # The state part is one series. Only each feature's own shows that two chains are stuck in
        # different states.
        offsets = 2 * (products.mean(axis=(0, 1)) - self.aligned)
        slopes = np.linalg.solve(gram, offsets - self.amplification * np.diag(gram))
        ses = [standard_error(products[..., j]) for j in range(len(slopes))]
        by_feature = np.sum((slopes * ses) ** 2)
        as_a_whole = standard_error(self._shifts(draws)[0]) ** 2
        variance = np.maximum(as_a_whole, by_feature) + self._unvisited(draws)
        phases_matter = np.ptp(self.other_phases[:3]) > np.sqrt(variance)
        return np.inf if np.isnan(variance) or phases_matter else variance

    def _unvisited(self, draws: Draws) -> float:
        """Return the variance that a standard error misses because a feature has seldom flipped."""
        powers = np.sum(self.series**2, axis=1)
        shares = (draws["products"] - self.expected) / powers + self.held
        sides = np.sign(np.round(1.5 * (2 * shares - 1)))  # a flip joins the two outer thirds
        flips = np.zeros(len(powers))
        for chain, feature in np.ndindex(len(sides), len(powers)):
            visited = sides[chain, :, feature]
            flips[feature] += np.count_nonzero(np.diff(visited[visited != 0]))
        variances = powers**2 * self.held * (1 - self.held) / (1 + flips) ** 2
        return float((1 + self.amplification) ** 2 * variances.sum())


class AlwaysWeighed(Weighing):
    """For short chains, which never flip often enough to know the weights better than TAP does."""

    def needed(self, draws: Draws) -> bool:
        return True


def _products(networks: Expansion, directions: np.ndarray, series: np.ndarray) -> np.ndarray:
    cosines = networks.directions @ directions.T
    power = cosines.copy()
    total = np.zeros((len(cosines), len(directions)))
    for degree in range(_DEGREES - 2):
        power *= cosines
        total += np.vecmat(networks.series[..., degree], power) * series[:, degree]
    return total


def weigh(mixture: Mixture, teacher: Network, n: int, cautions: list[str]) -> Weighing:
    """Return the weighing for chains in the mixture's heaviest phase."""
    index = int(mixture.weights.argmax())
    phase = mixture.phases[index]
    found = phase.candidates

    # The likeliest of each group of near copies stands for it.
    order = np.argsort(-found.held, kind="stable")
    same = np.abs(found.directions @ found.directions.T) > _SAME
    leaders = np.array([j for rank, j in enumerate(order) if not same[j, order[:rank]].any()], int)
    held = np.minimum(same[leaders] @ found.held, 1)
    is_its_own_source = found.sources == np.arange(found.sources.size)
    undecided = (np.abs(phase.log_odds) < _DECIDED)[found.sources] & is_its_own_source
    doubtful = (np.minimum(held, 1 - held) > np.exp(-_DECIDED)) | (same[leaders] @ undecided)
    functions = mixture.expand(phase, np.ones_like(found.held)).units(leaders[doubtful])
    directions = functions.directions[0]
    series = functions.series[0, :, : _DEGREES - 2]

    in_doubt = np.zeros(len(teacher.rows), bool)
    in_doubt[np.abs(directions @ unit_rows(teacher.rows).T).argmax(axis=1)] = True
    in_doubt[found.sources[leaders[doubtful]]] = True
    budget = error_budget(mixture, teacher, n)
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
