"""The time to one optimum.

These are whole commands, with an empty cache of compiled code unless a row says otherwise. The
*large* teacher is dense, with d = 200 and n = 60,000. The paper's code takes about 37,000 units for
it, by extrapolation from a short run. The large ReLU teacher is sparse. So are the *middle* ones,
with d = 100 and n = 15,000, and the *small* ones, with d = 20, k = 5 and n = 1,000. `sample` uses
MCLMC for all of them by default, once `--no-lengthen` is given for the small ones.

The second table lets the first teacher's chains double in length, until their interval is so
narrow or 2,500 units have passed. Those times are from Python, with the code already compiled.
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bayes_fl import Problem, sample
from scripts.cache import Cache
from scripts.common.problems import PAPER, teachers
from scripts.common.timing import COMMAND, flags, timed_command, unit_seconds
from scripts.figures import Figures, Row, Table, Target, count, span


class Case(NamedTuple):
    command: str
    problem: Problem
    teachers: int
    target: int  # in units, for the slowest
    is_warm: bool = False


_MIDDLE = Problem(d=100, k=50, n=15_000, noise_var=0.01, readout="power:1")
_SMALL = replace(_MIDDLE, d=20, k=5, n=1000)
_CASES = {
    "TAP, large": Case("tap", PAPER, 5, 150),
    "MCLMC, large": Case("sample", PAPER, 4, 740),
    "HMC, large": Case("sample --sampler=hmc", PAPER, 2, 1480),
    "NUTS, large": Case("sample --sampler=nuts", PAPER, 2, 6200),
    "ReLU, large": Case(
        "sample", replace(_MIDDLE, d=200, k=100, n=60_000, activation="relu"), 2, 2500
    ),
    "`tanh2`, middle": Case("sample", _MIDDLE, 3, 233),
    "ReLU, middle": Case("sample", replace(_MIDDLE, activation="relu"), 3, 470),
    "Logistic, middle": Case("sample", replace(_MIDDLE, likelihood="logistic"), 3, 985),
    "`sample`, small, warm cache": Case("sample --no-lengthen", _SMALL, 3, 45, is_warm=True),
    "`fit adam`, small, warm cache": Case("fit adam", _SMALL, 3, 37, is_warm=True),
}
_NARROWED = ("MCLMC, large", "`tanh2`, middle", "ReLU, middle", "Logistic, middle")
_MOST_UNITS = 2500


def half_width(result: dict[str, Any]) -> float:
    low, high = result.get("error_interval", (0, 0))
    return (high - low) / 2 / result["error"]


def run(command: str, problem: Problem, is_warm: bool) -> dict[str, Any]:
    """The unit is the best of before and after."""
    before = unit_seconds()
    words = [*COMMAND, *command.split(), *flags(problem), "--json"]
    result, seconds, _ = timed_command(words, is_warm)
    return {
        "seconds": seconds,
        "units": seconds / min(before, unit_seconds()),
        "converged": result["converged"],
        "half-width": half_width(result),
    }


def narrowing(problem: Problem) -> list[dict[str, float]]:
    """Return the half-width and the units so far, at each doubling of the chains."""
    unit = unit_seconds()
    sample(problem, budget=1)  # compiles
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "chains.npz")
        posteriors = [sample(problem, checkpoint=checkpoint)]
        while half_width(posteriors[-1].summary()) > 0.01:
            if 2 * posteriors[-1].seconds > _MOST_UNITS * unit:
                break
            budget = 2 * posteriors[-1].gradients
            posteriors.append(sample(problem, checkpoint=checkpoint, rtol=1e-9, budget=budget))
    return [
        {"half-width": half_width(one.summary()), "units": one.seconds / unit} for one in posteriors
    ]


def measure(cache: Cache) -> Figures:
    def units_to(stages: list[dict[str, float]], wanted: float) -> float | str:
        reached = [stage["units"] for stage in stages if stage["half-width"] <= wanted]
        last = stages[-1]
        return reached[0] if reached else f"only ±{last['half-width']:.1%} in {last['units']:,.0f}"

    rows: list[Row] = []
    targets = []
    for name, case in _CASES.items():
        problems = teachers(case.problem, case.teachers)
        runs = pd.DataFrame(cache(run, case.command, one, case.is_warm) for one in problems)
        has_interval = runs["half-width"].any()
        rows.append(
            {
                "": name,
                "converged": count(runs["converged"]) if has_interval else None,
                "half-width": span(runs["half-width"], ".1%") if has_interval else None,
                "seconds": span(runs["seconds"], ".0f"),
                "median units": runs["units"].median(),
            }
        )
        targets.append(Target(f"{name}: units of the slowest", runs["units"].max(), case.target))

    narrowed = []
    for name in _NARROWED:
        stages = cache(narrowing, _CASES[name].problem)
        times = {f"units to ±{wanted:.0%}": units_to(stages, wanted) for wanted in (0.03, 0.01)}
        narrowed.append({"": name} | times)
    tap, mclmc = (row["seconds"] for row in rows[:2])
    headline = (
        "At d = 200 and n = 60,000, one data set's optimum "
        f"takes {tap} s by TAP and {mclmc} s by sampling."
    )
    return Figures([Table(rows), Table(narrowed)], targets, headline)
