"""Training data on the device, in cache-sized blocks, and the one loop over them."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.numerics._device import on_accelerator

_ACCELERATOR_BLOCK = 8192  # longer ones gain at most 15% on an H100, and waste more on padding
_MIN_CAPACITY_BYTES = 2**27
_ALIGNMENT = 64  # JAX shares a host array, instead of copying it, only if it is aligned like this

Total = TypeVar("Total")


class Blocks(NamedTuple):
    """The first `n` samples are data and the rest is padding."""

    X: Array  # (capacity, d, block): samples on the last axis vectorise well for any number of units
    y: Array  # (capacity, block)
    n: Array


def block_size(cpu: int, batch: int | None = None) -> int:
    """Return the samples in a block, given what suits a CPU's cache.

    An accelerator wants few, large products. A step computes on whole blocks, so there a block
    is the first power of two that holds the `batch`, if the data are taken in batches.
    """
    if not on_accelerator():
        return cpu
    if batch is None:
        return _ACCELERATOR_BLOCK
    return min(_ACCELERATOR_BLOCK, 2 ** math.ceil(math.log2(batch)))


def to_blocks(
    X: np.ndarray,
    y: np.ndarray,
    dtype: str,
    block: int,
    prepare: Callable[..., tuple] = lambda X, y: (X, y),
) -> Blocks:
    """Put the data on the device, in a shape that many values of n share so that they share a compilation.

    The capacity is doubled until the data fit. On a CPU it begins at 128 MiB, since padding is never touched
    and so takes no memory. An accelerator is sent the padding too, so there it begins at one block.
    `prepare` transforms a block of samples, so that no whole copy is needed.
    """
    n, d = len(X), prepare(X[:1], y[:1])[0].shape[1]
    block_bytes = block * max(d, 32) * np.dtype(dtype).itemsize
    capacity = 1 if on_accelerator() else max(1, _MIN_CAPACITY_BYTES // block_bytes)
    while capacity * block < n:
        capacity *= 2
    inputs, labels = (
        _aligned_zeros((capacity, d, block), dtype),
        _aligned_zeros((capacity, block), dtype),
    )
    for index, first in enumerate(range(0, n, block)):
        x, labels[index, : n - first] = prepare(X[first : first + block], y[first : first + block])
        inputs[index, :, : n - first] = x.T
    return Blocks(*jax.device_put((inputs, labels, np.int32(n)), may_alias=True))


def _aligned_zeros(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, dtype=np.uint8)
    first = -raw.ctypes.data % _ALIGNMENT
    return raw[first : first + size].view(dtype).reshape(shape)


def sum_over_blocks(
    term: Callable[[Array, Array, Array], Total],
    zero: Total,
    data: Blocks,
    span: tuple[Array, Array] | None = None,
) -> Total:
    """The sum of `term(x, y, counted)`, where `counted` marks a block's samples in `span` (first, past the last)."""
    block = data.y.shape[1]
    first, end = (0, data.n) if span is None else span

    def add(index: Array, total: Total) -> Total:
        position = index * block + jnp.arange(block)
        return jax.tree.map(
            jnp.add,
            total,
            term(data.X[index], data.y[index], (position >= first) & (position < end)),
        )

    return jax.lax.fori_loop(first // block, (end + block - 1) // block, add, zero)


def matmul(a: Array, b: Array) -> Array:
    """A product at full precision, which a GPU does not give by default."""
    return jnp.matmul(a, b, precision="highest")
