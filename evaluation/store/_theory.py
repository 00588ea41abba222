"""The theory for a family of problems, which differ only in n and seed, as a manifest stores it.

It has `points`, one for each n that was run. A family that is *drawn* also has a `curve` through
them, and the n at which each feature is learned.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl.likelihood import is_built_in_likelihood
from bayes_fl.model import PERCEPTRON, UNIT_SUMS, is_built_in
from bayes_fl.teacher import CLASS_SCORES, most_samples
from bayes_fl.utils import plain
from evaluation.config import problem_from
from evaluation.registry import family_of

StoredTheory = dict[str, Any]

MAX_PANELS = 12  # the families that are drawn
_CURVE_POINTS = 120
_MAX_FEATURES = 2000  # whose overlaps and thresholds are stored
_ON_CURVE = ("total_error", "universal_total_error", "k_c", "k_spinodal")
_AT_POINTS = (*_ON_CURVE, "relative_sd", "estimation_error", "unlearned_error")
_OPTIONAL = (*CLASS_SCORES, "layer_overlaps")


def predictions(problem: Any, sizes: list[int], drawn: bool) -> StoredTheory | None:
    """Return the theory of the problem's family at these n, or None if it has none."""
    family = family_of(vars(problem))
    theory = family.theory(problem)
    if theory is None:
        return None
    optional = [name for name in _OPTIONAL if getattr(theory, name, None) is not None]

    def solve(n: float) -> Any:
        return family.theory(replace(problem, n=max(1, round(n))))

    def point(solved: Any) -> dict[str, Any]:
        values = {name: plain(getattr(solved, name)) for name in (*_AT_POINTS, *optional)}
        values["overlaps"] = solved.overlaps[:_MAX_FEATURES].round(5).tolist() if drawn else []
        return values

    stored: StoredTheory = {
        "points": {str(n): point(solve(n)) for n in sizes},
        "exponents": theory.exponents,
        "approximate": theory.approximate,
    }
    if not drawn:
        return stored
    low, high = _curve_ends(sizes)
    curve = [solve(n) for n in np.geomspace(low, min(most_samples(problem), high), _CURVE_POINTS)]
    columns = {
        name: [plain(getattr(solved, name)) for solved in curve] for name in (*_ON_CURVE, *optional)
    }
    return (
        stored
        | {
            "curve": columns | {"n": [solved.problem.n for solved in curve]},
            "n_star": min(theory.n_star, 1e300),  # JSON has no infinity
            "n_thresholds": plain(theory.n_thresholds[:_MAX_FEATURES]),
            "n_spinodals": plain(theory.n_spinodals[:_MAX_FEATURES]),
        }
    )


def is_self_contained(problem: dict[str, Any]) -> bool:
    """Return whether the problem of these settings needs none of the user's code or files."""
    laws = [str(problem.get("readout")), str(problem.get("inputs"))]
    has_own_law = any(law.startswith(("custom:", "spectrum:", "file:")) for law in laws)
    architecture = problem.get("architecture", PERCEPTRON)
    is_our_perceptron = architecture == PERCEPTRON and is_built_in(problem.get("activation", ""))
    is_ours = is_our_perceptron or (architecture in UNIT_SUMS and not problem.get("weights"))
    return (
        is_ours
        and is_built_in_likelihood(problem.get("likelihood", "gaussian"))
        and not has_own_law
    )


def solve_again(problem: dict[str, Any], sizes: list[int], drawn: bool) -> StoredTheory | None:
    """Return the theory for a problem's stored settings, or None if they do not suffice."""
    return predictions(problem_from(problem), sizes, drawn) if is_self_contained(problem) else None


def theory_over(
    problem: dict[str, Any], sizes: list[int], drawn: bool, stored: list[StoredTheory]
) -> StoredTheory | None:
    """Return the theory at these n, for rows that were selected from a run or joined from several.

    It is one of those `stored`, or else is solved again, or else is pieced together from them.
    """

    def covers(theory: StoredTheory) -> bool:
        return all(str(n) in theory["points"] for n in sizes) and ("curve" in theory or not drawn)

    for theory in stored:
        if covers(theory):
            return _clipped(theory, sizes)
    joined = _joined(stored)
    return solve_again(problem, sizes, drawn) or (joined if covers(joined) else None)


def _curve_ends(sizes: list[int]) -> tuple[float, float]:
    margin = 1.1 if len(sizes) > 1 else 2.0
    return sizes[0] / margin, sizes[-1] * margin


def _clipped(theory: StoredTheory, sizes: list[int]) -> StoredTheory:
    """Return the theory with only that part of its curve which these sizes need."""
    if "curve" not in theory:
        return theory
    low, high = _curve_ends(sizes)
    kept = [index for index, n in enumerate(theory["curve"]["n"]) if low - 1 <= n <= high + 1]
    curve = {name: [values[index] for index in kept] for name, values in theory["curve"].items()}
    return theory | {"curve": curve} if len(kept) > 1 else theory


def _joined(stored: list[StoredTheory]) -> StoredTheory:
    """Return one theory from several. Its curve has a gap wherever none of theirs reaches."""
    joined = {name: value for theory in stored for name, value in theory.items()}
    joined["points"] = {n: point for theory in stored for n, point in theory["points"].items()}
    curves = [theory["curve"] for theory in stored if "curve" in theory]
    if not curves:
        return joined
    names = [name for name in curves[0] if all(name in curve for curve in curves)]
    points: list[dict[str, Any]] = []
    for curve in sorted(curves, key=lambda curve: curve["n"][0]):
        end = points[-1]["n"] if points else 0
        if 0 < end < curve["n"][0]:
            points.append(dict.fromkeys(names) | {"n": end})  # a line breaks at an empty point
        for index, n in enumerate(curve["n"]):
            if n > end:
                points.append({name: curve[name][index] for name in names})
    joined["curve"] = {name: [point[name] for point in points] for name in names}
    return joined
