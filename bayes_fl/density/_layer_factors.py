"""The Fisher information of a perceptron's layers, measured at a draw.

On one sample, the gradient in a layer's matrix is the outer product of two *factors*: the *pulls*
on its units' arguments, and its inputs. So no gradient has to be formed for each sample.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.likelihood import Likelihood
from bayes_fl.model import Layers, ScaledLayers
from bayes_fl.numerics import matmul

_SAMPLES_PER_SIDE = 8  # of the largest matrix, whose eigenvectors are estimated from them
# A few rows can hold most of the information, so a small table is taken whole.
_WHOLE = 1280
_FEWEST_SAMPLES = 512


class Factors(NamedTuple):
    """One layer's, on labels that the draw itself made. Both have a row for each sample."""

    pulls: np.ndarray
    inputs: np.ndarray


def layer_factors(
    model: ScaledLayers, draw: np.ndarray, X: np.ndarray, rng: np.random.Generator
) -> list[Factors]:
    """Return each layer's factors on a random sample of the inputs X."""
    longest_side = max(map(max, model.layout.shapes))
    usual = 256 * math.ceil(len(X) / 256) if len(X) <= _WHOLE else _FEWEST_SAMPLES
    count = max(usual, _SAMPLES_PER_SIDE * longest_side)
    inputs = np.float32(X[np.resize(rng.permutation(len(X)), count)])
    arrays = model.layout.split(np.float32(draw))
    outputs = np.asarray(_outputs(model.architecture, arrays, inputs), float)
    labels = np.float32(model.likelihood.draw(outputs, model.noise_var, rng))
    noise_var = np.float32(model.noise_var)
    pairs = _factors(model.architecture, model.likelihood, arrays, noise_var, inputs, labels)
    return [Factors(*(np.asarray(part, float) for part in pair)) for pair in pairs]


def needed_units(
    model: ScaledLayers, draw: np.ndarray, X: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return each hidden unit's information, as a multiple of what fitting noise would give it.

    The information is twice the log likelihood that would be lost if the unit gave only its linear
    part, which other units can take over. A unit that fits noise gains about 1 of that for each of
    its weights.
    """
    factors = layer_factors(model, draw, X, rng)
    ratios = []
    for own, above, matrix in zip(factors, factors[1:], model.layout.split(draw)[1:], strict=False):
        units = own.pulls.shape[1]
        inputs = own.inputs - own.inputs.mean(axis=0)
        outputs = above.inputs[:, :units] - above.inputs[:, :units].mean(axis=0)
        nonlinear = outputs - inputs @ np.linalg.lstsq(inputs, outputs)[0]
        changes = (above.pulls @ matrix[:, :units]) * nonlinear
        ratios.append(len(X) * np.mean(changes**2, axis=0) / (inputs.shape[1] + len(matrix)))
    return ratios


def score(likelihood: Likelihood, y: Array, f: Array, noise_var: Array) -> Array:
    """Return the slopes of the labels' log likelihood in outputs f, which have the samples last."""
    if not noise_var.ndim:
        return likelihood.misfit(y.T, f, noise_var).residual / noise_var
    residual = likelihood.misfit(y.T, f, noise_var[:, None]).residual
    return residual / jnp.resize(noise_var, (len(residual), 1))


def _forward(
    layers: Layers, arrays: list[Array], X: Array, nudges: list[Array]
) -> tuple[Array, list[Array]]:
    """Return the outputs, samples last, and each layer's inputs. `nudges` move the arguments."""
    inputs = []
    hidden = X
    for index, (matrix, nudge) in enumerate(zip(arrays, nudges, strict=True)):
        if matrix.shape[1] > hidden.shape[1]:
            hidden = jnp.column_stack([hidden, jnp.ones_like(X[:, 0])])
        inputs.append(hidden)
        z = matmul(hidden, matrix.T) + nudge
        is_inner = index < len(arrays) - 2
        hidden = layers.activation.standardised(z) if is_inner else layers.units(z.T).T
    return (z[:, 0] if len(arrays[-1]) == 1 else z.T), inputs


@partial(jax.jit, static_argnums=0)
def _outputs(layers: Layers, arrays: list[Array], X: Array) -> Array:
    return layers.forward(layers.as_tree(arrays), X)


@partial(jax.jit, static_argnums=(0, 1))
def _factors(
    layers: Layers,
    likelihood: Likelihood,
    arrays: list[Array],
    noise_var: Array,
    X: Array,
    y: Array,
) -> list[tuple[Array, Array]]:
    zeros = [jnp.zeros((len(X), len(matrix)), X.dtype) for matrix in arrays]
    f, pull_back, inputs = jax.vjp(partial(_forward, layers, arrays, X), zeros, has_aux=True)
    slopes = score(likelihood, y, f, noise_var)
    (pulls,) = pull_back(slopes.astype(f.dtype))
    return list(zip(pulls, inputs, strict=True))
