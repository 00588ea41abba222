"""Computing on JAX's device: its limits, data in cache-sized blocks, and threads to run on."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from threadpoolctl import threadpool_limits

from bayes_fl.utils import cores

COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # a tenth faster where the CPU has AVX-512
    # On a GPU, XLA would time many kernels for each matrix product. That takes ten times as long as
    # a run at the paper's size, and the winner, which decides the rounding, changes from one
    # process to the next.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_exclude_nondeterministic_ops": True,
}

_ACCELERATOR_BLOCK = 8192  # longer ones gain at most 15% on an H100, and waste more on padding
_MIN_CAPACITY_BYTES = 2**27
_ALIGNMENT = 64  # JAX shares a host array, instead of copying it, only if it is aligned like this

Total = TypeVar("Total")
ThreadMap = Callable[..., list[Any]]


def on_accelerator() -> bool:
    """Return whether JAX's default device is anything but a CPU."""
    return _default_device().platform != "cpu"


def accelerator_memory() -> float:
    """Return the bytes that JAX may take on its default device, which on a CPU is no limit."""
    statistics = _default_device().memory_stats() or {}
    return statistics.get("bytes_limit", math.inf)


def _default_device() -> jax.Device:
    return jax.device_put(np.int32(0)).devices().pop()


class Blocks(NamedTuple):
    """Samples on the device. The first `n` are data and the rest is padding."""

    X: Array  # (capacity, d, block): with samples last, any number of units vectorises well
    y: Array  # (capacity, block), or (capacity, output, block)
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
    """Return the data on the device, in a shape that many n share, so that they compile once.

    The capacity is doubled until the data fit. On a CPU it begins at 128 MiB, since padding is
    never touched and so takes no memory. An accelerator is sent the padding too, so there it begins
    at one block. `prepare` transforms a block of samples, so that no whole copy is needed.
    """
    n = len(X)
    d = prepare(X[:1], y[:1])[0].shape[1]
    block_bytes = block * max(d, 32) * np.dtype(dtype).itemsize
    capacity = 1 if on_accelerator() else max(1, _MIN_CAPACITY_BYTES // block_bytes)
    while capacity * block < n:
        capacity *= 2
    inputs = _aligned_zeros((capacity, d, block), dtype)
    labels = _aligned_zeros((capacity, *y.shape[1:], block), dtype)
    for index, first in enumerate(range(0, n, block)):
        some_X, some_y = prepare(X[first : first + block], y[first : first + block])
        inputs[index, :, : n - first] = some_X.T
        labels[index, ..., : n - first] = some_y.T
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
    """Return the sum of `term(x, y, counted)` over the blocks.

    `counted` marks a block's samples that lie in `span`: the first index, and that past the last.
    """
    block = data.y.shape[-1]
    first, end = (0, data.n) if span is None else span

    def add(index: Array, total: Total) -> Total:
        position = index * block + jnp.arange(block)
        counted = (position >= first) & (position < end)
        return jax.tree.map(jnp.add, total, term(data.X[index], data.y[index], counted))

    return jax.lax.fori_loop(first // block, (end + block - 1) // block, add, zero)


def matmul(a: Array, b: Array) -> Array:
    """Return the product at full precision, which a GPU does not give by default."""
    return jnp.matmul(a, b, precision="highest")


@contextmanager
def jax_threads(tasks: int, dtype: str) -> Iterator[ThreadMap]:
    """Yield a `map` on threads, which run side by side since JAX releases the GIL.

    In them, and in the `with` block, JAX computes in `dtype`.
    """
    call = _caller(dtype)
    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(tasks, cores())) as pool,
        jax.enable_x64(dtype == "float64"),
    ):
        yield lambda function, *arguments: list(pool.map(partial(call, function), *arguments))


@contextmanager
def compiling_ahead(rehearsal: Callable[[], object], dtype: str) -> Iterator[None]:
    """Let a spare core make a call whose result is not needed, so that its code is compiled early.

    Whatever it raises is dropped, since the real call will raise that too.
    """
    with ThreadPoolExecutor(1) as pool:
        if cores() > 1:
            pool.submit(_caller(dtype), rehearsal)
        yield


def _caller(dtype: str) -> Callable[..., Any]:
    """Return a function that makes a call with this thread's settings of JAX, on any thread."""
    device = jax.default_device.value
    rank_promotion = jax.numpy_rank_promotion.value

    def call(function: Callable[..., Any], *values: Any) -> Any:
        with (
            jax.enable_x64(dtype == "float64"),
            jax.default_device(device),
            jax.numpy_rank_promotion(rank_promotion),
        ):
            return function(*values)

    return call
