"""Growing a network feature by feature: seekers or candidates propose, and sampling decides."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_fl.model import Activation, Network, get_activation, refit
from bayes_fl.numerics import Blocks, ThreadMap, block_size, to_blocks, unit_rows
from bayes_fl.search._candidates import CANDIDATES, Candidates, Proposals
from bayes_fl.search._evidence import Kernel
from bayes_fl.search._messages import DIRECT, ROAMING, SEEKERS, Manner, seek
from bayes_fl.search._network_chain import MIN_NOISE, NetworkChain, with_units
from bayes_fl.search._work import Work

CHAINS = 2
_SAME = 0.5  # directions with a larger absolute cosine are one feature
_SETTLED = 0.5  # a row whose mean has a larger squared norm has settled
_EXCESS = 1.5
_TRUSTED = 5.0  # nats of evidence
_QUICK, _THOROUGH = 8, 32  # draws of one search; half as many if the linear term leads it
SETTLING = 16  # draws of the network after a change
_BURN_IN = 8
_SEEKS = 2  # direct ones in a row that bring nothing, before the seekers roam
_ROAMS = 3  # of each chain's seekers, whose finds are sampled together
_CLEAR = 2.5  # times the freezing ratio, from which a feature is taken out of the residual before it is sampled


class Summary(NamedTuple):
    """Each unit, over the draws of both chains."""

    rows: np.ndarray
    agreement: np.ndarray  # the overlap between the two chains' mean directions
    evidence: np.ndarray

    @property
    def trusted(self) -> np.ndarray:
        return (self.evidence > _TRUSTED) & (self.agreement > _SETTLED)


class Stage(NamedTuple):
    """The mean network after some of the work."""

    passes: int
    flops: float
    network: Network


def average(networks: list[Network]) -> Network:
    """The network whose output is the mean of theirs."""
    rows, readouts = (
        np.vstack([one.rows for one in networks]),
        np.concatenate([one.readouts for one in networks]),
    )
    linear, intercept = (
        np.mean([one.linear for one in networks], axis=0),
        np.mean([one.intercept for one in networks]),
    )
    return Network(rows, readouts / len(networks), networks[0].activation, linear, float(intercept))


class Growth:
    """For inputs and labels of unit variance. The networks have a free linear term, and units with no linear part."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        activation: Activation,
        rng: np.random.Generator,
        each: ThreadMap,
    ) -> None:
        self._slope, activation = (
            float(activation.hermite[1]),
            get_activation(activation, remove_linear=True),
        )
        # With an even part, a row's sign is unknown, and so is its share of the linear term.
        self._has_lead = activation.is_odd and abs(self._slope) > 1e-6
        self.haste = 2 if self._has_lead else 1  # by which searches and settling are shortened
        self._X, self._y, self._activation, self._each = X, y, activation, each
        self._data, self._kernel = to_blocks(X, y, "float32", block_size(512)), Kernel(activation)
        linear = refit(X, y, np.empty((0, X.shape[1])), activation)
        self._residual = y - linear.predict(X)
        self.chains = [
            NetworkChain(self._data, linear, self._residual.var(), child)
            for child in rng.spawn(CHAINS)
        ]
        self._candidates = [
            Candidates(activation, len(X), X.shape[1], child) for child in rng.spawn(CHAINS)
        ]
        self._known, self._linear = np.empty((0, X.shape[1])), linear.linear
        self._rng = rng
        self.work = Work(X.size)
        self.stages: list[Stage] = []
        self._trusted = 0

    def seek(self, most: int, patience: int) -> bool:
        """Add the features that message passing finds, for inputs from N(0, I). False if the activation has no lead."""
        if not self._has_lead:
            return False
        rngs = self._rng.spawn(CHAINS)
        record = 0
        for propose, tries in ((self._pursue, _SEEKS), (self._roam, patience)):
            idle = 0
            while idle < tries and self._has_room(most):
                count = self._try(propose(most - len(self._known), rngs))
                idle = 0 if count > record else idle + 1
                record = max(record, count)
        return True

    def grow(self, most: int, patience: int, thorough: bool = False) -> None:
        """Add features until there are `most`, or `patience` thorough searches in a row have brought none."""
        idle, record = 0, self._trusted
        while idle < patience + (not thorough) and self._has_room(most):
            draws = (_THOROUGH if thorough else _QUICK) // self.haste
            count = self._try(self._propose(draws)[: most - len(self._known)])
            if count > record:
                record, idle = count, 0
            elif thorough:
                idle += 1
            else:
                thorough = True
        # A unit that fits only noise can outlast a short settling.
        if self._has_lead and len(self._known) and not self.work.is_spent:
            self.prune(self.sample(SETTLING))

    def sample(self, draws: int) -> list[list[Network]]:
        """The next draws of each chain, less the first few."""
        before = sum(chain.gradients for chain in self.chains)
        drawn = self._each(lambda chain: chain.sample(draws), self.chains)
        self.work.add(
            sum(chain.gradients for chain in self.chains) - before,
            len(self.chains[0].network.rows) + 1,
        )
        first = min(draws // 2, _BURN_IN)
        return [chain[first:] for chain in drawn]

    def affordable(self, draws: int, budget: float) -> int:
        """As many of these draws as the rest of the `budget` pays for at the present step, and at least a settling."""
        each = sum(chain.gradients_per_draw for chain in self.chains)
        return int(np.clip((budget - self.work.passes) / each, SETTLING // 2, draws))

    def add_tail(self, count: int) -> None:
        for chain in self.chains:
            chain.add_tail(count)

    def summarise(self, draws: list[list[Network]]) -> Summary:
        (n, d), rows = (
            self._X.shape,
            np.array([[network.rows for network in chain] for chain in draws]),
        )
        strengths = np.array([self._strengths(chain) for chain in draws])
        if self.chains[
            0
        ].has_tail:  # each chain has put the tail's features in units of its own choice
            order, signs = self._matching(*unit_rows(rows).mean(axis=1))
            rows[1], strengths[1] = rows[1][:, order] * signs[:, None], strengths[1, order]
        first, second = unit_rows(rows).mean(axis=1)
        snr = (
            n
            / d
            * strengths.mean(axis=0) ** 2
            / np.mean([chain.noise_var for chain in self.chains])
        )
        return Summary(
            rows.mean(axis=(0, 1)), np.sum(first * second, axis=1), self._kernel.evidence(snr, d)
        )

    def _matching(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order and the signs that bring the `second` rows nearest to the `first`."""
        overlaps = first @ second.T
        signs = np.sign(overlaps) if self._kernel.is_even else np.ones_like(overlaps)
        chosen = linear_sum_assignment(overlaps * signs, maximize=True)
        return chosen[1], signs[chosen]

    def prune(self, draws: list[list[Network]]) -> int:
        """Drop the units that are weak, unsettled or repeat another, and update the residual. Counts the trusted."""
        units = self.summarise(draws)
        order = np.argsort(-units.evidence)
        order = order[(units.evidence[order] > 0) & (units.agreement[order] > _SETTLED)]
        kept = order[_distinct(unit_rows(units.rows[order]), 0, 0.8)]

        def only_kept(network: Network) -> Network:
            return with_units(network, network.rows[kept], network.readouts[kept])

        for chain in self.chains:
            chain.network = only_kept(chain.network)
        self._known = unit_rows(units.rows[kept])
        means = [average([only_kept(network) for network in chain[::2]]) for chain in draws]
        self._residual = self._y - np.mean(
            self._each(lambda mean: mean.predict(self._X), means), axis=0
        )
        self._linear = np.mean(
            [mean.linear - self._slope * mean.readouts @ mean.rows for mean in means], axis=0
        )
        self.stages.append(Stage(self.work.passes, self.work.flops, average(means)))
        self._trusted = int(units.trusted[kept].sum())
        return self._trusted

    def impose(self, readouts: np.ndarray, noise_var: float) -> None:
        """Give each unit the nearest of the known readouts, one to one. Readouts left over count as noise.

        The ranks need not be consecutive, so a missed feature does not shift the later ones. Units left over go.
        """
        odd = self._activation.is_odd
        for chain, draws in zip(self.chains, self.sample(SETTLING), strict=True):
            strengths = self._strengths(draws)
            sizes, known = (np.abs(strengths), np.abs(readouts)) if odd else (strengths, readouts)
            gaps = (sizes[:, None] - known) ** 2 - sizes[
                :, None
            ] ** 2  # less the cost of dropping the unit
            units, ranks = linear_sum_assignment(gaps)
            chosen = np.copysign(readouts[ranks], strengths[units]) if odd else readouts[ranks]
            left_over = self._kernel.power * max(0.0, readouts @ readouts - chosen @ chosen)
            chain.network = with_units(chain.network, chain.network.rows[units], chosen)
            chain.noise_var, chain.fixed = max(noise_var + left_over, MIN_NOISE), True

    def _strengths(self, draws: list[Network]) -> np.ndarray:
        """The readouts of equal power for rows of norm 1, since a row's norm trades off against its readout."""
        readouts = np.mean([network.readouts for network in draws], axis=0)
        if not readouts.size:
            return readouts
        norms = np.mean([np.linalg.norm(network.rows, axis=1) for network in draws], axis=0)
        powers = np.sum(self._activation.scaled_hermite(norms)[:, 2:] ** 2, axis=1)
        return readouts * np.sqrt(powers / self._kernel.power)

    def _has_room(self, most: int) -> bool:
        return (
            len(self._known) < most
            and self._residual.var() > 2 * MIN_NOISE
            and not self.work.is_spent
        )

    def _try(self, proposed: np.ndarray) -> int:
        """Let these directions join the network. Counts the units that are then trusted, or 0 if none was proposed."""
        if not len(proposed):
            return 0
        self._add(proposed)
        return self.prune(self.sample(SETTLING // self.haste))

    def _to_search(self, residual: np.ndarray, linear: np.ndarray) -> tuple[Blocks, np.ndarray]:
        """The residual at unit variance, and the lead."""
        labels = np.zeros(self._data.y.shape, np.float32)
        labels.reshape(-1)[: len(self._y)] = (residual - residual.mean()) / residual.std()
        # The linear term that the units leave is the slope times the sum of the other features' rows and readouts.
        size = self._has_lead * self._slope * residual.std() / (linear @ linear + 1e-30)
        return self._data._replace(y=jax.device_put(labels)), size * linear

    def _pursue(self, room: int, rngs: list[np.random.Generator]) -> np.ndarray:
        """New directions by seekers. The strongest feature draws them all, so a clear one is taken out for the next."""
        n, d = self._X.shape
        residual, linear, directions = self._residual, self._linear, self._known
        while len(directions) - len(self._known) < room and not self.work.is_spent:
            pooled = np.vstack([directions, self._sought(residual, linear, DIRECT, rngs)])
            if not len(new := pooled[_distinct(pooled, len(directions), _SAME)]):
                break
            directions = np.vstack([directions, new])
            outputs = self._activation(self._X @ new.T.astype(self._X.dtype)).astype(float)
            readouts = np.linalg.lstsq(outputs, residual)[0]
            residual = residual - outputs @ readouts
            linear = linear - self._slope * readouts @ new
            if n / d * np.max(readouts**2) < _CLEAR * self._kernel.freezing * residual.var():
                break
        for chain in (
            self.chains
        ):  # the weaker new units would melt in the noise that the stronger ones now explain
            chain.noise_var = max(min(chain.noise_var, residual.var()), MIN_NOISE)
        return directions[len(self._known) :][:room]

    def _roam(self, room: int, rngs: list[np.random.Generator]) -> np.ndarray:
        found = [self._sought(self._residual, self._linear, ROAMING, rngs) for _ in range(_ROAMS)]
        pooled = np.vstack([self._known, *found])
        return pooled[_distinct(pooled, len(self._known), _SAME)][:room]

    def _sought(
        self,
        residual: np.ndarray,
        linear: np.ndarray,
        manner: Manner,
        rngs: list[np.random.Generator],
    ) -> np.ndarray:
        each = self._each(
            partial(seek, self._activation, *self._to_search(residual, linear), manner), rngs
        )
        self.work.add(sum(one.rounds for one in each), SEEKERS)
        return np.vstack([one.directions for one in each])

    def _propose(self, draws: int) -> np.ndarray:
        """New directions by candidates, the most promising first. Those that sat on one start afresh."""
        data, lead = self._to_search(self._residual, self._linear)
        before = sum(candidates.gradients for candidates in self._candidates)
        each = self._each(lambda candidates: candidates.search(data, lead, draws), self._candidates)
        self.work.add(
            sum(candidates.gradients for candidates in self._candidates) - before, CANDIDATES
        )
        seen = Proposals(*map(np.concatenate, zip(*each, strict=True)))
        met = np.sum(np.abs(seen.directions @ seen.directions.T) > _SAME, axis=1) > 1
        caught = (seen.persistence > _SETTLED) & (seen.excess > np.where(met, 0, _EXCESS))
        for candidates, chosen in zip(
            self._candidates, caught.reshape(CHAINS, CANDIDATES), strict=True
        ):
            candidates.restart(chosen)
        directions = np.vstack(
            [self._known, seen.directions[caught][np.argsort(-seen.excess[caught])]]
        )
        return directions[_distinct(directions, len(self._known), _SAME)]

    def _add(self, directions: np.ndarray) -> None:
        new = refit(self._X, self._residual, directions, self._activation, both_signs=False)
        for chain in self.chains:
            old = chain.network
            chain.network = with_units(
                old, np.vstack([old.rows, new.rows]), np.append(old.readouts, new.readouts)
            )


def _distinct(directions: np.ndarray, first: int, same: float) -> list[int]:
    """The indices, from `first` on, of the directions that repeat no earlier one that stays."""
    kept = list(range(first))
    for index in range(first, len(directions)):
        if np.all(np.abs(directions[kept] @ directions[index]) < same):
            kept.append(index)
    return kept[first:]
