"""The device that JAX computes on, and how code is compiled for it."""

import math

import jax
import numpy as np

COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # a tenth faster where the CPU has AVX-512
    # On a GPU, XLA would time many kernels for each matrix product. That takes ten times as long as a run at the
    # paper's size, and the winner, which decides the rounding, changes from one process to the next.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_exclude_nondeterministic_ops": True,
}


def on_accelerator() -> bool:
    """Return whether JAX's default device is anything but a CPU."""
    return _default_device().platform != "cpu"


def accelerator_memory() -> float:
    """Return the bytes that JAX may take on its default device, which on a CPU is no limit."""
    statistics = _default_device().memory_stats() or {}
    return statistics.get("bytes_limit", math.inf)


def _default_device() -> jax.Device:
    return jax.device_put(np.int32(0)).devices().pop()
