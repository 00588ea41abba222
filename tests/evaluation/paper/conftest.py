from dataclasses import asdict

import matplotlib
import pytest

from evaluation.store import Outcome, Store
from evaluation.sweep import make_plan
from evaluation.sweep._compute import compute, failure
from evaluation.sweep._manifest import build_manifest

matplotlib.use("agg")


@pytest.fixture(scope="session")
def fill():
    """A run's folder as `run` leaves it, but for the report. It saves the seconds that a worker takes to start.

    With `invent`, nothing is computed. It gives each cell's result, or an exception, or None for a pending cell.
    """

    def run(folder, invent=None, **config):
        config = {
            "seeds": 3,
            "figures": [],
            "optimum": "theory",
            "methods": [{"name": "ridge"}],
        } | config
        config["problem"] = {"d": 8, "k": 3, "n": [100, 400], "noise_var": 0.05} | config.get(
            "problem", {}
        )
        plan = make_plan(config, store := Store(folder), None, 1, None, None)
        store.write_manifest(build_manifest(plan.config.model_dump(), plan.entries))
        for cell in plan.missing:
            if invent is None:
                store.save(cell, compute(cell))
            elif isinstance(result := invent(cell), Exception):
                store.save(cell, failure(cell, result))
            elif result is not None:
                store.save(
                    cell,
                    Outcome(
                        {"cell": asdict(cell), "status": "ok", "result": {"error_se": 0.0} | result}
                    ),
                )
        return folder

    return run


@pytest.fixture
def cli(cli):
    """The output, or for a refusal the message."""
    return lambda *arguments, status=0: cli(*arguments, status=status)[bool(status)]
