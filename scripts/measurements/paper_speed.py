"""One point at the paper's size.

These are whole commands for dense teachers with d = 200 and n = 60,000, with an empty cache of
compiled code. The paper's code takes about 37,000 units, by extrapolation from a short run.
"""

from typing import Any

import pandas as pd

from bayes_fl import Problem
from scripts.cache import Cache
from scripts.common.problems import PAPER, teachers
from scripts.common.timing import COMMAND, flags, timed_command, unit_seconds
from scripts.figures import Figures, Table, Target, count, span

# The command, the number of teachers, and the target in units.
_METHODS = {
    "TAP": ("tap", 5, 185),
    "MCLMC": ("sample --sampler=mclmc", 6, 1480),
    "HMC": ("sample --sampler=hmc", 2, 3100),
    "NUTS": ("sample --sampler=nuts", 2, 6200),
}


def run(command: str, problem: Problem) -> dict[str, Any]:
    """The unit is the best of before and after."""
    before = unit_seconds()
    result, seconds, _ = timed_command([*COMMAND, *command.split(), *flags(problem), "--json"])
    low, high = result["error_interval"]
    return {
        "seconds": seconds,
        "units": seconds / min(before, unit_seconds()),
        "converged": result["converged"],
        "half-width": (high - low) / 2 / result["error"],
    }


def measure(cache: Cache) -> Figures:
    rows, targets = [], []
    for name, (command, number, limit) in _METHODS.items():
        runs = pd.DataFrame(cache(run, command, problem) for problem in teachers(PAPER, number))
        rows.append(
            {
                "method": name,
                "converged": count(runs["converged"]),
                "half-width": span(runs["half-width"], ".1%"),
                "seconds": span(runs["seconds"], ".0f"),
                "median units": runs["units"].median(),
            }
        )
        targets.append(Target(f"Units of the slowest {name}", runs["units"].max(), limit))
    tap, mclmc = (row["seconds"] for row in rows[:2])
    headline = (
        "At d = 200 and n = 60,000, one data set's optimum "
        f"takes {tap} s by TAP and {mclmc} s by sampling."
    )
    return Figures([Table(rows)], targets, headline)
