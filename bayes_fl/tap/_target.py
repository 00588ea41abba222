"""A posterior's data on the device, and the one pass over them that Phi and its gradient need."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_fl.model import KnownModel
from bayes_fl.numerics import (
    COMPILER_OPTIONS,
    Array,
    Blocks,
    block_size,
    matmul,
    quadrature,
    sum_over_blocks,
    to_blocks,
)
from bayes_fl.tap._calibration import MISSED
from bayes_fl.tap._smoothing import Spectrum, interpolate, spectrum
from bayes_fl.theory import channel


class Target(NamedTuple):
    data: Blocks
    n: int
    spectrum: Spectrum
    noise_var: float
    readout_power: float  # sum v_i^2
    free_slope: float  # the mean square linear coefficient of a row drawn from the prior
    intercept: float  # the mean of a network of unit rows, which has been taken off the labels
    intercept_scale: float  # the prior's standard deviation about that
    wall: float  # the overlap below which a mean is pushed back out, so that a weak feature keeps its direction
    orientations: int  # 2 if the activation is even, so that a row's negative is a state of its own
    missed: float = MISSED
    parts: int = 1  # of the data, which are summed side by side. Rounding depends on it, so the cores must not set it.
    each: Callable[..., Iterable[Any]] = map

    def run(self, function: Array, *arguments: Array) -> Array:
        """A compiled sum over the data, with its arguments in the data's precision. Blocks add up in float64."""
        arrays = [np.asarray(argument, self.data.y.dtype) for argument in arguments]

        def part(span: tuple[np.int32, np.int32]) -> Array:
            with jax.enable_x64(True):
                return jax.device_get(function(self.data, span, *arrays))

        return jax.tree.map(lambda *sums: sum(sums), *self.each(part, self._spans()))

    def _spans(self) -> list[tuple[np.int32, np.int32]]:
        block = self.data.y.shape[1]
        edges = block * np.linspace(0, -(-self.n // block), self.parts + 1).round()
        return list(pairwise(np.minimum(edges, self.n).astype(np.int32)))


class Sums(NamedTuple):
    """For h_j = tbar_j(X m_j), the residual R, and F_j = amplitude_j R - penalty_j h_j."""

    squares: Array  # |R|^2
    norms: Array  # |h_j|^2
    on_means: Array  # X^T (F_j tbar_j')
    on_variances: Array  # F_j.tbar_j''/2, since d tbar/d alpha = tbar''/2 (the heat equation)
    on_linear: Array  # X^T R
    on_intercept: Array  # sum R


def make_target(model: KnownModel, X: np.ndarray, y: np.ndarray, dtype: str) -> Target:
    table, v = spectrum(model.activation), model.readouts
    # The prior's norms vary by sqrt(2/d), which gives a free row a mean and a slope that a unit row lacks.
    nodes, weights = quadrature(0.5, 4)
    offsets, tilts, _ = table.moments(np.exp(min(np.sqrt(2 / X.shape[1]), 0.3) * nodes))
    intercept = model.intercept + table.mean * v.sum()
    with jax.enable_x64(True):
        data = to_blocks(X, y - intercept, dtype, block_size(512))
    return Target(
        data=data,
        n=len(X),
        spectrum=table,
        noise_var=model.noise_var,
        readout_power=v @ v,
        free_slope=table.slope**2 + weights @ tilts**2,
        intercept=intercept,
        intercept_scale=np.sqrt(
            (weights @ offsets * v.sum()) ** 2 + (weights @ offsets**2) * (v @ v)
        ),
        wall=channel(model.activation).equilibrium.onset[1],
        orientations=1 + (np.sum(model.activation.hermite[1::2] ** 2) < 1e-20 * table.power),
    )


def row_dots(a: Array, b: Array) -> Array:
    """As a product, which on a CPU is faster than a sum."""
    return jnp.einsum("js,js->j", a, b, precision="highest")


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def fused_sums(
    data: Blocks,
    span: tuple,
    means: Array,
    pieces: Array,
    amplitudes: Array,
    penalties: Array,
    linear: Array,
    intercept: Array,
) -> Sums:
    """Everything is an argument, so new data, readouts or activations need no new compilation."""

    def term(x: Array, y: Array, counted: Array) -> Sums:
        hidden, slope, curvature = interpolate(pieces, matmul(means, x))
        hidden = jnp.where(counted[None], hidden, 0)
        residual = jnp.where(
            counted, y - intercept - matmul(linear, x) - matmul(amplitudes, hidden), 0
        )
        pull = amplitudes[:, None] * residual[None] - penalties[:, None] * hidden
        parts = Sums(
            squares=jnp.sum(residual**2),
            norms=row_dots(hidden, hidden),
            on_means=matmul(pull * slope, x.T),
            on_variances=row_dots(pull, curvature) / 2,
            on_linear=matmul(x, residual),
            on_intercept=jnp.sum(residual),
        )
        return Sums(*(part.astype(float) for part in parts))

    k, d = means.shape
    return sum_over_blocks(term, Sums(*map(jnp.zeros, [(), k, (k, d), k, d, ()])), data, span)
