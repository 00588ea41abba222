"""The result of a sampling run, and its netCDF file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl import formats
from bayes_fl.likelihood import Likelihood
from bayes_fl.model import (
    ActivationLike,
    AnyNetwork,
    Architecture,
    KnownModel,
    KnownPerceptron,
    PlainLayers,
)
from bayes_fl.posterior._stored_model import MissingCodeError, stored_model
from bayes_fl.utils import InputError, plain, write_atomically
from bayes_fl.verdict import Result, Verdict, interval_text, overlaps_text

# The series that ArviZ finds in the group `posterior`, and summarises.
PER_CHAIN = ("error_by_chain", "half_gibbs_error", "overlap", "layer_overlap", "weights")
# `error` is one series for all chains. Copied to each of them, it would inflate ArviZ's ESS.
_ACROSS_CHAINS = ("error", "unweighed_error")
_DRAWN_GROUPS = ("posterior", "across_chains", "sample_stats")
_SHORT_CHAINS = (
    "These are many short chains, which are not meant to mix. The R-hat, ESS and MCSE of ArviZ "
    "assume long ones, and do not judge the error: use the attributes verdict and error_interval. "
    "Look at whether the two sides agree in error_by_chain. The attribute nested_rhat compares "
    "them, and chance alone gives it values of up to about 1.1. Divergences and energies apply "
    "too. For chains that pass R-hat and ESS, sample with min_ess=400 and max_rhat=1.01."
)
_MIXED = (
    "The chains have mixed, so the R-hat and ESS of ArviZ apply. The mean of error_by_chain is the "
    "error, and the attribute error_interval also covers what the chains cannot show."
)


def _no_features() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Result):
    """What `sample` returns and `Posterior.load` reads.

    The half Gibbs error settles later than `error` does, and the verdict does not vouch for it. On
    one instance the two differ by a share of about 1/sqrt(2 k_c d). Only the perceptron has
    features, so for another architecture the overlaps are empty.

    Attributes:
        error: The error of the posterior mean, from the products of pairs of chains.
        error_se: Its Monte Carlo standard error. Variation between instances is not in it.
        error_interval: A 90% interval for the error of this instance's exact posterior mean. It
            can be trusted if the result has `converged`.
        error_bounds: If half of the chains never saw the teacher, a limit from above by those, and
            one from below by the others. Otherwise None. Quote it if the two halves disagree.
        interval_note: What that interval covers, and what it leaves out.
        half_gibbs_error: Half the mean error of one draw. On average over teachers it is `error`.
        overlaps: Each feature's mean cosine with its own row. From the starts `both` and `tap`, it
            is with the row that holds it, if any.
        matched_overlaps: The mean absolute cosine after matching rows to features, draw by draw.
            Matching lifts those of unlearned features above 0 by chance.
        layer_overlaps: For a deep teacher, each hidden layer's mean matched overlap. The other
            overlaps, and the features found, are of the last one.
        misclassification, log_loss: For classes, those of the posterior mean, with the noise of
            the labels.
        features_found: Those with an absolute cosine above 0.7 with a mean row in most chains. With
            swap moves or those two starts, they are those whose matched overlap is above 0.5.
        mixed: Whether the chains also pass the checks of long chains, and ArviZ shows no R-hat of
            `max_rhat` or more. If not, `diagnostics["not_mixed"]` says why.
        diagnostics: ArviZ's R-hat and bulk and tail ESS of the errors and of each overlap, the
            divergences, the step size, and NUTS's tree depth. From the start `both`, it also has
            each chain's origin, each side's own error, and the nested R-hat between the sides.
        label: Sentences for a paper, which give the chains, their start and any approximation.
        mismatched: Whether the student's model differs from the teacher's. It is then no optimum.
        assumed_noise_var: For labels without noise, the variance that the chains assumed.
        gradients: Gradient evaluations over all chains, warm-up included.
        half_gibbs_error_se, overlaps_se, matched_overlaps_se: Monte Carlo standard errors.
        misclassification_se, log_loss_se: The same.
        sampler, start: Those that were used.
        collapsed_features: How many `collapse_tail` treated as noise.
        seconds: The time that it took.
        settings: The problem and the options, as JSON values.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    error: float
    error_se: float
    error_interval: tuple[float, float]
    error_bounds: tuple[float, float] | None = None
    interval_note: str
    half_gibbs_error: float
    half_gibbs_error_se: float
    overlaps: np.ndarray = field(default_factory=_no_features)
    overlaps_se: np.ndarray = field(default_factory=_no_features)
    matched_overlaps: np.ndarray = field(default_factory=_no_features)
    matched_overlaps_se: np.ndarray = field(default_factory=_no_features)
    layer_overlaps: np.ndarray | None = None
    features_found: int | None = None
    misclassification: float | None = None
    misclassification_se: float | None = None
    log_loss: float | None = None
    log_loss_se: float | None = None
    mixed: bool
    diagnostics: dict[str, Any]
    sampler: str
    start: str
    label: str
    collapsed_features: int = 0
    mismatched: bool = False
    assumed_noise_var: float | None = None
    gradients: int
    seconds: float
    settings: dict[str, Any]
    _draws: dict[str, np.ndarray]
    _reservoir: np.ndarray  # whole draws, of shape (chain, draw, ...)
    _model: "KnownModel | MissingCodeError"
    _header: dict[str, Any]  # what its file holds beside the summary
    _groups: dict[str, Any]  # and beside the draws
    _error_parts: dict[str, float] = field(default_factory=dict)

    _in_repr = (
        "error",
        "error_se",
        "error_interval",
        "half_gibbs_error",
        "half_gibbs_error_se",
        "converged",
        "label",
    )

    def _title(self) -> str:
        return f"Posterior by {self.sampler.upper()}"

    def _lines(self) -> dict[str, str]:
        lines = {"error": self._estimate_text("error")}
        if not np.isnan(self.error_interval[0]):
            lines["90% interval"] = interval_text(self.error_interval)
            lines["which covers"] = self.interval_note
        if sides := self.diagnostics.get("sides"):
            errors = (f"{name} {side['error']:.4g}" for name, side in sides.items())
            lines["each side alone"] = ", ".join(errors)
        if self.error_bounds:
            lines["bounds"] = interval_text(self.error_bounds)
        lines["half Gibbs error"] = self._estimate_text("half_gibbs_error")
        if self.features_found is not None:
            lines["overlaps"] = overlaps_text(self.overlaps)
            lines["features found"] = str(self.features_found)
        if self.misclassification is not None:
            lines["misclassification"] = (
                f"{self.misclassification:.4g} +- {self.misclassification_se:.2g}"
            )
            lines["log loss"] = f"{self.log_loss:.4g} +- {self.log_loss_se:.2g}"
        if self.layer_overlaps is not None:
            lines["layer overlaps"] = overlaps_text(self.layer_overlaps)
        lines["run"] = f"{self.sampler}, {self.gradients:,} gradients, {self.seconds:.1f} s"
        lines["how"] = self.label
        if depth := self.diagnostics.get("tree_depth"):
            lines["tree depth"] = (
                f"mean {depth['mean']:.1f}, largest {depth['max']}, "
                f"saturated in {depth['saturated']:.1%}"
            )
        return lines

    def _estimate_text(self, name: str) -> str:
        """Return one of the two errors, with the diagnostics that apply to its chains."""
        value = f"{getattr(self, name):.5g}"
        with_error = f"{value} +- {getattr(self, f'{name}_se'):.2g}"
        if self.diagnostics.get("sides"):  # short chains, to which R-hat and ESS do not apply
            return with_error
        rhat, bulk, tail = (
            self.diagnostics.get(kind, {}).get(name) for kind in ("rhat", "ess", "ess_tail")
        )
        if not (rhat and bulk and tail):
            return value
        return f"{with_error}  (R-hat {rhat:.3f}, bulk ESS {bulk:.0f}, tail ESS {tail:.0f})"

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return E[y | x] over up to 128 draws a chain.

        From M independent draws, its error is `error` times 1 + 1/M.
        """
        if isinstance(self._model, MissingCodeError):
            raise InputError(str(self._model))
        draws = self._reservoir.reshape(-1, *self._reservoir.shape[2:])
        total: Any = sum(self._model.network(draw).predict(X) for draw in draws)
        return total / len(draws)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probabilities of the classes in order, with the shape (sample, class)."""
        if self.log_loss_se is None:
            raise InputError(
                "predict_proba needs two classes or more, which sign, logistic and softmax have."
            )
        mean = np.clip(self.predict(X), -1, 1)
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, 1 + mean]) / 2

    def plot(
        self, panel: str | None = None, *, students: Mapping[str, Any] | None = None, ax: Any = None
    ) -> Any:
        """Draw the result in the current Matplotlib style.

        Args:
            panel: `sides` shows how the errors of the two sides met as the chains grew, `overlaps`
                how well each feature is learned, and `error` the optimum beside the students. By
                default it draws each that has something to show.
            students: For each label, what `evaluation.score` returned, a result that has an
                `error`, or an error as a number.
            ax: The axes to draw on, or a sequence with one for each panel. By default pyplot makes
                a new figure.

        Returns:
            The axes, or a list of them if there are several panels.
        """
        from bayes_fl.posterior._plots import plot_posterior

        return plot_posterior(self, panel, students, ax)

    def to_arviz(self) -> Any:
        """Return the draws for the installed ArviZ: an InferenceData on 0.x, a DataTree on 1.x."""
        return formats.open_in_arviz(file_content(self))

    def save(self, path: str | Path) -> None:
        """Write a netCDF file at `path` that `arviz.from_netcdf` and `Posterior.load` open.

        For a deep teacher, the group `posterior` also has `layer_overlap`, and `constant_data` has
        `teacher_inner_1` and perhaps `teacher_inner_2`. Its `weights` are one flat vector, with
        each layer's rows in turn from the first. Biases are in `teacher_biases`,
        `teacher_inner_1_biases` and so on. With several outputs, `readout` has an axis `output`.

        For an `Architecture` there are no overlaps, and `constant_data` has the `teacher_weights`.
        Weights are one flat vector of the tree's leaves in JAX's order, except that a draw of a
        lone matrix stays a matrix. For a trained perceptron the leaves are all biases and then all
        matrices, and the attribute `bayes_fl` has the `layer_sizes` and the `layer_activations`.
        """
        write_atomically(path, file_content(self))

    @staticmethod
    def load(
        path: str | Path,
        *,
        activation: ActivationLike | None = None,
        architecture: Architecture | None = None,
        likelihood: Likelihood | None = None,
    ) -> "Posterior":
        """Return the run that is stored at `path`.

        A file holds no code, and opening it never imports any. So `predict` needs your own
        `activation`, `architecture` or `likelihood` given again.
        """
        header, groups = formats.decode_result(formats.POSTERIOR, Path(path))
        summary = header.pop("summary")
        del header["version"]
        model: KnownModel | MissingCodeError
        try:
            model = stored_model(summary, header, groups, activation, architecture, likelihood)
        except MissingCodeError as missing:
            model = missing
        drawn = [groups.pop(name) for name in _DRAWN_GROUPS]
        return Posterior(
            **_attributes(summary),
            verdict=Verdict.from_fields(summary),
            _draws={str(name): group[name].to_numpy() for group in drawn for name in group},
            _reservoir=groups["predictor"]["weights"].to_numpy(),
            _model=model,
            _header=header,
            _groups=groups,
        )


