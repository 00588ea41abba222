"""Moving a perceptron's weights into a model of other widths."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_fl.model import KnownPerceptron, Network, Perceptron, ScaledLayers
from bayes_fl.numerics import unit_rows
from bayes_fl.search._evidence import UnitEvidence
from bayes_fl.search._gibbs import State
from bayes_fl.search._network_chain import MIN_NOISE
from bayes_fl.search._units import unit_strengths

_FAINT = 0.25  # a new unit's outgoing weights, as a share of those of the weakest old one


def from_features(model: ScaledLayers, found: Network, rng: np.random.Generator) -> State:
    """Return a state with the units `found`, and faint random ones in the model's other places.

    The network that a search finds has no linear part in its activation. The model's last unit is
    linear, and takes what the others do not give of its linear term.
    """
    activation = model.architecture.activation
    hidden, last = model.layout.split(model.first_draw(rng))
    k, d = found.rows.shape
    weakest = np.abs(found.readouts).min(initial=np.sqrt(model.noise_var))
    last[0, :-1] = _FAINT * weakest * rng.standard_normal(len(hidden))
    hidden[:k] = 0
    hidden[:k, :d] = found.rows
    last[0, :k] = found.readouts

    linear = found.linear - activation.hermite[1] * last[0, :-2] @ hidden[:-1, :d]
    hidden[-1] = 0
    hidden[-1, :d] = unit_rows(linear)
    last[0, -2] = np.linalg.norm(linear)
    last[0, -1] = found.intercept - activation.hermite[0] * last[0, k:-2].sum()
    return _with_scales(model, [hidden, last], rng)


def widened(state: State, widths: Sequence[int], rng: np.random.Generator) -> State:
    """Return the state with further, faint units in each layer, up to these `widths`.

    The old units take a layer's last places, so that a linear unit stays the last.
    """
    old = state.model
    assert isinstance(old, ScaledLayers)
    model = old.resized(widths)
    arrays = model.layout.split(model.draw_prior(rng))
    old_inputs = (old.d, *old.widths)
    for new, matrix, inputs in zip(arrays, old.layout.split(state.draw), old_inputs, strict=True):
        added = new.shape[1] - matrix.shape[1]
        weakest = np.sqrt(np.mean(matrix[:, :inputs] ** 2, axis=0)).min()
        new[:, :added] = _FAINT * weakest * rng.standard_normal((len(new), added))
        new[len(new) - len(matrix) :, added:] = matrix
    return _with_scales(model, arrays, rng)


def _with_scales(model: ScaledLayers, arrays: list[np.ndarray], rng: np.random.Generator) -> State:
    """Return the state with these weights, and with scales that suit them."""
    draw = model.layout.join(arrays)
    return State(model.redrawn(draw, rng), draw)


def with_readouts(
    draws: list[Network], readouts: np.ndarray, noise_var: float, X: np.ndarray, y: np.ndarray
) -> State:
    """Return a state in which each unit has the nearest of the known readouts, one to one.

    The ranks need not be consecutive, so a missed feature does not shift the later ones. Readouts
    that are left over count as noise and as a linear term, and units that are left over go.
    """
    network = draws[-1]
    activation = network.activation
    unit = UnitEvidence(activation)
    strengths = unit_strengths(draws)
    known = np.abs(readouts) if activation.is_odd else readouts
    sizes = (np.abs(strengths) if activation.is_odd else strengths)[:, None]
    costs = (sizes - known) ** 2 - sizes**2  # less that of dropping the unit
    # A quadratic part is spread over many faint units, so even those must keep a readout.
    units, ranks = linear_sum_assignment(costs) if unit.is_quadratic else _gainful_pairs(costs)
    chosen = readouts[ranks]
    signs = np.sign(strengths[units] * chosen)[:, None] if activation.is_odd else 1
    rows = signs * unit_rows(network.rows[units])

    residual = y - Network(rows, chosen, activation).predict(X)
    linear = np.linalg.lstsq(X.T @ X, X.T @ (residual - residual.mean()))[0]
    left_over = unit.power * max(0.0, readouts @ readouts - chosen @ chosen)
    model = KnownPerceptron(
        architecture=Perceptron(activation, linear_last=True),
        d=X.shape[1],
        readouts=np.append(chosen, np.linalg.norm(linear)),
        noise_var=max(noise_var + left_over, MIN_NOISE),
    )
    draw = np.vstack([rows, unit_rows(linear)])
    intercept = np.mean(y - model.network(draw).predict(X))
    return State(replace(model, intercept=intercept), draw)


def _gainful_pairs(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of the cheapest matching that has only negative costs."""
    rows, columns = linear_sum_assignment(np.minimum(costs, 0))
    is_gainful = costs[rows, columns] < 0
    return rows[is_gainful], columns[is_gainful]
