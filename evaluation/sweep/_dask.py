"""A Dask cluster. Results come back through the client, so workers need no shared disk."""

from collections.abc import Generator

from bayes_fl.utils import InputError
from evaluation.config import Cell
from evaluation.store import Outcome
from evaluation.sweep._compute import failure
from evaluation.sweep._worker import compute_pinned

_CONNECT_SECONDS = 10


def execute_on_dask(cells: list[Cell], address: str) -> Generator[tuple[Cell, Outcome], None, None]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask. In the bayes-fl folder, run: pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        pending = {
            client.submit(compute_pinned, cell, pure=False, priority=-rank): cell for rank, cell in enumerate(cells)
        }
        for future in as_completed(list(pending), loop=client.loop):
            cell = pending.pop(future)
            try:
                outcome = future.result()
            except Exception as error:  # Dask gave up after the cell killed several workers, or lost the scheduler
                outcome = failure(cell, error)
            yield cell, outcome
            future.release()
