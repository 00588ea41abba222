"""Least-squares readouts for given directions."""

import numpy as np

from bayes_fl.model._activations import Activation
from bayes_fl.model._network import Network
from bayes_fl.numerics import BLOCK


def refit(
    X: np.ndarray,
    y: np.ndarray,
    directions: np.ndarray,
    activation: Activation,
    both_signs: bool = True,
) -> Network:
    """The best network on these rows, with a linear term and an intercept.

    A moment method cannot tell w from -w, so an activation that is neither odd nor even gets both.
    """
    even, odd = (np.sum(activation.hermite[first::2] ** 2) for first in (2, 3))
    rows = (
        np.vstack([directions, -directions])
        if both_signs and min(even, odd) > 1e-8 * max(even, odd)
        else directions
    )
    size = len(rows) + X.shape[1] + 1
    gram = np.zeros((size + 1, size + 1))
    for first in range(0, len(X), BLOCK):
        x = X[first : first + BLOCK].astype(float)
        block = np.column_stack(
            [activation(x @ rows.T), x, np.ones(len(x)), y[first : first + BLOCK]]
        )
        gram += block.T @ block
    weights = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-10)[0]
    return Network(rows, weights[: len(rows)], activation, weights[len(rows) : -1], weights[-1])
