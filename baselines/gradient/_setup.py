"""From settings to the arguments of the training loop, and from its weights to a network."""

import math
from dataclasses import replace

import jax
import numpy as np

from baselines.base import Scales
from baselines.gradient._epochs import AnyWeights, Plan, Rules, weights_of
from baselines.gradient._protocols import TrainingProtocol
from bayes_fl.likelihood import CLASS_NOISE
from bayes_fl.model import AnyNetwork, Network, as_stack, stacked
from bayes_fl.numerics import unit_rows

_SILENT = 0.01  # of the strongest unit
_WIDEST_OUTPUT = 1.5  # of a network that is worth keeping, in units of the labels' spread
_PROBES = 512  # inputs, and as many opposite ones, on which a network's output is measured


def plan_for(protocol: TrainingProtocol, n: int, d: int, seed: int) -> Plan:
    samples = max(1, n - math.ceil(protocol.validation_fraction * n))
    size = protocol.batch_size
    if size == "auto":
        size = 256 * max(1, round(samples / 256 / 40))
    elif isinstance(size, float):
        size = math.ceil(size * samples - 1e-9)
    size = min(samples, samples if isinstance(size, str) else size)
    batches = math.ceil(samples / size)
    size = math.ceil(samples / batches)  # no short last batch, whose gradient would be mostly noise
    counts = np.array([samples, size, math.ceil(samples / size), protocol.epochs], np.int32)
    adaptive_decay = protocol.adaptive_decay * math.sqrt(d / samples)
    rates = np.array(
        [protocol.learning_rate, protocol.momentum, protocol.weight_decay, adaptive_decay],
        np.float32,
    )
    return Plan._make([*counts, *rates, np.int32(seed), None, None])


def network_from(rules: Rules, weights: AnyWeights, scales: Scales) -> AnyNetwork:
    """In the units of the data."""
    last = Network(weights.rows, weights.readouts, rules.activation, None, weights.intercept)
    inner = [np.asarray(rows, dtype=float) for rows in weights.inner]
    if inner:
        inner[0] = inner[0] / scales.inputs
        scales = replace(scales, inputs=1.0)
    return stacked(tuple(inner), scales.restore(last), rules.likelihood, CLASS_NOISE)


def initial_weights(
    protocol: TrainingProtocol, shapes: list[tuple[int, int]], rng: np.random.Generator
) -> AnyWeights:
    def layer(width: int, d: int) -> np.ndarray:
        small = protocol.row_init == "small"
        rows = (
            rng.uniform(-1 / d, 1 / d, (width, d))
            if small
            else unit_rows(rng.standard_normal((width, d)))
        )
        return rows.astype(np.float32)

    *inner, rows = (layer(*shape) for shape in shapes)
    readouts = np.full(len(rows), 0.0 if protocol.readout_init == "zero" else len(rows) ** -0.5)
    return weights_of(rows, readouts.astype(np.float32), np.float32(0), inner)


def resumed_weights(start: AnyNetwork, fresh: AnyWeights, scales: Scales) -> AnyWeights:
    """Those of `start`. A last unit that decay has silenced gets no gradient that would revive it, so it is fresh."""
    stack = as_stack(start)
    *inner, rows = stack.rows * scales.inputs, *stack.layers[1:]
    sizes = np.abs(stack.readouts) * np.linalg.norm(stack.last.rows, axis=1)
    alive = sizes > _SILENT * sizes.max()
    rows = np.where(alive[:, None], rows, fresh.rows)
    readouts = np.where(alive, stack.readouts / scales.labels, fresh.readouts)
    intercept = (stack.last.intercept - scales.centre) / scales.labels
    return jax.tree.map(
        lambda part: np.asarray(part, np.float32), weights_of(rows, readouts, intercept, inner)
    )


def rescaled_weights(rules: Rules, weights: AnyWeights, old: Scales, new: Scales) -> AnyWeights:
    """Return the weights to go on from once the data have `new` scales.

    The hidden layers stay, and so keep their directions and their size. The output is centred, and
    keeps its size in the data's units, but begins at 0 if it is far wider than the labels.
    """
    if not rules.train_readouts or (old.labels, old.centre) == (new.labels, new.centre):
        return weights
    network = as_stack(network_from(rules, weights._replace(intercept=0.0), Scales()))
    probe = np.random.default_rng(0).standard_normal((_PROBES, network.rows.shape[1]))
    outputs = network.output(np.vstack([probe, -probe]))
    factor = old.labels / new.labels
    if factor * outputs.std() > _WIDEST_OUTPUT:
        factor = 0.0
    return weights._replace(
        readouts=(factor * network.readouts).astype(np.float32),
        intercept=np.float32(-factor * outputs.mean()),
    )


def flops_per_sample(shapes: list[tuple[int, int]]) -> float:
    """Of a gradient's matrix products: two each for the first layer and the readouts, and three for any other layer."""
    first, *later = (units * inputs for units, inputs in shapes)
    return 4.0 * (first + shapes[-1][0]) + 6.0 * sum(later)
