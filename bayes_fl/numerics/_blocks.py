"""Training data on the device, in cache-sized blocks, and the one loop over them."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}  # a tenth faster where the CPU has AVX-512
_MIN_CAPACITY_BYTES = 2**27
_ALIGNMENT = 64  # JAX shares a host array, instead of copying it, only if it is aligned like this

Total = TypeVar("Total")


class Blocks(NamedTuple):
    """The first `n` samples are data and the rest is padding."""

    X: Array  # (capacity, d, block): samples on the last axis vectorise well for any number of units
    y: Array  # (capacity, block)
    n: Array


def on_accelerator() -> bool:
    """Whether JAX's default device is anything but a CPU."""
    return jax.device_put(np.int32(0)).devices().pop().platform != "cpu"


def block_size(cpu: int) -> int:
    """A CPU wants a block to stay in its cache; an accelerator wants few, large products."""
    return 16 * cpu if on_accelerator() else cpu


def to_blocks(
    X: np.ndarray, y: np.ndarray, dtype: str, block: int, prepare: Callable[..., tuple] = lambda X, y: (X, y)
) -> Blocks:
    """Put the data on the device, in a shape that many values of n share so that they share a compilation.

    The capacity is 128 MiB, doubled until the data fit. Padding is never computed on, and on a CPU it is
    never touched, so it takes no memory. `prepare` transforms a block of samples, so that no whole copy is needed.
    """
    n, d = len(X), prepare(X[:1], y[:1])[0].shape[1]
    capacity = max(1, _MIN_CAPACITY_BYTES // (block * max(d, 32) * np.dtype(dtype).itemsize))
    while capacity * block < n:
        capacity *= 2
    inputs, labels = _aligned_zeros((capacity, d, block), dtype), _aligned_zeros((capacity, block), dtype)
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
    term: Callable[[Array, Array, Array], Total], zero: Total, data: Blocks, span: tuple[Array, Array] | None = None
) -> Total:
    """The sum of `term(x, y, counted)`, where `counted` marks a block's samples in `span` (first, past the last)."""
    block = data.y.shape[1]
    first, end = (0, data.n) if span is None else span

    def add(index: Array, total: Total) -> Total:
        position = index * block + jnp.arange(block)
        return jax.tree.map(jnp.add, total, term(data.X[index], data.y[index], (position >= first) & (position < end)))

    return jax.lax.fori_loop(first // block, (end + block - 1) // block, add, zero)


def matmul(a: Array, b: Array) -> Array:
    """A product at full precision, which a GPU does not give by default."""
    return jnp.matmul(a, b, precision="highest")
