"""A run's progress: a bar on a terminal, and a line in a notebook or a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_LOG_EVERY = 15.0  # seconds

Report = Callable[[float, str], None]


def shows_progress(asked: bool | None) -> bool:
    """Return whether to show progress. By default it is shown where someone watches."""
    if asked is not None:
        return asked
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Report]:
    """Yield a function that takes the fraction done and a status, and shows them if `shown`."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    if not shown:
        yield lambda fraction, status: None
    elif console.is_jupyter:  # where the bar would need ipywidgets
        from IPython.display import display

        line = display({"text/plain": f"{title}: starting"}, raw=True, display_id=True)

        def update(fraction: float, status: str) -> None:
            line.update({"text/plain": f"{title}: {fraction:.0%}, {status}"}, raw=True)

        try:
            yield update
        finally:
            line.update({"text/plain": ""}, raw=True)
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
