"""Spawned worker processes on this machine."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from bayes_fl.utils import InputError
from evaluation.config import Cell
from evaluation.store import Outcome
from evaluation.sweep._compute import failure
from evaluation.sweep._worker import compute_pinned

_DIED = "The worker process died twice on this cell: it crashed or ran out of memory."
_STILLBORN = 'A worker process could not start. In a script, call run() under `if __name__ == "__main__":`.'


def execute_locally(
    cells: list[Cell], jobs: int, checkpoint: Callable[[Cell], Path]
) -> Generator[tuple[Cell, Outcome], None, None]:
    """Each worker is a pool of its own, because one crash fails everything that a pool holds."""
    context = multiprocessing.get_context("spawn")  # a process forked after JAX has run hangs
    lifeline, held = context.Pipe(duplex=False)
    waiting, retried = deque(cells), set()
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[Outcome], tuple[Cell, ProcessPoolExecutor]] = {}

    def start_cells() -> None:
        while waiting and len(running) < jobs:
            pool = idle.pop() if idle else ProcessPoolExecutor(1, context, _serve, (lifeline,))
            with suppress(BrokenProcessPool):  # it died while idle
                future = pool.submit(compute_pinned, waiting[0], checkpoint(waiting[0]))
                running[future] = waiting.popleft(), pool

    try:
        idle.append(ProcessPoolExecutor(1, context, _serve, (lifeline,)))
        if idle[0].submit(os.getpid).exception():
            raise InputError(_STILLBORN)
        start_cells()
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                cell, pool = running.pop(future)
                if not isinstance(error := future.exception(), BrokenProcessPool):
                    idle.append(pool)
                    yield cell, future.result() if error is None else failure(cell, error)
                elif cell.key in retried:
                    yield cell, failure(cell, ChildProcessError(_DIED))
                else:
                    retried.add(cell.key)
                    waiting.appendleft(cell)
            start_cells()
    finally:
        held.close()
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown(cancel_futures=True)
        lifeline.close()


def _serve(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit when its end of the pipe closes, as it does even on SIGKILL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # what an estimator prints must not land in --json output

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
