"""P_ab = E (m_a - m_teacher)(m_b - m_teacher) for the draws of every two chains, where m is E[y | x].

It is exact for networks of one hidden layer on Gaussian inputs. Otherwise it is a mean over test inputs.
"""

import zlib
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bayes_fl.model import AnyNetwork, Expansion, Inner, KnownModel, Stack, Units, as_stack, inner
from bayes_fl.numerics import COMPILER_OPTIONS, matmul
from bayes_fl.teacher import inputs_of

_TEST_BLOCKS, _BLOCK = (
    16,
    512,
)  # new inputs for each draw, so that their noise averages out as the chains grow


class Products(NamedTuple):
    pairs: np.ndarray  # (chain, draw, chain)
    # (1, draw): what new test inputs add to the variance of a draw's error. All chains share them, so it is not in
    # the scatter between chains.
    test_variance: np.ndarray | None = None


class ExactProducts:
    def __init__(self, teacher: Expansion) -> None:
        self._teacher, self._power = teacher, inner(teacher, teacher)

    def __call__(self, chains: list[Expansion]) -> Products:
        aligned = [inner(chain, self._teacher) for chain in chains]
        pairs = np.empty((len(chains), len(chains[0].mean), len(chains)))
        for a, b in combinations_with_replacement(range(len(chains)), 2):
            pairs[a, :, b] = pairs[b, :, a] = (
                inner(chains[a], chains[b]) - aligned[a] - aligned[b] + self._power
            )
        return Products(pairs)


class TestedProducts:
    def __init__(self, model: KnownModel, teacher: AnyNetwork) -> None:
        self._model, self._teacher, self._inputs = model, teacher, inputs_of(teacher)
        self._labels = (
            None if self._inputs.held_out is None else teacher.predict(self._inputs.held_out)
        )

    def __call__(self, weights: np.ndarray) -> Products:
        """For `weights` of shape (chain, draw, ...)."""
        chains, pairs, variances = len(weights), [], []
        for draws in weights.swapaxes(0, 1):
            residuals = (
                self._on_new_inputs(draws) if self._labels is None else self._on_held_out(draws)
            )
            size = residuals.shape[1]
            pairs.append(residuals @ residuals.T / size)
            errors = (residuals.sum(axis=0) ** 2 - np.sum(residuals**2, axis=0)) / (
                chains * (chains - 1)
            )
            variances.append(errors.var() / size)
        # Real inputs have no law but their held-out rows, on which the mean is exact.
        return Products(
            np.stack(pairs, axis=1), np.array([variances]) if self._labels is None else None
        )

    def _on_held_out(self, draws: np.ndarray) -> np.ndarray:
        X = np.asarray(self._inputs.held_out)
        return np.array([self._model.network(draw).predict(X) - self._labels for draw in draws])

    def _on_new_inputs(self, draws: np.ndarray) -> np.ndarray:
        # The draw seeds its inputs, so that a run that resumes gives the same numbers.
        rng = np.random.default_rng(zlib.crc32(draws[0].tobytes()))
        X = self._inputs.draw(rng, _TEST_BLOCKS * _BLOCK, self._teacher.rows.shape[1])
        blocks = as_blocks(X, draws.dtype)
        networks = [as_stack(self._model.network(draw)) for draw in draws]
        means = [
            one.likelihood.mean(outputs(one, blocks), one.noise_var)
            for one in (as_stack(self._teacher), *networks)
        ]
        return np.array(means[1:]) - means[0]


def as_blocks(X: np.ndarray, dtype: np.dtype) -> Array:
    """Of shape (block, input, sample), with zeros to fill the last."""
    padded = np.pad(X, ((0, -len(X) % _BLOCK), (0, 0)))
    return jax.device_put(
        np.ascontiguousarray(padded.reshape(-1, _BLOCK, X.shape[1]).swapaxes(1, 2), dtype)
    )


def outputs(network: Stack, blocks: Array) -> np.ndarray:
    """Its `output` on the device, in the precision of the `blocks`. The network has no linear term."""
    arrays = jax.tree.map(
        lambda array: array.astype(blocks.dtype), (network.layers, network.readouts)
    )
    return (
        np.asarray(_outputs(Units(network.activation), *arrays, blocks), float)
        + network.last.intercept
    )


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _outputs(units: Units, layers: tuple[Array, ...], readouts: Array, blocks: Array) -> Array:
    def of_block(x: Array) -> Array:
        hidden = Inner(units.activation, layers[:-1]).forward(x)[0][-1]
        return matmul(readouts, units(matmul(layers[-1], hidden)))

    return jax.lax.map(of_block, blocks).ravel()
