"""How far draws are from the teacher, exactly or on test inputs.

All errors follow from P_ab = E (m_a - m_teacher)(m_b - m_teacher) for the draws of every two chains
a and b, where m is the mean label E[y | x]. With several outputs it is the mean over them.
"""

import zlib
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import numpy as np
from jax import Array

from bayes_fl.mcmc import Draws
from bayes_fl.model import (
    AnyArchitecture,
    AnyNetwork,
    KnownModel,
    KnownPerceptron,
    Network,
    expand,
    inner,
)
from bayes_fl.numerics import COMPILER_OPTIONS
from bayes_fl.posterior._weighing import Weighing
from bayes_fl.teacher import (
    CLASS_SCORES,
    class_scores,
    has_exact_errors,
    has_matrix_errors,
    inputs_for_testing,
)

_BLOCK = 512
_TEST_INPUTS = 16 * _BLOCK  # new for each draw, so that their noise averages out as chains grow
_CLASSIFYING_DRAWS = 64  # over all chains


def products_for(
    model: KnownModel, teacher: AnyNetwork, weighing: Weighing | None
) -> Callable[[np.ndarray], Draws]:
    """Return the quickest way from draws of shape (chain, draw, ...) to their `pairs`."""
    if not (model.likelihood.mean_is_output and teacher.likelihood.mean_is_output):
        return TestedProducts(model, teacher)
    if has_matrix_errors(teacher):
        return partial(_matrix_products, model, teacher)
    if not (isinstance(model, KnownPerceptron) and has_exact_errors(teacher)):
        return TestedProducts(model, teacher)
    # A kink beside a bias has no closed form, and its quadrature is too slow for every draw.
    if model.bias_sd and model.activation.is_steep:
        return TestedProducts(model, teacher)
    return ExactProducts(model, teacher, weighing)


def _matrix_products(model: KnownModel, teacher: AnyNetwork, draws: np.ndarray) -> Draws:
    """Return the `pairs` of attention, from the errors in its matrix."""
    true = teacher.architecture.matrix(teacher.weights)
    pairs = []
    for of_chains in draws.swapaxes(0, 1):
        matrices = model.architecture.matrix(model.weights(of_chains.astype(float)))
        residuals = (matrices - true).reshape(len(draws), -1)
        pairs.append(residuals @ residuals.T / len(true))
    return {"pairs": np.stack(pairs, axis=1)}


class ExactProducts:
    """By Hermite expansions, for networks of one hidden layer on Gaussian inputs."""

    def __init__(self, model: KnownPerceptron, teacher: Network, weighing: Weighing | None) -> None:
        self._model = model
        self._inputs = teacher.inputs
        self._weighing = weighing
        self._teacher = expand(teacher.inputs.on_white_inputs(teacher))
        self._power = inner(self._teacher, self._teacher)

    def __call__(self, draws: np.ndarray) -> Draws:
        """Return the `pairs` P, of shape (chain, draw, chain), and the `products` for weighing."""
        of_chains = [self._model.weights(own.astype(float)) for own in draws]
        standardise = self._inputs.standardise
        chains = [self._model.expand(standardise(own.rows), *own.biases) for own in of_chains]
        aligned = [inner(chain, self._teacher) for chain in chains]
        pairs = np.empty((*draws.shape[:2], len(chains)))
        for a, b in combinations_with_replacement(range(len(chains)), 2):
            product = inner(chains[a], chains[b]) - aligned[a] - aligned[b] + self._power
            pairs[a, :, b] = pairs[b, :, a] = product
        if self._weighing is None:
            return {"pairs": pairs}
        return {"pairs": pairs, "products": np.array([*map(self._weighing.products, chains)])}


