"""The cores and memory that this process may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from bayes_fl._checks import InputError

POOL_SIZE = "PJRT_NPROC"  # the environment variable that sizes JAX's pool of CPU threads


def cores() -> int:
    if os.environ.get(POOL_SIZE, "").isdigit():
        return max(1, int(os.environ[POOL_SIZE]))
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([count, *(math.ceil(quota / period) for quota, period in _cgroup_limits("", "cpu.max"))])


@cache
def machine_memory() -> int:
    """Bytes of memory on this machine, or in this container or batch job if that is less."""
    limits = _cgroup_limits("", "memory.max") + _cgroup_limits("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for limit, *_ in limits)])


def _cgroup_limits(controller: str, name: str) -> list[list[int]]:
    """The numbers in the file `name` of this process's Linux control group and of those above it."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents) if controllers == controller else ():
                with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                    limits.append(list(map(int, Path("/sys/fs/cgroup", controller, folder, name).read_text().split())))
    return limits


def require_memory(what: str, needed: float) -> None:
    if needed > (total := machine_memory()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this machine has {total / 1e9:,.1f} GB."
        )
