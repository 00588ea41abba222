"""Making a perceptron narrower, and making one imitate given outputs. Neither asks the teacher."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from bayes_fl.model import Architecture, PlainPerceptron
from bayes_fl.numerics import invertible_covariance, narrowings

_WORK = 2e10  # an imitation's iterations, times its rows and weights
_ITERATIONS = (40, 600)  # the fewest and the most
_MEMORY = 15  # of L-BFGS
_TALLEST = 5.0  # no standardised input is larger, however rarely its column varies


class Units(NamedTuple):
    """The centres and scales of a data set, in which its inputs and outputs have about unit size.

    The outputs share one scale, so that an error weighs them as it does in their own units.
    """

    input_centres: np.ndarray
    input_scales: np.ndarray
    output_centres: np.ndarray
    output_scale: float

    @staticmethod
    def of(X: np.ndarray, y: np.ndarray) -> "Units":
        """Return those of these inputs and outputs, which may differ in number."""
        centres = X.mean(axis=0, dtype=float)
        scales = np.maximum(X.std(axis=0, dtype=float), np.abs(X - centres).max(axis=0) / _TALLEST)
        scales[np.ptp(X, axis=0) == 0] = np.inf  # nothing can be learned of a constant column
        return Units(centres, scales, y.mean(axis=0), np.sqrt(y.var(axis=0).mean()) or 1.0)

    def inputs(self, X: np.ndarray) -> np.ndarray:
        """Return the standardised inputs."""
        return (X - self.input_centres) / self.input_scales

    def outputs(self, y: np.ndarray) -> np.ndarray:
        """Return the standardised outputs."""
        return (y - self.output_centres) / self.output_scale

    def restore(self, network: PlainPerceptron) -> PlainPerceptron:
        """Return a network of standardised data as one of the data themselves."""
        matrices = list(network.matrices)
        biases = list(network.biases)
        matrices[0] = matrices[0] / self.input_scales
        biases[0] = biases[0] - matrices[0] @ self.input_centres
        matrices[-1] = matrices[-1] * self.output_scale
        biases[-1] = biases[-1] * self.output_scale + self.output_centres
        return PlainPerceptron(matrices, biases, network.activations)

    def standardise(self, network: PlainPerceptron) -> PlainPerceptron:
        """Return the network that `restore` turns into this one."""
        matrices = list(network.matrices)
        biases = list(network.biases)
        biases[0] = biases[0] + matrices[0] @ self.input_centres
        matrices[0] = matrices[0] * np.nan_to_num(self.input_scales, posinf=0)
        matrices[-1] = matrices[-1] / self.output_scale
        biases[-1] = self.outputs(biases[-1])
        return PlainPerceptron(matrices, biases, network.activations)


def narrowed(network: PlainPerceptron, width: int, X: np.ndarray, y: np.ndarray) -> PlainPerceptron:
    """Return the network with at most `width` units in a hidden layer, fitted to give y on X."""
    units = Units.of(X, y)
    inputs = units.inputs(X)
    outputs = units.outputs(y)
    network = _with_best_readouts(units.standardise(network), inputs, outputs)
    # From the outputs down, so that no unit is kept for the sake of one that goes.
    for layer in reversed(range(len(network.matrices) - 1)):
        network = _pruned(network, layer, width, inputs)
    return units.restore(_imitating(network, inputs, outputs))


def _activity(network: PlainPerceptron, layer: int, X: np.ndarray) -> np.ndarray:
    """Return the outputs of this hidden layer's units, with the shape (row, unit)."""
    upto = slice(layer + 1)
    below = PlainPerceptron(network.matrices[upto], network.biases[upto], network.activations[upto])
    return below.output(X).reshape(len(X), -1)


def _with_best_readouts(network: PlainPerceptron, X: np.ndarray, y: np.ndarray) -> PlainPerceptron:
    """Return the network whose last layer fits y by least squares."""
    activity = _activity(network, len(network.matrices) - 2, X)
    means = activity.mean(axis=0)
    outputs = y.reshape(len(y), -1)
    products = (activity - means).T @ outputs / len(X)
    readouts = np.linalg.solve(invertible_covariance(activity), products).T
    intercepts = outputs.mean(axis=0) - readouts @ means
    matrices = [*network.matrices[:-1], readouts]
    return PlainPerceptron(matrices, [*network.biases[:-1], intercepts], network.activations)


def _pruned(network: PlainPerceptron, layer: int, width: int, X: np.ndarray) -> PlainPerceptron:
    """Return the network without the units of a layer that the others can best stand in for.

    This is backward elimination in the regression of the next layer's arguments on the units.
    """
    steps = narrowings(_activity(network, layer, X), network.matrices[layer + 1])
    narrow = next(step for step in steps if len(step.kept) <= width)
    matrices = list(network.matrices)
    biases = list(network.biases)
    matrices[layer] = matrices[layer][narrow.kept]
    biases[layer] = biases[layer][narrow.kept]
    matrices[layer + 1] = narrow.outgoing
    biases[layer + 1] = biases[layer + 1] + narrow.shift
    return PlainPerceptron(matrices, biases, network.activations)


def _imitating(network: PlainPerceptron, X: np.ndarray, y: np.ndarray) -> PlainPerceptron:
    """Return the network after L-BFGS on its squared distance from y."""
    architecture = network.architecture
    start = np.concatenate([array.ravel() for array in jax.tree.leaves(network.weights)])
    iterations = int(np.clip(_WORK / (len(X) * start.size), *_ITERATIONS))
    data = jax.device_put((np.float32(X), np.float32(y)))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = _loss_and_gradient(architecture, np.float32(flat), *data)
        return float(loss), np.asarray(gradient, float)

    options = {"maxiter": iterations, "maxcor": _MEMORY, "ftol": 0, "gtol": 0}
    with jax.enable_x64(False):
        best = optimize.minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
    weights = _as_weights(architecture, best.x)
    return PlainPerceptron(weights["matrices"], weights["biases"], network.activations)


def _as_weights(architecture: Architecture, flat: Any) -> Any:
    """Return the tree whose leaves, one after another, are this vector of NumPy or JAX."""
    shapes, structure = jax.tree.flatten(architecture.prior_sd)
    ends = np.cumsum([shape.size for shape in shapes])
    arrays = [
        flat[end - shape.size : end].reshape(shape.shape)
        for shape, end in zip(shapes, ends, strict=True)
    ]
    return jax.tree.unflatten(structure, arrays)


@partial(jax.jit, static_argnums=0)
@partial(jax.value_and_grad, argnums=1)
def _loss_and_gradient(
    architecture: Architecture, flat: jax.Array, X: jax.Array, y: jax.Array
) -> jax.Array:
    return jnp.mean((architecture.apply(_as_weights(architecture, flat), X) - y) ** 2)
