"""The processor time that a method spends, and the unit in which machines can be compared."""

import threading
import time
from contextlib import suppress
from functools import cache
from typing import Self

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

_COMPILING = "/jax/core/compile/"  # begins the names of JAX's events: trace, lower and compile
_UNIT_SIZES = (200, 100, 60_000)  # d, k and n
_UNIT_TIMINGS = 5


class Clock:
    """Measures the processor time of a `with` block, less that in which JAX compiles.

    It counts all threads and child processes. It does not count a GPU's time.

    Attributes:
        seconds: That time, once the block has ended.
    """

    seconds: float

    def __enter__(self) -> Self:
        from jax import monitoring

        self._lock = threading.Lock()
        self._open_events = 0  # they nest, and several threads can compile at once
        self._compiling = 0.0
        monitoring.register_scalar_listener(self._begin_event)
        monitoring.register_event_duration_secs_listener(self._end_event)
        self._began = _processor_time()
        return self

    def __exit__(self, *_: object) -> None:
        from jax import monitoring

        self.seconds = max(0.0, _processor_time() - self._began - self._compiling)
        monitoring.unregister_scalar_listener(self._begin_event)
        monitoring.unregister_event_duration_listener(self._end_event)

    def _begin_event(self, event: str, value: float, **_: object) -> None:
        if event.startswith(_COMPILING):
            with self._lock:
                if not self._open_events:
                    self._compiling_since = time.process_time()
                self._open_events += 1

    def _end_event(self, event: str, duration_secs: float, **_: object) -> None:
        if event.startswith(_COMPILING) and self._open_events:
            with self._lock:
                self._open_events -= 1
                if not self._open_events:
                    self._compiling += time.process_time() - self._compiling_since


def _processor_time() -> float:
    """Return the seconds of this process, and of its children that run or have ended."""
    own = psutil.Process()
    times = own.cpu_times()
    seconds = time.process_time() + times.children_user + times.children_system
    for child in own.children(recursive=True):
        with suppress(psutil.Error):  # it may end at any moment
            times = child.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


@cache
def unit_seconds() -> float:
    """Return this machine's processor time for one unit of compute.

    A unit is the two matrix products of one gradient at d = 200, k = 100 and n = 60,000, which are
    4.8 billion operations in float32. They run in NumPy on one thread, and the best of five counts.
    """
    d, k, n = _UNIT_SIZES
    X = np.ones((n, d), np.float32)
    rows = np.ones((k, d), np.float32)
    activity = np.ones((n, k), np.float32)

    def timed() -> float:
        began = time.thread_time()
        np.matmul(X, rows.T, out=activity)
        np.matmul(activity.T, X)
        return time.thread_time() - began

    with threadpool_limits(1):
        return min(timed() for _ in range(_UNIT_TIMINGS))
