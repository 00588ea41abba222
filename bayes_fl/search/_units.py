"""What two chains' draws say of the units of one hidden layer: which of them hold a feature."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_fl.model import Network, get_activation
from bayes_fl.numerics import unit_rows
from bayes_fl.search._evidence import UnitEvidence

SETTLED = 0.5  # a row whose mean has a larger squared norm has settled
_SAME_UNIT = 0.8  # units with a larger absolute cosine hold one feature
_TRUSTED = 5.0  # nats of evidence

ChainDraws = list[list[Network]]  # those of each chain


class Units(NamedTuple):
    """Each unit, over the draws of both chains."""

    rows: np.ndarray
    agreement: np.ndarray  # the overlap between the two chains' mean directions
    evidence: np.ndarray

    def best_first(self, least_evidence: float = _TRUSTED) -> np.ndarray:
        """Return the indices of those that are settled, repeat no other, and have this evidence."""
        order = np.argsort(-self.evidence)
        order = order[(self.evidence[order] > least_evidence) & (self.agreement[order] > SETTLED)]
        return order[distinct(unit_rows(self.rows[order]), first=0, same=_SAME_UNIT)]


def summarise(draws: ChainDraws, n: int, noise_var: float, in_any_order: bool = False) -> Units:
    """Return what the draws say of each unit, on n samples with Gaussian noise of this variance.

    Args:
        in_any_order: Whether each chain has put the features in the units that it chose.
    """
    unit = UnitEvidence(draws[0][0].activation)
    rows = np.array([[network.rows for network in chain] for chain in draws])
    sizes = np.abs([unit_strengths(chain) for chain in draws])
    if in_any_order:
        order, signs = matching(*unit_rows(rows).mean(axis=1))
        rows[1] = rows[1][:, order] * signs[:, None]
        sizes[1] = sizes[1, order]
    first, second = unit_rows(rows).mean(axis=1)
    d = rows.shape[-1]
    return Units(
        rows=rows.mean(axis=(0, 1)),
        agreement=np.sum(first * second, axis=1),
        evidence=unit.evidence(n / d * sizes.mean(axis=0) ** 2 / noise_var, d),
    )


def matching(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order and the signs that bring the `second` rows nearest to the `first`."""
    overlaps = first @ second.T
    places, order = linear_sum_assignment(np.abs(overlaps), maximize=True)
    return order, np.sign(overlaps[places, order])


def unit_strengths(draws: list[Network]) -> np.ndarray:
    """Return the readouts of equal power for rows of norm 1, since the two trade off.

    With several outputs, a unit's strength is the length of its readouts.
    """
    readouts = np.mean([network.readouts for network in draws], axis=0)
    if readouts.ndim == 2:
        readouts = np.linalg.norm(readouts, axis=1)
    if not readouts.size:
        return readouts
    activation = get_activation(draws[0].activation, remove_linear=True)
    norms = np.mean([np.linalg.norm(network.rows, axis=1) for network in draws], axis=0)
    powers = np.sum(activation.scaled_hermite(norms)[:, 2:] ** 2, axis=1)
    return readouts * np.sqrt(powers / UnitEvidence(activation).power)


def distinct(directions: np.ndarray, first: int, same: float) -> list[int]:
    """Return the indices, from `first` on, of directions that repeat no earlier one that stays."""
    kept = list(range(first))
    for index in range(first, len(directions)):
        if np.all(np.abs(directions[kept] @ directions[index]) < same):
            kept.append(index)
    return kept[first:]
