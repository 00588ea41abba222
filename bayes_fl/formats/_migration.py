"""Bring what an earlier release stored up to the current format, as it is read.

No other module knows of an earlier release, and no file is rewritten. Releases 0.1 to 0.3 all wrote
version 1, and each added keys to it, so most of the work is to fill in what a file lacks.

The functions `current_...` are for a run's folder, and return new values. The functions
`upgrade_...` are for posteriors and checkpoints, and work in place. To change a format, raise
`FORMAT_VERSION`, add a step here, and keep a file of the old version in tests/stored.
"""

import io
import math
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_fl.utils import digest

FORMAT_VERSION = 2

Json = dict[str, Any]
# From a problem, its sizes n and whether a curve is wanted, to today's theory or None.
SolveTheory = Callable[[Json, list[int], bool], Json | None]

# Release 0.1 did not record the user's code. The sources None say that it is unknown.
_CELL_DEFAULTS = {"code": "", "sources": None, "for_optimum": False, "revision": 1}
# The relative_sd of 0.2 allows for a theory that is 30% off.
_POINT_DEFAULTS = {"relative_sd": 0.2, "k_spinodal": None, "universal_total_error": None}
_SAMPLERS = ("hmc", "nuts", "mclmc")
_GRADIENT_METHODS = ("adam", "sgd", "optax")
_ADDED_COLUMNS = (
    "architecture",
    "outputs",
    "bias_sd",
    "tokens",
    "tuned",
    "mixed",
    "error_bounds_low",
    "error_bounds_high",
    "failed_checks",
    "reference_interval_low",
    "reference_interval_high",
    "ratio_interval_low",
    "ratio_interval_high",
    "reference_label",
    "reference_condition",
    "reference_key",
    "reference_posterior_file",
    "likelihood",
    "inner",
    "misclassification",
    "log_loss",
    "reference_misclassification",
    "reference_log_loss",
    "k_spinodal",
)

_WEAK = 1e-9  # of the largest variance of the standardised columns
_NORMAL_95 = 1.645
_MONTE_CARLO_NOTE = (
    "the Monte Carlo error alone: it leaves out any state, or set of learned features, "
    "that no chain visited"
)
_MOVED_CLASSES = {
    ("baselines.gradient._epochs", "Weights"): ("bayes_fl.model", "Weights"),
    ("baselines.gradient._epochs", "DeepWeights"): ("bayes_fl.model", "Weights"),
}


def current_record(record: Json) -> Json:
    """Return a cell's record in the current format."""
    if record["format_version"] == FORMAT_VERSION:
        return record
    current = record | {
        "format_version": FORMAT_VERSION,
        "cell": _CELL_DEFAULTS | record["cell"],
    }
    result = record.get("result", {})
    if result.get("tuned") and result.get("warnings") and not result.get("warning_codes"):
        codes = ["tuning_edge"] * len(result["warnings"])  # the only warning that tuning gave
        current["result"] = result | {"warning_codes": codes}
    return current


def current_manifest(manifest: Json, solve_theory: SolveTheory) -> Json:
    """Return the content of a run.json in the current format."""
    if manifest["format_version"] == FORMAT_VERSION:
        return manifest
    is_merged = "merged_from" in manifest
    problems = {row["family"]: row["problem"] for row in manifest["rows"]}
    return manifest | {
        "format_version": FORMAT_VERSION,
        "config": manifest["config"] | {"optimum": manifest["config"].get("optimum") or "auto"},
        "rows": [_current_plan(row, is_merged) for row in manifest["rows"]],
        "optima": [_current_plan(row, is_merged) for row in manifest.get("optima", [])],
        "theory": {
            family: theory and _current_theory(theory, problems[family], solve_theory)
            for family, theory in manifest["theory"].items()
        },
    }


def current_table_row(row: Json) -> Json:
    """Return a row of a results.csv with the columns that were added after it was written."""
    if "optimum_kind" not in row:
        role = _role(row.get("method"), row.get("start"))
        is_algorithm = role == "algorithm" or row.get("mismatched")
        row = row | {"optimum_kind": None if is_algorithm else role}
    return dict.fromkeys(_ADDED_COLUMNS) | row


def _current_plan(row: Json, is_merged: bool) -> Json:
    """Return a manifest's entry for one cell, with its role and its former defaults."""
    row = _CELL_DEFAULTS | row
    settings = row["settings"]
    row["role"] = _role(row["method"], settings.get("start"))
    is_first_revision = row["revision"] == 1
    says_how_to_train = settings.keys() & {"tune", "learning_rate", "protocol", "online"}
    if row["method"] in _GRADIENT_METHODS and is_first_revision and not says_how_to_train:
        row["former_defaults"] = {"tune": False}
    if "start" in settings and (is_first_revision or is_merged):
        row["former_defaults"] = {"start": settings["start"]}
    return row


def _role(method: str | None, start: str | None) -> str:
    if method in ("tap", "theory"):
        return method
    return "sampled" if method in _SAMPLERS and start != "random" else "algorithm"


def _current_theory(theory: Json, problem: Json, solve_theory: SolveTheory) -> Json:
    """Return a family's theory with its whole error and its uncertainty.

    Release 0.1 stored only the nonlinear error. Its theory is solved again, unless that needs the
    user's code or files, in which case the nonlinear error has to serve as an approximation.
    """
    has_curve = "curve" in theory
    lacks_whole_error = any("total_error" not in point for point in theory["points"].values())
    if lacks_whole_error:
        solved = solve_theory(problem, sorted(map(int, theory["points"])), has_curve)
        if solved:
            return solved
    points = {
        n: _POINT_DEFAULTS | {"total_error": point.get("error")} | point
        for n, point in theory["points"].items()
    }
    is_approximate = lacks_whole_error or theory.get("approximate", False)
    current = theory | {"points": points, "approximate": is_approximate}
    if has_curve:
        curve = theory["curve"]
        unknown = [None] * len(curve["n"])
        defaults = {"total_error": curve.get("error"), "universal_total_error": unknown}
        current["curve"] = defaults | curve
    return current


