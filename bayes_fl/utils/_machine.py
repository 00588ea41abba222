"""The cores and memory that this process may use, and how it is ended."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from bayes_fl.utils._checks import InputError

POOL_SIZE = "PJRT_NPROC"  # the environment variable that sizes JAX's pool of CPU threads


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
    with suppress(OSError):  # only Linux has control groups, and any group above this one may set a limit
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group, name = Path(path.lstrip("/")), {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                    limits += [int(Path("/sys/fs/cgroup", controller, folder, name).read_text())] if name else []
    return min(limits)


def require_memory(what: str, needed: float) -> None:
    if needed > (total := machine_memory()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this machine has {total / 1e9:,.1f} GB."
        )


@contextmanager
def terminating_as_ctrl_c() -> Iterator[None]:
    """SIGTERM, with which a batch system ends a job, raises KeyboardInterrupt, unless the program handles it itself."""
    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
