"""Processes that compute cells, on this machine or on a Dask cluster.

A crash ends only its own cell. From a cluster, results come back through the client, so its workers
need no shared disk.
"""

import asyncio
import io
import multiprocessing
import os
import signal
import sys
import threading
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from bayes_fl.utils import POOL_SIZE, InputError, __version__, heal_cache_faults, share_accelerator
from evaluation.config import Cell
from evaluation.store import Outcome
from evaluation.sweep._compute import compute, failure

_DIED = "The worker process died twice on this cell: it crashed or ran out of memory."
_CANNOT_START = (
    'A worker process could not start. In a script, call run() under `if __name__ == "__main__":`.'
)
# Rounding depends on the number of threads, so a cell always has one.
_THREAD_VARIABLES = (
    POOL_SIZE,
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",  # for Apple's Accelerate
)
_CONNECT_SECONDS = 10
_changing_environment = threading.Lock()

Outcomes = Generator[tuple[Cell, Outcome], None, None]
CheckpointOf = Callable[[Cell], Path | None]
Watch = Callable[[list[Cell]], None]


class Workers:
    """Processes on this machine. Each is a pool of its own, since a crash fails a whole pool."""

    def __init__(self) -> None:
        # A process that is forked after JAX has run hangs.
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._parents_end = self._context.Pipe(duplex=False)
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[Outcome], tuple[Cell, ProcessPoolExecutor]] = {}

    def compute(
        self,
        cells: list[Cell],
        jobs: int = 1,
        checkpoint_of: CheckpointOf = lambda cell: None,
        watch: Watch = lambda running: None,
    ) -> Outcomes:
        """Yield the cells as they finish. Now and then, `watch` is told which are running."""
        if not self._idle:
            pool, started = self._start()
            self._idle.append(pool)
            if started.exception():
                raise InputError(_CANNOT_START)
        waiting = deque(cells)
        retried = set()
        while waiting or self._running:
            while waiting and len(self._running) < jobs:
                pool = self._idle.pop() if self._idle else self._start()[0]
                with suppress(BrokenProcessPool):  # it died while idle
                    future = pool.submit(compute, waiting[0], checkpoint_of(waiting[0]))
                    self._running[future] = (waiting.popleft(), pool)
            watch([cell for cell, _ in self._running.values()])
            # On Windows, Ctrl-C cannot end a wait that has no time limit.
            for future in wait(self._running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                cell, pool = self._running.pop(future)
                error = future.exception()
                if not isinstance(error, BrokenProcessPool):
                    self._idle.append(pool)
                    yield cell, future.result() if error is None else failure(cell, error)
                elif cell.key in retried:
                    yield cell, failure(cell, ChildProcessError(_DIED))
                else:
                    retried.add(cell.key)
                    waiting.appendleft(cell)

    def close(self) -> None:
        """End all processes, whether or not they are computing."""
        self._parents_end.close()
        for pool in (*self._idle, *(pool for _, pool in self._running.values())):
            pool.shutdown(cancel_futures=True)
        self._lifeline.close()

    def _start(self) -> tuple[ProcessPoolExecutor, Future[int]]:
        """Return a new worker, and a future that is done once it has started.

        Libraries read their variables as they load, so the process must be born with them.
        """
        pool = ProcessPoolExecutor(1, self._context, initializer=_serve, initargs=(self._lifeline,))
        with _changing_environment:
            share_accelerator()
            before = dict(os.environ)
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
            try:
                return pool, pool.submit(os.getpid)
            finally:
                for name in set(_THREAD_VARIABLES) - set(before):
                    del os.environ[name]
                os.environ.update(before)


def _serve(lifeline: Connection) -> None:
    """Prepare a new worker. It leaves Ctrl-C to its parent, and ends when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    heal_cache_faults()
    # What an estimator prints must not fail its cell under a narrow code page. This comes before
    # the redirection, because it seeks in a stream that began as a file.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with suppress(OSError):  # a program without a console has neither stream
        os.dup2(2, 1)  # nor may it land in --json output

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()  # the parent's end closes even on SIGKILL
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def execute_locally(
    cells: list[Cell], jobs: int, checkpoint_of: CheckpointOf, watch: Watch
) -> Outcomes:
    """Yield the cells as `jobs` workers on this machine finish them."""
    with closing(Workers()) as workers:
        yield from workers.compute(cells, jobs, checkpoint_of, watch)


def execute_on_dask(cells: list[Cell], address: str) -> Outcomes:
    """Yield the cells as the cluster of the scheduler at `address` finishes them."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In the bayes-fl folder, run: pip install '.[cluster]'"
        ) from None
    try:
        client = Client(
            address, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None

    run_id = uuid.uuid4().hex
    pending = {}
    with client:
        try:
            for rank, cell in enumerate(cells):
                future = client.submit(
                    _compute_beside_dask, cell, run_id, __version__, pure=False, priority=-rank
                )
                pending[future] = cell
            for future in as_completed(list(pending), loop=client.loop):
                cell = pending.pop(future)
                try:
                    outcome = future.result()
                except Exception as error:  # Dask lost too many workers, or the scheduler
                    outcome = failure(cell, error)
                yield cell, outcome
                future.release()
        finally:
            with suppress(Exception):  # they end with their Dask worker anyway
                client.run(_close_run, run_id, wait=False, callback_timeout=_CONNECT_SECONDS)


# The rest runs on a Dask worker, which has our own workers for each run and thread.
_beside_dask: dict[tuple[str, int], Workers] = defaultdict(Workers)


def _compute_beside_dask(cell: Cell, run_id: str, release: str) -> Outcome:
    """Return the cell's outcome from a process of this run's own.

    That process has the user's code as it now is and one thread, and its crash harms no other cell.
    """
    if release != __version__:
        raise InputError(
            f"This Dask worker has bayes-fl {__version__}, and the run needs {release}."
        )
    multiprocessing.current_process().daemon = False  # a daemon cannot start a process
    workers = _beside_dask[run_id, threading.get_ident()]
    _, outcome = next(workers.compute([cell]))
    return outcome


async def _close_run(run_id: str) -> None:
    for key in list(_beside_dask):
        if key[0] == run_id:
            await asyncio.to_thread(_beside_dask.pop(key).close)