class TestedProducts:
    """As means over test inputs, for any network."""

    def __init__(self, model: KnownModel, teacher: AnyNetwork) -> None:
        self._model = model
        self._teacher = teacher
        self._held_out = teacher.inputs.held_out
        self._true = None if self._held_out is None else teacher.predict(self._held_out)

    def __call__(self, draws: np.ndarray) -> Draws:
        """Return the `pairs` P, of shape (chain, draw, chain), and the `test_variance`.

        That is what new test inputs add to the variance of a draw's error. All chains share them,
        so it is not in the scatter between chains.
        """
        chains = len(draws)
        pairs = []
        variances = []
        for of_chains in draws.swapaxes(0, 1):
            residuals = self._residuals(of_chains)
            inputs = residuals.shape[1]
            flat = residuals.reshape(chains, -1)
            pairs.append(flat @ flat.T / flat.shape[1])
            between_chains = residuals.sum(axis=0) ** 2 - np.sum(residuals**2, axis=0)
            errors = between_chains.reshape(inputs, -1).mean(axis=1) / (chains * (chains - 1))
            variances.append(errors.var() / inputs)
        found = {"pairs": np.stack(pairs, axis=1)}
        # Real inputs have no law but their held-out rows, on which the mean is exact.
        return found if self._true is not None else found | {"test_variance": np.array([variances])}

    def _residuals(self, draws: np.ndarray) -> np.ndarray:
        """Return each draw's mean labels less the teacher's, with the shape (draw, input, ...)."""
        model = self._model
        teacher = self._teacher
        if self._held_out is not None:
            means = [model.network(draw).predict(self._held_out) for draw in draws]
            return np.array(means) - self._true
        # The draw seeds its inputs, so that a run that resumes gives the same numbers.
        rng = np.random.default_rng(zlib.crc32(draws[0].tobytes()))
        X = teacher.inputs.draw(rng, _TEST_INPUTS, *teacher.input_shape)
        blocks = _as_blocks(X, draws.dtype)
        f = [_outputs(model.architecture, model.weights(draw), blocks) for draw in draws]
        true_f = _outputs(teacher.architecture, teacher.weights, blocks)
        true = teacher.likelihood.mean(true_f, teacher.noise_var)
        return np.array([model.likelihood.mean(one, model.noise_var) for one in f]) - true


def _as_blocks(X: np.ndarray, dtype: Any) -> Array:
    """Return the inputs on the device, as (block, sample, ...). The last block repeats some."""
    filled = X[np.arange(len(X) + -len(X) % _BLOCK) % len(X)]
    return jax.device_put(filled.reshape(-1, _BLOCK, *X.shape[1:]).astype(dtype))


def _outputs(architecture: AnyArchitecture, weights: Any, blocks: Array) -> np.ndarray:
    """Return f on each sample, computed on the device in the precision of the `blocks`."""
    weights = jax.tree.map(lambda array: np.asarray(array, blocks.dtype), weights)
    f = np.asarray(_forward(architecture, weights, blocks), float)
    return f.reshape(-1, *f.shape[2:])


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _forward(architecture: AnyArchitecture, weights: Any, blocks: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jax.lax.map(partial(architecture.forward, weights), blocks)


def optimal_class_scores(
    model: KnownModel, teacher: AnyNetwork, reservoir: np.ndarray, seed: int
) -> dict[str, float]:
    """Return the posterior mean's `CLASS_SCORES`, which no classifier can beat, with their errors.

    They are measured on the test inputs that estimators are scored on. The mean of a few chains
    predicts worse than the exact one, and the jackknife over the chains takes that excess off.
    """
    chains, length = reservoir.shape[:2]
    places = np.linspace(length - 1, 0, max(1, _CLASSIFYING_DRAWS // chains))
    kept = reservoir[:, np.unique(places.round().astype(int))]
    scores = []  # for each block of inputs: by all chains, and then without each one
    sizes = []
    for X in inputs_for_testing(teacher, seed):
        with jax.enable_x64(False):
            blocks = _as_blocks(X, np.float32)
            f = [
                [
                    _outputs(model.architecture, model.weights(draw), blocks)[: len(X)]
                    for draw in own
                ]
                for own in kept
            ]
        true = teacher.predict(X)
        means = _means_without_each(model, np.array(f))
        scores.append([[*class_scores(mean, true).values()] for mean in means])
        sizes.append(len(X))

    of_all, *without_each = np.average(scores, axis=0, weights=sizes)
    pseudo_values = chains * of_all - (chains - 1) * np.array(without_each)
    of_inputs = np.var(np.array(scores)[:, 0], axis=0) / max(1, len(scores) - 1)
    ses = np.sqrt(pseudo_values.var(axis=0, ddof=1) / chains + of_inputs)
    found = dict(zip(CLASS_SCORES, pseudo_values.mean(axis=0).tolist(), strict=True))
    return found | {f"{name}_se": float(se) for name, se in zip(CLASS_SCORES, ses, strict=True)}


def _means_without_each(model: KnownModel, f: np.ndarray) -> np.ndarray:
    """Return E[y | x] by all chains, and then without each one, from f as (chain, draw, input).

    So few draws can all be sure of the wrong class, which would make the log loss huge. One more
    draw, whose noise includes their scatter, keeps the tails as they are.
    """
    chains, draws = f.shape[:2]
    of_chains = model.likelihood.mean(f, model.noise_var).sum(axis=1)
    widening = np.sqrt(1 + f.var(axis=(0, 1)) / model.noise_var)
    extra = model.likelihood.mean(f.mean(axis=(0, 1)) / widening, model.noise_var)
    total = of_chains.sum(axis=0) + extra
    without_each = (total - of_chains) / ((chains - 1) * draws + 1)
    return np.array([total / (chains * draws + 1), *without_each])
