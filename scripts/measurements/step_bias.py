"""The bias of MCLMC.

MCLMC has no Metropolis test, so its step decides its bias. For ReLU that step is longer than the
energy error would usually allow. Here four long chains from the teacher are set against as many of
HMC, which has no bias. The teachers have d = 50 and k = 25. The table gives MCLMC's value over
HMC's, as a mean over three teachers.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl import Problem, sample
from scripts.cache import Cache
from scripts.common.problems import teachers
from scripts.figures import Figures, Row, Table, Target

_SPARSE = Problem(d=50, k=25, n=2500, noise_var=0.01, readout="power:1", activation="relu")
_FAMILIES = {
    "ReLU, sparse": _SPARSE,
    "ReLU, dense": replace(_SPARSE, noise_var=0.04, readout="power:0.3"),
    "GeLU, sparse": replace(_SPARSE, activation="gelu"),
}
_BUDGETS = {"mclmc": 60_000, "hmc": 120_000}
_CHAINS: dict[str, Any] = {
    "start": "teacher",
    "swaps": True,
    "chains": 4,
    "rtol": 1e-9,
    "max_draws": 400,
}
_ERRORS = {"error": "error", "half_gibbs_error": "half Gibbs error"}


def run(problem: Problem, sampler: str) -> dict[str, list[float]]:
    """Return each error with its standard error. The tolerance is never met."""
    summary = sample(problem, sampler=sampler, budget=_BUDGETS[sampler], **_CHAINS).summary()
    return {name: [summary[name], summary[f"{name}_se"]] for name in _ERRORS}


def measure(cache: Cache) -> Figures:
    rows = []
    for family, problem in _FAMILIES.items():
        runs = [[cache(run, one, sampler) for sampler in _BUDGETS] for one in teachers(problem, 3)]
        row: Row = {"": family}
        for name, title in _ERRORS.items():
            values, ses = np.array([[one[name] for one in pair] for pair in runs]).T
            se = np.linalg.norm(ses / values) / len(runs)
            row[title] = [np.mean(values[0] / values[1]), se]
        rows.append(row)
    worst = max(abs(row["error"][0] - 1) for row in rows)
    return Figures([Table(rows)], [Target("The largest relative bias of the error", worst, 0.01)])
