"""Bring what an earlier release stored up to the current format, as it is read.

No other module knows of an earlier release. Releases 0.1 to 0.3 all wrote version 1, and each
added keys to it, so most of the work is to fill in what a file lacks. To change a format, raise
`FORMAT_VERSION`, add a step here, and keep a file of the old version in tests/stored.
"""

import io
import math
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_fl.utils import digest

FORMAT_VERSION = 2

Json = dict[str, Any]

_NORMAL_95 = 1.645
_MONTE_CARLO_NOTE = (
    "the Monte Carlo error alone: it leaves out any state, or set of learned features, "
    "that no chain visited"
)
_MOVED_CLASSES = {
    ("baselines.gradient._epochs", "Weights"): ("bayes_fl.model", "Weights"),
    ("baselines.gradient._epochs", "DeepWeights"): ("bayes_fl.model", "Weights"),
}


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
        return
    if identity.get("inputs") == "gaussian":
        del identity["inputs"]
    identity.setdefault("student", {})
    if "values" not in identity:
        header["unrecorded"] = ["values"]


def stored_column_whitening(extras: Mapping[str, np.ndarray], X: np.ndarray) -> np.ndarray | None:
    """Return the whitening of the columns in which a checkpoint of `infer` holds its chains.

    Version 1 did not store it. None means that it is what `infer` would compute now. Release 0.2
    kept every column that varied at all, and no weak direction.
    """
    if "keeps_rounding" not in extras:
        return extras.get("column_whitening")
    covariance = np.atleast_2d(np.cov(X, rowvar=False, bias=True, dtype=float))
    with np.errstate(divide="ignore"):
        inverse_sds = np.where(np.ptp(X, axis=0) > 0, np.diag(covariance) ** -0.5, 0)
    values, vectors = np.linalg.eigh(covariance * np.outer(inverse_sds, inverse_sds))
    kept = values > 1e-9 * values[-1]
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
