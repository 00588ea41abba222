"""A Dask cluster. Results come back through the client, so workers need no shared disk."""

import asyncio
import multiprocessing
import threading
import uuid
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress

from bayes_fl.utils import InputError, __version__
from evaluation.config import Cell
from evaluation.store import Outcome
from evaluation.sweep._compute import failure
from evaluation.sweep._workers import Workers

_CONNECT_SECONDS = 10
_workers: dict[tuple[str, int], Workers] = defaultdict(
    Workers
)  # on a Dask worker, by run and thread


def execute_on_dask(cells: list[Cell], address: str) -> Generator[tuple[Cell, Outcome], None, None]:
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
    run = uuid.uuid4().hex
    with client:
        try:
            pending = {
                client.submit(
                    _compute_apart, cell, run, __version__, pure=False, priority=-rank
                ): cell
                for rank, cell in enumerate(cells)
            }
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
                client.run(_close, run, wait=False, callback_timeout=_CONNECT_SECONDS)


def _compute_apart(cell: Cell, run: str, release: str) -> Outcome:
    """In a process of this run's own, so that it has today's code and one thread, and a crash harms no other cell."""
    if release != __version__:
        raise InputError(
            f"This Dask worker has bayes-fl {__version__}, and the run needs {release}."
        )
    multiprocessing.current_process().daemon = (
        False  # as a daemon, Dask's worker could not start one
    )
    return next(_workers[run, threading.get_ident()].compute([cell], 1, lambda _: None))[1]


async def _close(run: str) -> None:
    for key in [key for key in list(_workers) if key[0] == run]:
        await asyncio.to_thread(_workers.pop(key).close)
