"""Coordinates in which the posterior of a `KnownModel` has about unit scale.

**The perceptron's** come from its expected curvature, so they treat all rows alike, as swap moves
need. For each input coordinate, the curvature in the last layer's k rows is the same matrix

    M = d I + (n/D) (c_1^2 v v^T + (E s'^2 - c_1^2) diag(v^2)),

with D the effective noise variance and d the rows' length. For correlated inputs, n becomes n l
along an eigenvector of their second moment with the eigenvalue l. An inner layer's units are all
alike under the prior. The squared slope of f in their arguments, summed over them, is
E s'^2 / Var s times that of the layer above. With several outputs, v v^T and v^2 are summed over
them. A layer's biases act as the weights of one more input, which is always 1.

**Any other architecture's** are measured at a draw. Take an array of weights as a matrix, in units
of its prior, and let G be the gradient of the log likelihood of one label that the draw itself
made. With L the eigenvectors of E G G^T, and R those of E G^T G, the curvature along the entry
(i, j) of L^T W R is 1 + n E (L^T G R)_ij^2. The 1 is the prior's. This is the eigenvalue-corrected
Kronecker factorisation of the Fisher information (George and others, arXiv:1806.03884). A
*damping* above 1 takes the place of that 1, and shortens the directions that the data leave free.
"""

import math
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from bayes_fl.density._layer_factors import Factors, layer_factors, score
from bayes_fl.likelihood import Likelihood
from bayes_fl.mcmc import Whitening, inverse_roots
from bayes_fl.model import AnyArchitecture, KnownModel, KnownPerceptron, ScaledLayers

Spectrum = Any  # what `numpy.linalg.eigh` gives for the inputs' second moment, or None if white

_GROUPS = 256  # of inputs, each of which gives one gradient
_GROUP_SIZE = 8  # their labels are independent, so their sum has the sum of their second moments
_MOST_NUMBERS = 5e7  # in all the gradients
_LARGEST_SIDE = 2048  # that is rotated
# With fewer, a direction that no gradient happened to have would pass as flat.
_SAMPLES_PER_SIDE = 4


def expected_whitenings(model: KnownPerceptron, n: int, spectrum: Spectrum) -> list[Whitening]:
    """Return one for each array of a draw. Only the first layer's inputs have the `spectrum`."""
    *inner_shapes, (_, length) = model.layer_shapes
    slope = model.activation.mean_square_derivative
    gain = slope / model.activation.variance
    of_last_layer = n / model.effective_noise * slope * np.vdot(model.readouts, model.readouts)
    whitenings = []
    informations = []  # of each inner layer
    for index, (units, inputs) in enumerate(inner_shapes):
        information = of_last_layer * gain ** (len(inner_shapes) - index) / units
        informations.append(np.full(units, information))
        values, vectors = spectrum or (np.ones(inputs), np.eye(inputs))
        root, inverse = inverse_roots(inputs + information * np.maximum(values, 0), vectors)
        whitenings.append(Whitening(right=root, right_inverse=inverse))
        spectrum = None
    whitenings.append(_of_last_layer(model, n, length, spectrum))
    if not model.bias_sd:
        return whitenings
    precision = model.bias_sd**-2
    of_biases = [Whitening(scales=(precision + one) ** -0.5) for one in informations]
    return [*whitenings, *of_biases, _of_last_layer(model, n, precision, None)]


def _of_last_layer(model: KnownPerceptron, n: int, d: float, spectrum: Spectrum) -> Whitening:
    """Return it for weights whose prior has the precision d."""
    values, vectors = np.linalg.eigh(_curvature_of_one_sample(model))
    information = n / model.effective_noise * np.maximum(values, 0)
    if spectrum is None:
        root, inverse = inverse_roots(d + information, vectors)
        return Whitening(left=root, left_inverse=inverse)
    curvatures = d + np.outer(information, np.maximum(spectrum.eigenvalues, 0))
    return _rotated(curvatures, left=vectors, right=spectrum.eigenvectors)


def _curvature_of_one_sample(model: KnownPerceptron) -> np.ndarray:
    """Return one sample's share of M, at unit noise."""
    c_1 = model.activation.hermite[1]
    is_feature = np.arange(len(model.readouts)) < model.features
    readouts = model.readouts.reshape(is_feature.size, -1)
    linear = readouts * np.where(is_feature, c_1, 1)[:, None]
    nonlinear = max(0.0, model.activation.mean_square_derivative - c_1**2)
    return linear @ linear.T + np.diag(nonlinear * is_feature * np.sum(readouts**2, axis=1))


