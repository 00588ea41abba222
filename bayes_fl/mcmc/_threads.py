"""A thread for each chain. JAX releases the GIL, so they run side by side."""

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
def chain_threads(chains: int, dtype: str) -> Iterator[ThreadMap]:
    """Yield a parallel `map`. In it, and in the block, JAX computes in `dtype`."""

    def call(function: Callable[..., Any], *values: Any) -> Any:
        with jax.enable_x64(dtype == "float64"):  # the setting is local to a thread
            return function(*values)

    # BLAS's idle threads spin, and would take the cores from the chains.
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(chains, cores())) as pool,
        jax.enable_x64(dtype == "float64"),
    ):
        yield lambda function, *arguments: list(pool.map(partial(call, function), *arguments))
