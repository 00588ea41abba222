"""Exchanging two units of an architecture whose structure is unknown, while chains are cooled.

Where units differ in a known way, as by their readouts, a feature that has settled in the wrong one
cannot move over by small steps. A *unit* is taken to be one index along all axes of one length.
That guess may be wrong, but then Metropolis's test rejects the exchange.
"""

import jax
import numpy as np
from jax import Array

from bayes_fl.density._targets import GaussianPosterior

EXCHANGES = 24  # that are proposed in one call, each at the cost of a pass over the data


def exchange_units(
    target: GaussianPosterior, draw: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the draw after some proposals. Most are between units that are near neighbours."""
    lengths = _lengths_of_unit_axes(target)
    if not lengths:
        return draw
    draw = draw.astype(target.data.X.dtype)
    height = float(_log_density(target, draw))
    for length in rng.choice(lengths, EXCHANGES):
        first = rng.integers(length - 1)
        second = first + int((length - first) ** rng.random() ** 2)
        order = np.arange(length)
        order[[first, second]] = second, first
        arrays = [
            array.take(order, array.shape.index(length)) if length in array.shape else array
            for array in target.layout.split(draw)
        ]
        proposed = target.layout.join(arrays)
        proposed_height = float(_log_density(target, proposed))
        if proposed_height > height - rng.exponential():
            draw = proposed
            height = proposed_height
    return draw


def _lengths_of_unit_axes(target: GaussianPosterior) -> list[int]:
    """Return the lengths of the weights' axes, but that of the inputs only if there is no other."""
    lengths = {length for shape in target.layout.shapes for length in shape if length > 1}
    return sorted(lengths - {target.architecture.input_shape[-1]} or lengths)


@jax.jit
def _log_density(target: GaussianPosterior, draw: Array) -> Array:
    return target.evaluate(target.position_of(draw))[0]
