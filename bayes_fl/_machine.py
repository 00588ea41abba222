"""The cores and memory that this process may use."""

import os
from functools import cache
from pathlib import Path

import psutil

from bayes_fl._checks import InputError

POOL_SIZE = "PJRT_NPROC"  # the environment variable that sizes JAX's pool of CPU threads


def cores() -> int:
    if os.environ.get(POOL_SIZE, "").isdigit():
        return max(1, int(os.environ[POOL_SIZE]))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def machine_memory() -> int:
    """Bytes of memory on this machine, or in this container if that is less."""
    total = psutil.virtual_memory().total
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return total


def require_memory(what: str, needed: float) -> None:
    if needed > (total := machine_memory()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this machine has {total / 1e9:,.1f} GB."
        )
