"""The cores and memory that this process may use, and how it is ended."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bayes_fl.utils._checks import InputError

POOL_SIZE = "PJRT_NPROC"  # the environment variable that sizes JAX's pool of CPU threads


def share_accelerator() -> None:
    """Keep JAX from reserving most of a GPU's memory, here and in workers, unless the user has chosen otherwise.

    It has an effect only before JAX's first operation.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def cores() -> int:
    if os.environ.get(POOL_SIZE, "").isdecimal():
        return max(1, int(os.environ[POOL_SIZE]))
    from joblib import cpu_count

    return cpu_count()  # which heeds the affinity and a control group's quota


@cache
def machine_memory() -> int:
    """Bytes of memory on this machine, or in this container or batch job if that is less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    with suppress(
        OSError
    ):  # only Linux has control groups, and any group above this one may set a limit
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group, name = (
                Path(path.lstrip("/")),
                {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller),
            )
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                    limits += (
                        [int(Path("/sys/fs/cgroup", controller, folder, name).read_text())]
                        if name
                        else []
                    )
    return min(limits)


def require_memory(what: str, needed: float, processes: int = 1) -> None:
    """Refuse work for which each of so many processes needs these bytes, if they are not to be had."""
    if processes * needed > (total := machine_memory()):
        raise InputError(
            f"{what} needs about {processes * needed / 1e9:,.1f} GB of memory, "
            f"and this machine has {total / 1e9:,.1f} GB."
        )
    for limit in _process_limits():
        if needed > limit.allowed - limit.used:
            raise InputError(
                f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {limit}, "
                f"of which {limit.used / 1e9:,.1f} GB is in use."
            )


@contextmanager
def refusing_what_does_not_fit() -> Iterator[None]:
    """Running out of memory raises `InputError`. The estimates that `require_memory` is given are only rough."""
    try:
        yield
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        limits = "".join(f", since {limit}" for limit in _process_limits()[:1])
        raise InputError(f"There is not enough memory{limits} ({cause}).") from error


def _is_out_of_memory(error: BaseException) -> bool:
    """Only Python and NumPy have a class for it. Under a limit, loading a library or starting a thread can fail too."""
    signs = ["RESOURCE_EXHAUSTED", "Out of memory", "Cannot allocate memory", "std::bad_alloc"]
    if _process_limits():
        signs += ["failed to map segment", "cannot map zero-fill pages", "can't start new thread"]
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


class _Limit(NamedTuple):
    command: str
    allowed: int  # bytes
    used: int

    def __str__(self) -> str:
        return f"`{self.command}` allows this process {self.allowed / 1e9:,.1f} GB"


def _process_limits() -> list[_Limit]:
    """Those that a shell or a batch system has set on this process's memory. Only Linux enforces them."""
    if sys.platform != "linux":
        return []
    import resource

    import psutil

    usage = psutil.Process().memory_info()
    limits = [
        _Limit("ulimit -v", resource.getrlimit(resource.RLIMIT_AS)[0], usage.vms),
        _Limit("ulimit -d", resource.getrlimit(resource.RLIMIT_DATA)[0], usage.data),
    ]
    return [limit for limit in limits if limit.allowed != resource.RLIM_INFINITY]


@contextmanager
def terminating_as_ctrl_c() -> Iterator[None]:
    """SIGTERM, with which a batch system ends a job, raises KeyboardInterrupt, unless the program handles it itself."""
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
