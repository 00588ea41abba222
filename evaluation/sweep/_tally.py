"""What a run's progress bar says."""

import time
from collections.abc import Callable
from datetime import timedelta

from evaluation.config import Cell
from evaluation.methods import share_of_pass
from evaluation.store import Outcome, Store
from evaluation.sweep._plan import Plan


class Tally:
    """Cells are weighed by their estimated seconds."""

    def __init__(self, plan: Plan, store: Store, report: Callable[[float, str], None]) -> None:
        self._store, self._report = store, report
        self._began = time.monotonic()
        self._cells = len(plan.cells)
        self._done = len(plan.cells) - len(plan.missing)
        self._total = sum(cell.cost.seconds for cell in plan.missing)
        self._spent = 0.0
        self.failed = 0
        self._status = f"{self._done}/{self._cells} done"
        report(0, self._status)

    def count(self, cell: Cell, outcome: Outcome, unsaved: int) -> None:
        self._done += 1
        self._spent += cell.cost.seconds
        self.failed += outcome.record["status"] != "ok"
        elapsed = time.monotonic() - self._began
        left = timedelta(seconds=round(elapsed * max(0, self._total - self._spent) / self._spent))
        held = f", {unsaved} waiting for disk space" if unsaved else ""
        self._status = (
            f"{self._done}/{self._cells} done, {self.failed} failed{held}, about {left} left"
        )
        self._report(self._spent / self._total, self._status)

    def watch(self, running: list[Cell]) -> None:
        """A long pass moves the bar by its checkpoints."""
        shares = [
            (cell, share)
            for cell in running
            if (share := share_of_pass(self._store.checkpoint_path(cell)))
        ]
        if shares:
            spent = self._spent + sum(share * cell.cost.seconds for cell, share in shares)
            passes = ", ".join(f"{share:.0%}" for _, share in shares[:4])
            self._report(spent / self._total, f"{self._status}; one pass at {passes}")