def error_parts(posterior: Posterior) -> dict[str, float]:
    """Return the parts of a new result's error as a table's columns, if that error is exact."""
    return posterior._error_parts


def constant_parts(model: KnownModel, teacher: AnyNetwork) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what a file says of the student and the teacher: its header, and groups of arrays."""
    student = {"noise_var": model.noise_var, "dropped_power": model.dropped_power}
    header: dict[str, Any] = {"student": student}
    constants: dict[str, Any] = {}
    predictor = {}
    if isinstance(model, KnownPerceptron):
        true = teacher.weights
        student["intercept"] = plain(model.intercept)
        header |= {"values": model.activation.values, "teacher_intercept": plain(true.intercept)}
        outputs = ("output",) * (model.outputs > 1)
        predictor["readout"] = ("unit", *outputs), model.readouts
        constants["readout"] = ("feature", *outputs), true.readouts
        axes = ["input", *(f"inner_{index + 1}" for index in range(len(true.inner))), "feature"]
        for rows, (inputs, units) in zip(true.layers, pairwise(axes), strict=True):
            name = "teacher_rows" if units == "feature" else f"teacher_{units}"
            constants[name] = (units, inputs), rows
        for biases, units in zip(true.biases, axes[1:], strict=False):
            name = "teacher_biases" if units == "feature" else f"teacher_{units}_biases"
            constants[name] = units, biases
    else:
        constants["teacher_weights"] = "weight", model.draw_of(teacher).ravel()
    if isinstance(model.architecture, PlainLayers):
        header["layer_sizes"] = model.architecture.sizes
        header["layer_activations"] = ",".join(one.name for one in model.architecture.activations)
    if teacher.inputs.deviations is not None:
        constants["input_deviations"] = "input", teacher.inputs.deviations
    if teacher.inputs.held_out is not None:
        held_out = teacher.inputs.held_out
        constants["input_held_out"] = ("row", "input"), held_out.reshape(len(held_out), -1)
    return header, {"constant_data": constants, "predictor": predictor}


def file_content(posterior: Posterior) -> bytes:
    """Return the bytes of its netCDF file."""
    import xarray as xr

    variables: dict[str, Any] = {name: {} for name in _DRAWN_GROUPS} | posterior._groups
    for name, values in posterior._draws.items():
        is_across = name in _ACROSS_CHAINS
        group = (
            "posterior" if name in PER_CHAIN else "across_chains" if is_across else "sample_stats"
        )
        variables[group][name] = _with_dims(name, values)
    weights = _with_dims("weights", posterior._reservoir)
    variables["predictor"] = dict(variables["predictor"], weights=weights)
    groups = {
        name: group if isinstance(group, xr.Dataset) else _numbered(xr.Dataset(group))
        for name, group in variables.items()
    }

    shown = {
        "verdict": posterior._verdict_text(),
        "label": posterior.label,
        "error_interval": np.array(posterior.error_interval, float),
        "interval_note": posterior.interval_note,
    }
    if origins := posterior.diagnostics.get("origins"):
        note = _MIXED if posterior.mixed else _SHORT_CHAINS
        shown |= {"chain_origins": ", ".join(origins), "diagnostics_note": note}
    if nested := posterior.diagnostics.get("nested_rhat", {}).get("error_by_chain"):
        shown["nested_rhat"] = nested
    header = {"summary": posterior.summary(), **posterior._header}
    return formats.encode_result(formats.POSTERIOR, header, groups, shown)


def _with_dims(name: str, values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Return a series with the names of its axes. Weights are one matrix, or else a flat vector."""
    third = {"layer_overlap": "layer", "weights": "weight"}.get(name, "feature")
    further = {2: (), 3: (third,), 4: ("unit", "input")}[values.ndim]
    return ("chain", "draw", *further), values


def _numbered(dataset: Any) -> Any:
    """Return the dataset with coordinates. Features count from 1, as in v_i = i^-beta."""
    first = {"feature": 1, "unit": 1, "layer": 1}
    sizes = dataset.sizes.items()
    return dataset.assign_coords({dim: np.arange(size) + first.get(dim, 0) for dim, size in sizes})


def _attributes(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Posterior` from its summary, in which NaN has become None."""
    found = {}
    for one in fields(Posterior):
        if one.name not in summary or (summary[one.name] is None and one.default is None):
            continue
        value = summary[one.name]
        if one.name in ("error_interval", "error_bounds"):
            value = tuple(np.array(value, float).tolist())
        elif "overlaps" in one.name or "error" in one.name:
            value = np.array(value, float)[()]
        found[one.name] = value
    return found
