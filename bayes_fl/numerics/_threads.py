"""A thread for each chain, or for each part of the data. JAX releases the GIL, so they run side by side."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
from threadpoolctl import threadpool_limits

from bayes_fl.utils import cores

ThreadMap = Callable[..., list[Any]]


@contextmanager
def jax_threads(tasks: int, dtype: str) -> Iterator[ThreadMap]:
    """Yield a parallel `map`. In it, and in the block, JAX computes in `dtype`."""

    device, checks = jax.default_device.value, jax.numpy_rank_promotion.value

    def call(function: Callable[..., Any], *values: Any) -> Any:
        # JAX's settings are local to a thread.
        with (
            jax.enable_x64(dtype == "float64"),
            jax.default_device(device),
            jax.numpy_rank_promotion(checks),
        ):
            return function(*values)

    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(tasks, cores())) as pool,
        jax.enable_x64(dtype == "float64"),
    ):
        yield lambda function, *arguments: list(pool.map(partial(call, function), *arguments))
