"""A run's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_LOG_EVERY = 15.0  # seconds

Report = Callable[[float, str], None]


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Report]:
    """Yield a function that takes the fraction done and a status, and shows them if `shown`."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    if not shown:
        yield lambda fraction, status: None
    elif console.is_terminal:
        status_column = TextColumn("{task.description}", markup=False)
        columns = (title, BarColumn(20), TimeElapsedColumn(), status_column)
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("starting", total=1)
            yield lambda fraction, status: bar.update(task, completed=fraction, description=status)
    else:
        last = -_LOG_EVERY

        def log(fraction: float, status: str) -> None:
            nonlocal last
            if time.monotonic() - last >= _LOG_EVERY:
                last = time.monotonic()
                console.print(f"{title}: {status}")

        yield log
