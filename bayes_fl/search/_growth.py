"""Growing a network feature by feature: seekers or candidates propose, and sampling decides.

Two chains sample the same units. A unit stays only if the data favour it over noise, and both
chains agree on its direction. What the units leave of the labels is the *residual*, in which the
next features are sought.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from bayes_fl.model import Activation, AnyNetwork, Network, average, get_activation, refit
from bayes_fl.numerics import Blocks, ThreadMap, block_size, to_blocks, unit_rows
from bayes_fl.search._candidates import CANDIDATES, Candidates, Proposals
from bayes_fl.search._evidence import UnitEvidence
from bayes_fl.search._messages import DIRECT, ROAMING, SEEKERS, Manner, seek
from bayes_fl.search._network_chain import MIN_NOISE, NetworkChain, with_units
from bayes_fl.search._units import SETTLED, ChainDraws, distinct, summarise

CHAINS = 2
SETTLING = 16  # draws of the network after a change
PATIENCE = 2  # long searches in a row that bring nothing
_BURN_IN = 8
_SAME = 0.5  # proposals with a larger absolute cosine are one feature
_EXCESS = 1.5  # that a candidate needs if no other has met it
_QUICK = 8  # draws of a short search by candidates
_THOROUGH = 32  # and of a long one
_SEEKS = 2  # direct ones in a row that bring nothing, before the seekers roam
_ROAMS = 3  # of each chain's seekers, whose finds are sampled together
_CLEAR = 2.5  # times the freezing ratio, from which a feature leaves the residual unsampled


@dataclass
class Work:
    """The passes over the data by all chains together, and the flops of their matrix products."""

    data_size: int  # n d
    passes: int = 0
    flops: float = 0.0
    limit: float = math.inf  # in passes

    def add(self, passes: int, units: float) -> None:
        self.passes += passes
        self.flops += 4.0 * passes * self.data_size * units

    @property
    def is_spent(self) -> bool:
        return self.passes >= self.limit


class Snapshot(NamedTuple):
    """The mean network after some of the work."""

    passes: int
    flops: float
    network: AnyNetwork


class Growth:
    """For inputs and labels of unit variance. The units have no linear part, which is fitted apart.

    Attributes:
        haste: The factor by which searches and settling are shortened if there is a lead.
        snapshots: One after each change of the units.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        activation: Activation,
        rng: np.random.Generator,
        each: ThreadMap,
    ) -> None:
        n, d = X.shape
        self._X = X
        self._y = y
        self._data = to_blocks(X, y, "float32", block_size(512))
        self._rng = rng
        self._each = each
        self._slope = float(activation.hermite[1])
        self._activation = get_activation(activation, remove_linear=True)
        self._unit = UnitEvidence(self._activation)
        # With an even part, a row's sign is unknown, and so is its share of the linear term.
        self._has_lead = self._activation.is_odd and abs(self._slope) > 1e-6
        self.haste = 2 if self._has_lead else 1

        self._known = np.empty((0, d))  # the units' directions
        self._trusted = 0
        linear = refit(X, y, self._known, self._activation)
        self._linear = linear.linear  # what the units do not account for
        self._residual = y - linear.predict(X)
        noise_var = self._residual.var()
        self.chains = [
            NetworkChain(self._data, linear, noise_var, own) for own in rng.spawn(CHAINS)
        ]
        self._candidates = [Candidates(self._activation, n, d, own) for own in rng.spawn(CHAINS)]
        self.work = Work(X.size)
        self.snapshots: list[Snapshot] = []

    def search(self, most: int, patience: int, is_white: bool) -> None:
        """Grow the network. Message passing is quicker, and leaves candidates the last features."""
        if not (is_white and self._has_lead):
            self.grow(most, patience * self.haste)  # shorter searches must not give up sooner
            return
        self.seek(most, patience)
        if patience:
            self.grow(most, patience, thorough=True)

    def seek(self, most: int, patience: int) -> None:
        """Add what message passing finds. It needs white inputs, and a lead."""
        rngs = self._rng.spawn(CHAINS)
        record = 0
        for propose, tries in ((self._pursue, _SEEKS), (self._roam, patience)):
            idle = 0
            while idle < tries and self._has_room(most):
                count = self._try(propose(most - len(self._known), rngs))
                idle = 0 if count > record else idle + 1
                record = max(record, count)

    def grow(self, most: int, patience: int, thorough: bool = False) -> None:
        """Add features until there are `most`, or `patience` long searches have brought none."""
        idle = 0
        record = self._trusted
        while idle < patience + (not thorough) and self._has_room(most):
            draws = (_THOROUGH if thorough else _QUICK) // self.haste
            count = self._try(self._propose(draws)[: most - len(self._known)])
            if count > record:
                record = count
                idle = 0
            elif thorough:
                idle += 1
            else:
                thorough = True
        # A unit that fits only noise can outlast a short settling.
        if self._has_lead and len(self._known) and not self.work.is_spent:
            self.prune(self.sample(SETTLING))

    def sample(self, draws: int) -> ChainDraws:
        """Return the next draws of each chain, less the first few."""
        before = sum(chain.gradients for chain in self.chains)
        drawn = self._each(lambda chain: chain.sample(draws), self.chains)
        spent = sum(chain.gradients for chain in self.chains) - before
        self.work.add(spent, units=len(self.chains[0].network.rows) + 1)
        first = min(draws // 2, _BURN_IN)
        return [chain[first:] for chain in drawn]

    def prune(self, draws: ChainDraws) -> int:
        """Drop the units that are weak, unsettled or repeated, and return how many are trusted."""
        noise_var = np.mean([chain.noise_var for chain in self.chains])
        units = summarise(draws, len(self._y), float(noise_var))
        kept = units.best_first(least_evidence=0)

        def only_kept(network: Network) -> Network:
            return with_units(network, network.rows[kept], network.readouts[kept])

        for chain in self.chains:
            chain.network = only_kept(chain.network)
        means = [average([only_kept(network) for network in chain[::2]]) for chain in draws]
        predictions = self._each(lambda mean: mean.predict(self._X), means)
        linear_terms = [mean.linear - self._slope * mean.readouts @ mean.rows for mean in means]
        self._known = unit_rows(units.rows[kept])
        self._residual = self._y - np.mean(predictions, axis=0)
        self._linear = np.mean(linear_terms, axis=0)
        self._trusted = units.best_first().size
        self.snapshots.append(Snapshot(self.work.passes, self.work.flops, average(means)))
        return self._trusted

    def _has_room(self, most: int) -> bool:
        is_unexplained = self._residual.var() > 2 * MIN_NOISE
        return len(self._known) < most and is_unexplained and not self.work.is_spent

    def _try(self, proposed: np.ndarray) -> int:
        """Let these directions join the network, and return how many units are then trusted."""
        if not len(proposed):
            return 0
        new = refit(self._X, self._residual, proposed, self._activation, both_signs=False)
        for chain in self.chains:
            rows = np.vstack([chain.network.rows, new.rows])
            readouts = np.append(chain.network.readouts, new.readouts)
            chain.network = with_units(chain.network, rows, readouts)
        return self.prune(self.sample(SETTLING // self.haste))

    def _to_search(self, residual: np.ndarray, linear: np.ndarray) -> tuple[Blocks, np.ndarray]:
        """Return the residual at unit variance, and the lead."""
        labels = np.zeros(self._data.y.shape, np.float32)
        labels.reshape(-1)[: len(self._y)] = (residual - residual.mean()) / residual.std()
        # What is left of the linear term is the slope times the other features' rows and readouts.
        size = self._has_lead * self._slope * residual.std() / (linear @ linear + 1e-30)
        return self._data._replace(y=jax.device_put(labels)), size * linear

    def _pursue(self, room: int, rngs: list[np.random.Generator]) -> np.ndarray:
        """Return new directions by seekers.

        The strongest feature draws them all, so a clear one is taken out before the next search.
        """
        n, d = self._X.shape
        residual = self._residual
        linear = self._linear
        directions = self._known
        while len(directions) - len(self._known) < room and not self.work.is_spent:
            new = _new_among(directions, self._sought(residual, linear, DIRECT, rngs))
            if not len(new):
                break
            directions = np.vstack([directions, new])
            outputs = self._activation(self._X @ new.T.astype(self._X.dtype)).astype(float)
            readouts = np.linalg.lstsq(outputs, residual)[0]
            residual = residual - outputs @ readouts
            linear = linear - self._slope * readouts @ new
            if n / d * np.max(readouts**2) < _CLEAR * self._unit.freezing * residual.var():
                break
        # The weaker new units would melt in the noise that the stronger ones now explain.
        for chain in self.chains:
            chain.noise_var = max(min(chain.noise_var, residual.var()), MIN_NOISE)
        return directions[len(self._known) :][:room]

    def _roam(self, room: int, rngs: list[np.random.Generator]) -> np.ndarray:
        """Return new directions by seekers that range widely."""
        found = [self._sought(self._residual, self._linear, ROAMING, rngs) for _ in range(_ROAMS)]
        return _new_among(self._known, np.vstack(found))[:room]

    def _sought(
        self,
        residual: np.ndarray,
        linear: np.ndarray,
        manner: Manner,
        rngs: list[np.random.Generator],
    ) -> np.ndarray:
        data, lead = self._to_search(residual, linear)
        of_chains = self._each(partial(seek, self._activation, data, lead, manner), rngs)
        self.work.add(sum(one.rounds for one in of_chains), SEEKERS)
        return np.vstack([one.directions for one in of_chains])

    def _propose(self, draws: int) -> np.ndarray:
        """Return new directions by candidates, the best first. Those that found one restart."""
        data, lead = self._to_search(self._residual, self._linear)
        before = sum(candidates.gradients for candidates in self._candidates)
        of_chains = self._each(lambda own: own.search(data, lead, draws), self._candidates)
        spent = sum(candidates.gradients for candidates in self._candidates) - before
        self.work.add(spent, CANDIDATES)

        seen = Proposals(*map(np.concatenate, zip(*of_chains, strict=True)))
        has_met = np.sum(np.abs(seen.directions @ seen.directions.T) > _SAME, axis=1) > 1
        caught = (seen.persistence > SETTLED) & (seen.excess > np.where(has_met, 0, _EXCESS))
        for candidates, chosen in zip(self._candidates, np.split(caught, CHAINS), strict=True):
            candidates.restart(chosen)
        best_first = np.argsort(-seen.excess[caught])
        return _new_among(self._known, seen.directions[caught][best_first])


def _new_among(known: np.ndarray, proposed: np.ndarray) -> np.ndarray:
    """Return the proposed directions that repeat neither a known one nor an earlier proposal."""
    pooled = np.vstack([known, proposed])
    return pooled[distinct(pooled, first=len(known), same=_SAME)]