def _rotated(curvatures: np.ndarray, left: Any, right: Any) -> Whitening:
    """Return the whitening for the curvatures in these eigenvectors. Either may be None."""
    return Whitening(
        left=left,
        left_inverse=None if left is None else left.T,
        scales=curvatures**-0.5,
        right=None if right is None else right.T,
        right_inverse=right,
    )


def measured_whitenings(
    model: KnownModel, draw: np.ndarray, X: np.ndarray, damping: float, rng: np.random.Generator
) -> list[Whitening]:
    """Return one for each array of the weights."""
    if isinstance(model, ScaledLayers):
        layers = zip(layer_factors(model, draw, X, rng), model.sds, strict=True)
        return [_of_factors(factors, sd, len(X), damping) for factors, sd in layers]
    groups = int(np.clip(_MOST_NUMBERS / draw.size, 16, _GROUPS))
    inputs = X[np.resize(rng.permutation(len(X)), groups * _GROUP_SIZE)]
    weights = model.weights(draw.astype(float))
    outputs = model.architecture.output(weights, inputs)
    labels = model.likelihood.draw(outputs, model.noise_var, rng)
    grouped = [array.reshape(groups, _GROUP_SIZE, *array.shape[1:]) for array in (inputs, labels)]
    with jax.enable_x64(True):
        scores = _scores(model.architecture, model.likelihood, weights, model.noise_var, *grouped)
    pairs = zip(jax.tree.leaves(scores), model.prior_sds, strict=True)
    groups_in_data = len(X) / _GROUP_SIZE
    return [_kronecker(np.asarray(score), sd, groups_in_data, damping) for score, sd in pairs]


def _of_factors(factors: Factors, prior_sd: np.ndarray, n: int, damping: float) -> Whitening:
    """Return what `_kronecker` would for a layer, all of whose rows have the same prior."""
    pulls = factors.pulls
    inputs = factors.inputs * prior_sd[0]
    left = _eigenvectors(pulls * np.linalg.norm(inputs, axis=1, keepdims=True))
    right = _eigenvectors(inputs * np.linalg.norm(pulls, axis=1, keepdims=True))
    pulls = pulls if left is None else pulls @ left
    inputs = inputs if right is None else inputs @ right
    curvatures = damping + n * (pulls**2).T @ inputs**2 / len(pulls)
    return _rotated(curvatures, left, right)._replace(units=prior_sd)


@partial(jax.jit, static_argnums=(0, 1))
def _scores(
    architecture: AnyArchitecture,
    likelihood: Likelihood,
    weights: Any,
    noise_var: Array,
    inputs: Array,
    labels: Array,
) -> Any:
    """Return the gradient of each group's log likelihood in the weights."""

    def of_group(X: Array, y: Array) -> Any:
        X = X.astype(y.dtype)
        f, pull_back = jax.vjp(lambda at: architecture.forward(at, X).T.astype(y.dtype), weights)
        return pull_back(score(likelihood, y, f, noise_var))[0]

    return jax.vmap(of_group)(inputs, labels)


def _kronecker(
    scores: np.ndarray, prior_sd: np.ndarray, groups_in_data: float, damping: float
) -> Whitening:
    """Return one array's whitening, from its `scores` of shape (group, ...)."""
    shape = _as_matrix(prior_sd.shape)
    gradients = (scores * prior_sd).reshape(len(scores), *shape)
    left = _eigenvectors(gradients.swapaxes(1, 2))
    right = _eigenvectors(gradients)
    if left is not None:
        gradients = left.T @ gradients
    if right is not None:
        gradients = gradients @ right
    curvatures = damping + groups_in_data * np.mean(gradients**2, axis=0)
    return _rotated(curvatures, left, right)._replace(units=prior_sd.reshape(shape))


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the squarest matrix that splits these axes in two. Libraries differ in their order."""
    splits = [(math.prod(shape[:cut]), math.prod(shape[cut:])) for cut in range(len(shape) + 1)]
    return min(splits, key=max)


def _eigenvectors(gradients: np.ndarray) -> np.ndarray | None:
    """Return those of the second moment along the last axis, or None to leave that axis alone."""
    side = gradients.shape[-1]
    samples = gradients.reshape(-1, side)
    if not 1 < side <= min(_LARGEST_SIDE, len(samples) / _SAMPLES_PER_SIDE):
        return None
    return np.linalg.eigh(samples.T @ samples).eigenvectors
