"""The theory for a family of problems, which differ only in n and seed, as a manifest stores it."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl.model import is_built_in
from bayes_fl.teacher import CLASS_SCORES, most_samples
from bayes_fl.theory import Theory
from bayes_fl.utils import plain
from evaluation.config import problem_from
from evaluation.registry import family_of

Predictions = dict[str, Any]

_CURVE_POINTS = 120
_MAX_OVERLAPS = 2000  # stored for each n


def predictions(problem: Any, sizes: list[int], drawn: bool) -> Predictions | None:
    """The theory at each n of a family and, if the family is `drawn`, along a curve through them."""
    family = family_of(vars(problem))
    if (theory := family.theory(problem)) is None:
        return None

    further = [
        name
        for name in (*CLASS_SCORES, "layer_overlaps")
        if getattr(theory, name, None) is not None
    ]

    def at(n: float) -> Theory:
        return family.theory(replace(problem, n=max(1, round(n))))  # type: ignore[return-value]

    def point(solved: Theory) -> dict[str, Any]:
        names = (
            "total_error",
            "relative_sd",
            "universal_total_error",
            "estimation_error",
            "unlearned_error",
            "k_c",
        )
        scalars = {name: plain(getattr(solved, name)) for name in (*names, "k_spinodal", *further)}
        return scalars | {
            "overlaps": solved.overlaps[:_MAX_OVERLAPS].round(5).tolist() if drawn else []
        }

    found: Predictions = {
        "points": {str(n): point(at(n)) for n in sizes},
        "exponents": theory.exponents,
    }
    found["approximate"] = theory.approximate
    if drawn:
        low, high = _span(sizes)
        curve = [at(n) for n in np.geomspace(low, min(most_samples(problem), high), _CURVE_POINTS)]
        names = ("total_error", "universal_total_error", "k_c", "k_spinodal")
        columns = {
            name: [plain(getattr(solved, name)) for solved in curve] for name in (*names, *further)
        }
        found["curve"] = columns | {"n": [solved.problem.n for solved in curve]}
        found["n_star"] = min(theory.n_star, 1e300)
        found |= {
            name: plain(getattr(theory, name)[:_MAX_OVERLAPS])
            for name in ("n_thresholds", "n_spinodals")
        }
    return found


def _span(sizes: list[int]) -> tuple[float, float]:
    pad = 1.1 if len(sizes) > 1 else 2.0
    return sizes[0] / pad, sizes[-1] * pad


def theory_over(
    problem: dict[str, Any], sizes: list[int], drawn: bool, stored: list[Predictions]
) -> Predictions | None:
    """The theory at these n, for rows that were selected from a run or joined from several.

    It comes from the `stored` ones, or is solved again if that needs none of the user's code or files.
    """

    def covers(theory: Predictions) -> bool:
        return all(str(n) in theory["points"] for n in sizes) and ("curve" in theory or not drawn)

    if whole := next(filter(covers, stored), None):
        return _clipped(whole, *_span(sizes))
    if is_self_contained(problem):
        return predictions(problem_from(problem), sizes, drawn)
    return joined if stored and covers(joined := _joined(stored)) else None


def is_self_contained(problem: dict[str, Any]) -> bool:
    laws = (str(problem.get(name)) for name in ("readout", "inputs"))
    return is_built_in(problem.get("activation", "")) and not any(
        law.startswith(("custom:", "spectrum:", "file:")) for law in laws
    )


def _clipped(theory: Predictions, low: float, high: float) -> Predictions:
    if "curve" not in theory:
        return theory
    kept = [index for index, n in enumerate(theory["curve"]["n"]) if low - 1 <= n <= high + 1]
    curve = {name: [values[index] for index in kept] for name, values in theory["curve"].items()}
    return theory | {"curve": curve} if len(kept) > 1 else theory


def _joined(stored: list[Predictions]) -> Predictions:
    """The curve has a gap wherever no run had computed it."""
    joined = {name: value for theory in stored for name, value in theory.items()}
    joined["points"] = {n: point for theory in stored for n, point in theory["points"].items()}
    if curves := sorted(
        (theory["curve"] for theory in stored if "curve" in theory), key=lambda curve: curve["n"][0]
    ):
        names = [name for name in curves[0] if all(name in curve for curve in curves)]
        points: list[dict[str, Any]] = []
        for curve in curves:
            end = points[-1]["n"] if points else 0
            points += [dict.fromkeys(names) | {"n": end}] * (0 < end < curve["n"][0])
            points += [
                {name: curve[name][i] for name in names}
                for i, n in enumerate(curve["n"])
                if n > end
            ]
        joined["curve"] = {name: [point[name] for point in points] for name in names}
    return joined
