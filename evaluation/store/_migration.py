"""What earlier releases stored in a run's folder, in the form that the rest of the code reads."""

from typing import Any

from evaluation.config import Cell, problem_from
from evaluation.store._theory import Predictions, is_self_contained, predictions

# Stands in for `Theory.relative_sd` where none was stored. It allows for a theory that is 30% off.
_UNKNOWN_SD = 0.2


def revision_of(cell: dict[str, Any]) -> int:
    """Return the revision of the method that a stored cell was planned with. Those without one have the first."""
    return cell.get("revision", 1)


def is_of_earlier_release(stored: dict[str, Any], cell: Cell) -> bool:
    """Return whether the stored cell has another revision, or is a user's method whose code was not recorded."""
    return revision_of(stored) != cell.revision or bool(cell.sources and "sources" not in stored)


def current_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest with everything that today's have."""
    config = manifest["config"] | {"optimum": manifest["config"].get("optimum") or "auto"}
    examples = {row["family"]: row["problem"] for row in manifest["rows"]}
    theories = {
        family: theory and _current_theory(theory, examples[family])
        for family, theory in manifest["theory"].items()
    }
    return {"optima": []} | manifest | {"config": config, "theory": theories}


def current_settings(row: dict[str, Any]) -> dict[str, Any]:
    """Return settings that mean today what the row's meant. Revision 1 of a gradient method was not tuned unasked."""
    is_gradient_method = row["method"] in ("adam", "sgd", "optax")
    says_how = row["settings"].keys() & {"tune", "learning_rate", "protocol", "online"}
    if is_gradient_method and revision_of(row) == 1 and not says_how:
        return row["settings"] | {"tune": False}
    return row["settings"]


def _current_theory(theory: Predictions, problem: dict[str, Any]) -> Predictions | None:
    """Return a family's theory with its whole error and its uncertainty.

    Release 0.1 stored only the nonlinear error. Its theory is solved again, unless that needs the user's code or
    files, in which case the nonlinear error has to serve as an approximation.
    """
    if any("total_error" not in point for point in theory["points"].values()):
        if is_self_contained(problem):
            sizes = sorted(map(int, theory["points"]))
            return predictions(problem_from(problem), sizes, drawn="curve" in theory)
        points = {
            n: point | {"total_error": point["error"]} for n, point in theory["points"].items()
        }
        theory = theory | {"points": points, "approximate": True}
        if "curve" in theory:
            theory["curve"] = theory["curve"] | {"total_error": theory["curve"]["error"]}
    points = {n: {"relative_sd": _UNKNOWN_SD} | point for n, point in theory["points"].items()}
    return theory | {"points": points}