def upgrade_posterior(header: Json, groups: Mapping[str, Any]) -> None:
    """Fill in what a posterior of version 1 may lack."""
    summary = header["summary"]
    header.setdefault("values", None)  # the finer hash of a user's activation was not recorded
    summary.setdefault("mixed", summary["converged"])  # its chains were long ones
    if "error_interval" not in summary:
        summary["error_interval"] = _monte_carlo_interval(summary["error"], summary["error_se"])
        summary["interval_note"] = _MONTE_CARLO_NOTE


def _monte_carlo_interval(error: float | None, se: float | None) -> list[float | None]:
    if error is None or se is None or error <= 0:
        return [None, None]
    factor = math.exp(min(_NORMAL_95 * se / error, 5))
    return [error / factor, error * factor]


def upgrade_inference(header: Json, groups: Mapping[str, Any]) -> None:
    """Fill in what a result of `infer` of version 1 may lack."""
    summary = header["summary"]
    summary.setdefault("predictions_converged", summary["converged"])  # it had one verdict
    _name_the_likelihood(summary["settings"]["model"])
    probes = groups["constant_data"]
    if "probe_labels" not in probes:  # its models could not read labels, so any will do
        labels = groups["observed_data"]["y"].to_numpy()
        probes["probe_labels"] = "probe", np.resize(labels, probes.sizes["probe"])


def _name_the_likelihood(model: Json) -> None:
    if "function" not in model:
        model.setdefault("likelihood", "gaussian")


def upgrade_chains(header: Json, arrays: dict[str, np.ndarray]) -> None:
    """Bring a checkpoint of `sample` or `infer` up to date, in place."""
    if header["format_version"] > 1:
        return
    identity = header["identity"]
    if "model" in identity:
        _name_the_likelihood(identity["model"])
        identity["probes"] = 64 if identity.pop("pooled", False) else 16
        if not identity.pop("by_digits", False):
            arrays["extras/keeps_rounding"] = np.array(True)
        _add_the_white_share(arrays)
        return
    if identity.get("inputs") == "gaussian":
        del identity["inputs"]
    identity.setdefault("student", {})
    if "values" not in identity:
        header["unrecorded"] = ["values"]


def _add_the_white_share(arrays: dict[str, np.ndarray]) -> None:
    """Complete the coordinates of a `Model`. Its inputs were white, so these change nothing."""
    to_rows = arrays.get("extras/coordinates/to_rows")
    if to_rows is not None:
        arrays["extras/coordinates/row_shares"] = np.ones(len(to_rows))
        arrays["extras/coordinates/white_scale"] = np.zeros(0)


def stored_inputs(
    extras: Mapping[str, np.ndarray], X: np.ndarray, to_white: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the projection of X for which a checkpoint of `infer` has its chains, and its sds.

    Version 1 stored neither. Its prior was isotropic on white inputs, which a resumed run keeps.
    `to_white` is the whitening that `infer` computes now.
    """
    if "projection" in extras:
        return extras["projection"], extras["input_sds"]
    is_of_0_2 = "keeps_rounding" in extras
    whitening = _whitening_of_0_2(X) if is_of_0_2 else _whitening_of_0_3(X, to_white)
    return whitening, np.ones(whitening.shape[1])


def _whitening_of_0_3(X: np.ndarray, to_white: np.ndarray) -> np.ndarray:
    """Return today's, or the symmetric one if no direction is constant or very weak."""
    of_standardised = X.std(axis=0, dtype=float)[:, None] * to_white
    gains = np.linalg.norm(of_standardised, axis=0)
    has_all = gains.size == X.shape[1] and gains.min() ** 2 > _WEAK * gains.max() ** 2
    return to_white @ (of_standardised / gains).T if has_all else to_white


def _whitening_of_0_2(X: np.ndarray) -> np.ndarray:
    """Return one that keeps every column that varies at all, and no very weak direction."""
    covariance = np.atleast_2d(np.cov(X, rowvar=False, bias=True, dtype=float))
    with np.errstate(divide="ignore"):
        inverse_sds = np.where(np.ptp(X, axis=0) > 0, np.diag(covariance) ** -0.5, 0)
    values, vectors = np.linalg.eigh(covariance * np.outer(inverse_sds, inverse_sds))
    kept = values > _WEAK * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    if kept.all():
        whitening = whitening @ vectors.T
    return inverse_sds[:, None] * whitening


def upgrade_pass(header: Json, problem: Json, method: str, settings: Json) -> None:
    """Bring the header of a checkpoint of one pass up to date, if it is of this run.

    Release 0.3 hashed some of Optax's optimisers with a mark among their settings.
    """
    marked = digest([problem, method, settings | {"bayes_fl_revision": 2}])
    if header["format_version"] == 1 and header.get("run") == marked:
        header["run"] = digest([problem, method, settings])


def unpickle(content: bytes) -> Any:
    """Return a user's pickled estimator, which may hold classes of ours that have moved."""
    return _Unpickler(io.BytesIO(content)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*_MOVED_CLASSES.get((module, name), (module, name)))
