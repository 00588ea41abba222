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

# A control group's file with its limit on memory, by its controller in versions 2 and 1.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
# Only Python and NumPy have a class for running out of memory. Other libraries say one of these.
_NO_MEMORY = ["RESOURCE_EXHAUSTED", "Out of memory", "Cannot allocate memory", "std::bad_alloc"]
# Under a limit, loading a library or starting a thread can fail too.
_NO_ROOM = ["failed to map segment", "cannot map zero-fill pages", "can't start new thread"]


def share_accelerator() -> None:
    """Keep JAX from reserving most of a GPU's memory, here and in workers.

    It has an effect only before JAX's first operation, and if the user has not chosen otherwise.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def cores() -> int:
    """Return the number of cores that this process may use."""
    if os.environ.get(POOL_SIZE, "").isdecimal():
        return max(1, int(os.environ[POOL_SIZE]))
    from joblib import cpu_count

    return cpu_count()  # which heeds the affinity and a control group's quota


@cache
def machine_memory() -> int:
    """Return the bytes of memory of this machine, or of this container or batch job if less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    with suppress(OSError):  # only Linux has control groups
        for file in _limit_files():
            with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                limits.append(int(file.read_text()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Yield the files in which this process's control groups, and those above, limit memory."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield Path("/sys/fs/cgroup", controller, folder, _LIMIT_FILES[controller])


def require_memory(what: str, needed: float, processes: int = 1) -> None:
    """Refuse work for which each of so many processes needs more bytes than it can have."""
    if processes * needed > machine_memory():
        raise InputError(
            f"{what} needs about {_gigabytes(processes * needed)} of memory, "
            f"and this machine has {_gigabytes(machine_memory())}."
        )
    for limit in _process_limits():
        if needed > limit.allowed - limit.used:
            raise InputError(
                f"{what} needs about {_gigabytes(needed)} of memory, and {limit}, "
                f"of which {_gigabytes(limit.used)} is in use."
            )


@contextmanager
def refusing_what_does_not_fit() -> Iterator[None]:
    """Raise `InputError` if memory runs out, since `require_memory` gets only rough estimates."""
    try:
        yield
    except Exception as error:
        limits = _process_limits()
        signs = _NO_MEMORY + _NO_ROOM if limits else _NO_MEMORY
        if not isinstance(error, MemoryError) and not any(sign in str(error) for sign in signs):
            raise
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        since = f", since {limits[0]}" if limits else ""
        raise InputError(f"There is not enough memory{since} ({cause}).") from error


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


class _ProcessLimit(NamedTuple):
    command: str
    allowed: int  # bytes
    used: int

    def __str__(self) -> str:
        return f"`{self.command}` allows this process {_gigabytes(self.allowed)}"


def _process_limits() -> list[_ProcessLimit]:
    """Return the limits on memory that a shell or a batch system has set, which Linux enforces."""
    if sys.platform != "linux":
        return []
    import resource

    import psutil

    usage = psutil.Process().memory_info()
    limits = [
        _ProcessLimit("ulimit -v", resource.getrlimit(resource.RLIMIT_AS)[0], usage.vms),
        _ProcessLimit("ulimit -d", resource.getrlimit(resource.RLIMIT_DATA)[0], usage.data),
    ]
    return [limit for limit in limits if limit.allowed != resource.RLIM_INFINITY]


@contextmanager
def terminating_as_ctrl_c() -> Iterator[None]:
    """Make SIGTERM, with which a batch system ends a job, raise KeyboardInterrupt.

    A program that handles the signal itself is left to do so.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
