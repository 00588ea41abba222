"""What a run is meant to hold, with the theory for it, so that reading a folder runs nobody's code."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bayes_fl.teacher import most_samples
from bayes_fl.theory import Theory
from bayes_fl.utils import digest, unchanging_code
from evaluation.config import Entry, problem_from
from evaluation.registry import family_of
from evaluation.store import MAX_PANELS

_CURVE_POINTS = 120
_MAX_OVERLAPS = 2000  # stored for each n


def _curve_key(problem: dict[str, Any]) -> str:
    """The name of the problems that differ from this one only in n and seed."""
    return digest(problem | {"n": None, "seed": None})


@unchanging_code()
def build_manifest(config: dict[str, Any], entries: list[Entry], curves: bool = True) -> dict[str, Any]:
    rows = []
    sizes: dict[str, set[int]] = {}
    examples: dict[str, dict[str, Any]] = {}
    for entry in entries:
        family = _curve_key(entry.cell.problem)
        sizes.setdefault(family, set()).add(entry.cell.problem["n"])
        examples.setdefault(family, entry.cell.problem)
        names = {name: getattr(entry, name) for name in ("label", "series", "width_rule")}
        rows.append({"key": entry.cell.key, "family": family} | names | asdict(entry.cell))
    theories = {
        family: _predictions(problem_from(examples[family]), sorted(ns), curves and rank < MAX_PANELS)
        for rank, (family, ns) in enumerate(sizes.items())
    }
    shown, optima = ([row for row in rows if row["for_optimum"] == kind] for kind in (False, True))
    return {"config": config, "rows": shown, "optima": optima, "theory": theories}


def _predictions(problem: Any, sizes: list[int], drawn: bool) -> dict[str, Any] | None:
    """The theory at each n of a family and, if the family is `drawn`, along a curve through them."""
    family = family_of(vars(problem))
    if (theory := family.theory(problem)) is None:
        return None

    def at(n: float) -> Theory:
        return family.theory(replace(problem, n=max(1, round(n))))  # type: ignore[return-value]

    def point(solved: Theory) -> dict[str, Any]:
        names = ("error", "total_error", "universal_total_error", "estimation_error", "unlearned_error", "k_c")
        scalars = {name: getattr(solved, name) for name in names}
        return scalars | {"overlaps": solved.overlaps[:_MAX_OVERLAPS].round(5).tolist() if drawn else []}

    predictions: dict[str, Any] = {"points": {str(n): point(at(n)) for n in sizes}, "exponents": theory.exponents}
    predictions["approximate"] = theory.approximate
    if drawn:
        pad = 1.1 if len(sizes) > 1 else 2.0
        curve = [
            at(n) for n in np.geomspace(sizes[0] / pad, min(most_samples(problem), sizes[-1] * pad), _CURVE_POINTS)
        ]
        names = ("error", "total_error", "universal_total_error", "k_c", "k_spinodal")
        columns = {name: [getattr(solved, name) for solved in curve] for name in names}
        predictions["curve"] = columns | {"n": [solved.problem.n for solved in curve]}
        predictions["n_star"] = min(theory.n_star, 1e300)
    return predictions
