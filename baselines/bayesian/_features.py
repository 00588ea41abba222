"""The directions that a deep student has learned."""

import numpy as np

from bayes_fl.numerics import unit_rows
from bayes_fl.search import SETTLED, BlindRun, State, matching


def shared_rows(run: BlindRun, drawn: list[list[State]]) -> np.ndarray:
    """Return the first layer's rows that both chains need and agree on, the most useful first."""
    rows = np.array([[state.network().rows for state in chain] for chain in drawn])
    first, second = unit_rows(rows).mean(axis=1)
    order, signs = matching(first, second)
    second = signs[:, None] * second[order]
    of_first, of_second = (run.usefulness(chain[-1])[0] for chain in drawn)
    usefulness = np.minimum(of_first, of_second[order])
    is_shared = (np.sum(first * second, axis=1) > SETTLED) & (usefulness > 1)
    ranking = np.argsort(-usefulness)
    return (first + second)[ranking[is_shared[ranking]]]
