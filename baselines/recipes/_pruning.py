"""Removing the units of a perceptron that explain no more than noise would."""

import numpy as np

from bayes_fl.model import Perceptron, Weights
from bayes_fl.numerics import Narrowing, narrowings, unit_rows

_TWINS = 0.9  # the cosine above which two rows stand for one feature
_PROBES = 4096  # the most samples on which networks are compared


def pruned(perceptron: Perceptron, weights: Weights, X: np.ndarray, price: float) -> Weights:
    """Return the weights of the units that lower the squared error by over `price` a weight."""
    probes = X[:_PROBES]
    # From the outputs down, so that no unit is kept for the sake of one that goes.
    for layer in reversed(range(len(weights.layers))):
        weights = _with_exact_twins(weights, layer)
        weights = _pruned_layer(perceptron, weights, layer, probes, price)
    return weights


def _with_exact_twins(weights: Weights, layer: int) -> Weights:
    """Return the weights in which each group of nearly parallel rows has their mean.

    Such twins stand for one feature, and their differences fit noise. Dropping either would leave
    the other's share of that noise, so elimination alone would keep both.
    """
    matrices = _matrices(weights)
    rows = matrices[layer].copy()
    strengths = np.linalg.norm(matrices[layer + 1], axis=0)
    directions = unit_rows(rows)
    is_free = strengths > 0
    for leader in np.argsort(-strengths):
        cosines = directions @ directions[leader]
        group = is_free & (np.abs(cosines) > _TWINS) & is_free[leader]
        if group.any():
            signs = np.sign(cosines[group])[:, None]
            rows[group] = signs * np.average(signs * rows[group], axis=0, weights=strengths[group])
            is_free &= ~group
    return weights.with_layers([*matrices[:layer], rows, *matrices[layer + 1 : -1]])


def _pruned_layer(
    perceptron: Perceptron, weights: Weights, layer: int, X: np.ndarray, price: float
) -> Weights:
    outputs = perceptron.output(weights, X)
    outgoing = _matrices(weights)[layer + 1]
    weights_of_unit = weights.layers[layer].shape[1] + len(outgoing)

    def cost(narrow: Weights) -> float:
        loss = np.sum((perceptron.output(narrow, X) - outputs) ** 2) / len(X)
        return float(loss + price * weights_of_unit * len(narrow.layers[layer]))

    steps = narrowings(_activity(perceptron, weights, layer, X), outgoing)
    return min((_narrowed(weights, layer, step) for step in steps), key=cost)


def _matrices(weights: Weights) -> list[np.ndarray]:
    """Return every layer's matrix with the shape (unit, input), those of the outputs included."""
    return [*weights.layers, weights.readouts.reshape(len(weights.rows), -1).T]


def _activity(perceptron: Perceptron, weights: Weights, layer: int, X: np.ndarray) -> np.ndarray:
    """Return the outputs of this hidden layer's units, with the shape (sample, unit)."""
    hidden = X
    for index, rows in enumerate(weights.layers[: layer + 1]):
        z = hidden @ rows.T + (weights.biases[index] if weights.biases else 0)
        is_inner = index < len(weights.inner)
        hidden = perceptron.activation.standardised(z) if is_inner else perceptron.activation(z)
    return hidden


def _narrowed(weights: Weights, layer: int, step: Narrowing) -> Weights:
    """Return the weights with only the kept units in this layer."""
    matrices = _matrices(weights)
    matrices[layer] = matrices[layer][step.kept]
    matrices[layer + 1] = step.outgoing
    biases = list(weights.biases)
    intercept = weights.intercept
    if biases:
        biases[layer] = biases[layer][step.kept]
    if layer == len(weights.inner):
        intercept = intercept + step.shift.reshape(np.shape(intercept))
    elif biases:
        biases[layer + 1] = biases[layer + 1] + step.shift
    *layers, last = matrices
    readouts = last.T.reshape(-1, *weights.readouts.shape[1:])
    narrow = weights.with_layers(layers)
    return narrow._replace(readouts=readouts, intercept=intercept, biases=tuple(biases))
