"""Processes that compute cells, on this machine or beside a Dask worker. A crash ends only its own cell."""

import io
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from bayes_fl.utils import POOL_SIZE, InputError, heal_cache_faults, share_accelerator
from evaluation.config import Cell
from evaluation.store import Outcome
from evaluation.sweep._compute import compute, failure

_DIED = "The worker process died twice on this cell: it crashed or ran out of memory."
_STILLBORN = (
    'A worker process could not start. In a script, call run() under `if __name__ == "__main__":`.'
)
# Rounding depends on the number of threads, so a cell always has one. The last variable is for Apple's Accelerate.
_THREADS = (
    POOL_SIZE,
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_starting = threading.Lock()

Watch = Callable[[list[Cell]], None]


class Workers:
    """Each worker is a pool of its own, because one crash fails everything that a pool holds."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context(
            "spawn"
        )  # a process forked after JAX has run hangs
        self._lifeline, self._held = self._context.Pipe(duplex=False)
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[Outcome], tuple[Cell, ProcessPoolExecutor]] = {}

    def compute(
        self,
        cells: list[Cell],
        jobs: int,
        checkpoint: Callable[[Cell], Path | None],
        watch: Watch | None = None,
    ) -> Generator[tuple[Cell, Outcome], None, None]:
        """Yield the cells as they finish. Meanwhile `watch` is told now and then which are running."""
        waiting, retried = deque(cells), set()
        if not self._idle:
            pool, started = self._start()
            self._idle.append(pool)
            if started.exception():
                raise InputError(_STILLBORN)
        while waiting or self._running:
            while waiting and len(self._running) < jobs:
                pool = self._idle.pop() if self._idle else self._start()[0]
                with suppress(BrokenProcessPool):  # it died while idle
                    future = pool.submit(compute, waiting[0], checkpoint(waiting[0]))
                    self._running[future] = waiting.popleft(), pool
            if watch:
                watch([cell for cell, _ in self._running.values()])
            # On Windows, Ctrl-C cannot end a wait that has no time limit.
            for future in wait(self._running, 0.5, FIRST_COMPLETED).done:
                cell, pool = self._running.pop(future)
                if not isinstance(error := future.exception(), BrokenProcessPool):
                    self._idle.append(pool)
                    yield cell, future.result() if error is None else failure(cell, error)
                elif cell.key in retried:
                    yield cell, failure(cell, ChildProcessError(_DIED))
                else:
                    retried.add(cell.key)
                    waiting.appendleft(cell)

    def close(self) -> None:
        self._held.close()
        for pool in (*self._idle, *(pool for _, pool in self._running.values())):
            pool.shutdown(cancel_futures=True)
        self._lifeline.close()

    def _start(self) -> tuple[ProcessPoolExecutor, Future[int]]:
        """Libraries read their variables as they load, so the process must be born with them."""
        pool = ProcessPoolExecutor(1, self._context, _serve, (self._lifeline,))
        with _starting:
            share_accelerator()
            before = dict(os.environ)
            changes = dict.fromkeys(_THREADS, "1")
            os.environ.update(changes)
            try:
                return pool, pool.submit(os.getpid)
            finally:
                for name in changes.keys() - before.keys():
                    del os.environ[name]
                os.environ.update(before)


def _serve(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit when its end of the pipe closes, as it does even on SIGKILL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    heal_cache_faults()
    with suppress(OSError):  # a program without a console has neither stream
        os.dup2(2, 1)  # what an estimator prints must not land in --json output
    if isinstance(sys.stdout, io.TextIOWrapper):  # nor fail its cell under a narrow code page
        sys.stdout.reconfigure(errors="backslashreplace")

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def execute_locally(
    cells: list[Cell], jobs: int, checkpoint: Callable[[Cell], Path], watch: Watch | None = None
) -> Generator[tuple[Cell, Outcome], None, None]:
    with closing(Workers()) as workers:
        yield from workers.compute(cells, jobs, checkpoint, watch)
