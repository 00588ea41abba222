"""What a run is meant to hold, with the theory for it, so that reading a folder runs nobody's code."""

from dataclasses import asdict
from typing import Any

from bayes_fl.teacher import CLASS_SCORES
from bayes_fl.utils import digest, unchanging_code
from evaluation.config import Entry, problem_from
from evaluation.store import MAX_PANELS, predictions
from evaluation.suite import instance_with


def _curve_key(problem: dict[str, Any]) -> str:
    """The name of the problems that differ from this one only in n and seed."""
    return digest(problem | {"n": None, "seed": None})


def _stored(problem: dict[str, Any]) -> dict[str, Any]:
    """The benchmark's optimum, if this is one of its instances."""
    if (instance := instance_with(problem)) is None:
        return {}
    names = "error", "error_interval", "conditional_on", *CLASS_SCORES
    return {
        "stored_optimum": {
            name: value for name, value in instance.reference.items() if name in names
        }
    }


@unchanging_code()
def build_manifest(
    config: dict[str, Any], entries: list[Entry], curves: bool = True
) -> dict[str, Any]:
    rows = []
    sizes: dict[str, set[int]] = {}
    examples: dict[str, dict[str, Any]] = {}
    for entry in entries:
        family = _curve_key(entry.cell.problem)
        sizes.setdefault(family, set()).add(entry.cell.problem["n"])
        examples.setdefault(family, entry.cell.problem)
        names = {name: getattr(entry, name) for name in ("label", "series", "width_rule")}
        row = {"key": entry.cell.key, "family": family} | names | asdict(entry.cell)
        rows.append(row | _stored(entry.cell.problem))
    theories = {
        family: predictions(
            problem_from(examples[family]), sorted(ns), curves and rank < MAX_PANELS
        )
        for rank, (family, ns) in enumerate(sizes.items())
    }
    shown, optima = ([row for row in rows if row["for_optimum"] == kind] for kind in (False, True))
    return {"config": config, "rows": shown, "optima": optima, "theory": theories}
