"""What a run is meant to hold, with its theory, so that reading a folder runs nobody's code."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from bayes_fl.teacher import CLASS_SCORES
from bayes_fl.utils import digest, unchanging_code
from evaluation.config import Entry, problem_from
from evaluation.registry import Settings, registry
from evaluation.store import MAX_PANELS, Role, predictions

_OF_STORED_OPTIMUM = ("error", "error_interval", "conditional_on", *CLASS_SCORES)


@unchanging_code()
def build_manifest(config: Settings, entries: list[Entry], curves: bool = True) -> dict[str, Any]:
    """Return the content of run.json. With `curves`, it has the theory between the sizes too."""
    rows = []
    optima = []
    # The problems of a family differ only in n and seed, and so lie on one curve of the theory.
    families = defaultdict(list)
    for entry in entries:
        cell = entry.cell
        family = digest(cell.problem | {"n": None, "seed": None})
        families[family].append(cell.problem)
        row = {
            "key": cell.key,
            "family": family,
            "role": Role.of(cell),
            "label": entry.label,
            "series": entry.series,
            "width_rule": entry.width_rule,
            **asdict(cell),
            **_stored(cell.problem),
        }
        if cell.for_optimum:
            optima.append(row)
        else:
            rows.append(row)

    theories = {}
    for rank, (family, problems) in enumerate(families.items()):
        sizes = sorted({problem["n"] for problem in problems})
        is_drawn = curves and rank < MAX_PANELS
        theories[family] = predictions(problem_from(problems[0]), sizes, is_drawn)
    return {"config": config, "rows": rows, "optima": optima, "theory": theories}


def _stored(problem: Settings) -> dict[str, Any]:
    """Return the row's `stored_optimum` for an instance of the benchmark, and otherwise nothing."""
    instance = registry().solved_instance(problem)
    if instance is None:
        return {}
    reference = instance.reference
    kept = {name: reference[name] for name in reference if name in _OF_STORED_OPTIMUM}
    return {"stored_optimum": kept}
