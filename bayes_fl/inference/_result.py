"""The result of `infer`, and its file."""

import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_fl import formats
from bayes_fl.inference._built_in import NetworkLabels, blurred_columns
from bayes_fl.inference._model import Model, activation_of, likelihood_of
from bayes_fl.inference._pointwise import Predictor
from bayes_fl.inference._sampled import Labels
from bayes_fl.inference.numpyro import Fitted, Form, OwnFunction, OwnPredictor
from bayes_fl.inference.tables import Encoding, fitted_columns, means, quantiles, unmet_cells
from bayes_fl.likelihood import get_likelihood
from bayes_fl.model import get_activation, is_built_in
from bayes_fl.utils import InputError, listed, positive, write_atomically
from bayes_fl.verdict import Result, Verdict, with_interval

SLASH = "%2F"  # stands for the "/" in a NumPyro site's name, which netCDF keeps for its groups
_FOR_CLASSES = "a Model with the likelihood 'logistic', 'sign' or 'softmax'"

Interval = tuple[float, float] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Inference(Result):
    """What `infer` returns and `Inference.load` reads. Everything is in the units of the data.

    An estimate is a posterior mean, and its interval is the central 90%. Both are None if the model
    has no such quantity. A NumPyro model has those that it has a scalar site for. The parameters
    can be quoted if the result has `converged`.

    Attributes:
        noise_var: The variance of the label noise. For several `targets_` it is an array with one
            for each, and so are both ends of its interval.
        beta: The exponent with which the readouts' scales fall.
        features: The number of units that are strong enough for the data to tell them from noise.
        noise_var_interval, beta_interval, features_interval: The intervals of those three.
        elpd_loo: The log predictive density of each row left out in turn, summed, by ArviZ's PSIS.
            Higher is better. It is None after fewer than 32 draws.
        elpd_loo_se: Its standard error.
        predictions_converged: Whether the chains predict alike, so that the predictions can be
            quoted even if the chains are in different modes.
        diagnostics: R-hat and ESS of what the verdict watches, divergences, the step size, and a
            typical prediction's posterior standard deviation and standard error. With several
            outputs those two are lists.
        label: The start. Quote it with the numbers.
        preparation: A sentence for each thing that was done about categories and missing values.
        gradients: Gradient evaluations over all chains, with the warm-up and without the search.
        sampler: The one that ran.
        seconds: The time that it took.
        settings: The model and the options, as JSON values.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    noise_var: float | np.ndarray | None
    noise_var_interval: Interval | tuple[np.ndarray, np.ndarray]
    beta: float | None
    beta_interval: Interval
    features: float | None
    features_interval: Interval
    elpd_loo: float | None
    elpd_loo_se: float | None
    predictions_converged: bool = False
    diagnostics: dict[str, Any]
    sampler: str
    label: str
    preparation: tuple[str, ...] = ()
    gradients: int
    seconds: float
    settings: dict[str, Any]
    _groups: dict[str, xr.Dataset]
    _labels: Labels | OwnFunction | None

    _in_repr = (
        "noise_var",
        "beta",
        "features",
        "elpd_loo",
        "converged",
        "predictions_converged",
        "label",
    )

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Every unknown by name, with shape (chain, draw, ...)."""
        groups = [self._groups[name] for name in ("posterior", "predictor") if name in self._groups]
        return {
            str(name).replace(SLASH, "/"): group[name].to_numpy()
            for group in groups
            for name in group.data_vars
        }

    def _title(self) -> str:
        return f"Inference by {self.sampler.upper()}"

    def _lines(self) -> dict[str, str]:
        data = self.settings["data"]
        lines = {"data": f"{data['n']:,} rows of {data['d']:,} inputs"}
        for number, sentence in enumerate(self.preparation, 1):
            lines[f"preparation {number}"] = sentence
        if classes := data.get("classes"):
            lines["classes"] = self._classes_text(classes)
        estimates: dict[str, tuple[Any, Any]] = {}
        if targets := data.get("targets"):
            lines["targets"] = listed([repr(name) for name in targets])
            each = np.vstack([np.asarray(self.noise_var), np.asarray(self.noise_var_interval)]).T
            for name, (value, *ends) in zip(targets, each, strict=True):
                estimates[f"noise variance of {name!r}"] = value, ends
        else:
            estimates["noise variance"] = self.noise_var, self.noise_var_interval
        estimates["beta"] = self.beta, self.beta_interval
        estimates["features"] = self.features, self.features_interval
        for name, (value, ends) in estimates.items():
            if value is not None and ends:
                lines[name] = with_interval(value, ends)
        if self.elpd_loo is not None:
            lines["elpd_loo"] = f"{self.elpd_loo:,.1f} +- {self.elpd_loo_se:,.1f}"
        lines["run"] = f"{self.sampler}, {self.gradients:,} gradients, {self.seconds:.1f} s"
        lines["start"] = self.label
        lines["predictions"] = "converged" if self.predictions_converged else "NOT CONVERGED"
        return lines | {"predictions": lines["predictions"] + self._precision_text()}

    def _classes_text(self, classes: list[Any]) -> str:
        if self.settings["model"]["likelihood"] == "softmax":
            return listed([repr(name) for name in classes])
        first, second = classes
        return f"{first!r} and {second!r}; a prediction is the probability of {second!r}"

    def _precision_text(self) -> str:
        """Return what follows the verdict on the predictions: their Monte Carlo error, if known."""
        se = self.diagnostics.get("prediction_se")
        sd = self.diagnostics.get("prediction_sd")
        if not isinstance(se, list):
            return f"; standard error {se:.2g}, posterior sd {sd:.2g}" if se else ""
        shares = [error / spread for error, spread in zip(se, sd or (), strict=True) if spread]
        return f"; standard error up to {max(shares):.0%} of the posterior sd" if shares else ""

    @property
    def targets_(self) -> np.ndarray:
        """The names of the columns of y, or else their positions, if it had several."""
        if not (targets := self.settings["data"].get("targets")):
            raise AttributeError("Only a Model that was fitted on several targets has targets_.")
        return np.array(targets)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted, if the `Model` has a likelihood for classes."""
        if not (classes := self.settings["data"].get("classes")):
            raise AttributeError(f"Only {_FOR_CLASSES} has classes.")
        are_alike = len({isinstance(name, str) for name in classes}) == 1
        return np.array(classes, dtype=None if are_alike else object)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the label's posterior mean at each row, or its centre if the law has no mean.

        It is from up to 256 draws. For several targets it has the shape (row, target), and for a
        `Model` of classes it is the likeliest class. X may have categories and gaps, as in the fit.
        A cell of a kind that the fit never met is averaged over, with a warning.
        """
        mean = means(self._predictor(), self._inputs(X), self._fitted().probe_inputs)
        if not hasattr(self, "classes_"):
            return mean
        return self.classes_[_of_each_class(mean).argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the posterior probabilities of the `classes_`, with the shape (row, class)."""
        if not hasattr(self, "classes_"):
            raise InputError(f"predict_proba needs {_FOR_CLASSES}. Use predict.")
        mean = means(self._predictor(), self._inputs(X), self._fitted().probe_inputs)
        return _of_each_class(mean)

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the two ends of an interval that holds a fresh label with probability `level`.

        For several targets each end has the shape (row, target), and the level holds for each
        target by itself.
        """
        if hasattr(self, "classes_"):
            raise InputError("A class has no interval. Use predict_proba.")
        if positive("level", level) >= 1:
            raise InputError(f"level must lie between 0 and 1, not {level!r}.")
        ends = [(1 - level) / 2, (1 + level) / 2]
        low, high = quantiles(self._predictor(), self._inputs(X), self._fitted().probe_inputs, ends)
        return low, high

    def log_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the log of the posterior predictive density of each label y, given its row of X.

        It is for a `Model` of quantities, and for rows with no kind of cell that the fit never met.
        """
        predictor = self._predictor()
        if hasattr(self, "classes_") or not isinstance(predictor, Predictor):
            raise InputError(
                "log_density needs a Model of quantities. For classes, use predict_proba."
            )
        inputs = self._inputs(X)
        labels = np.asarray(y, float)
        shape = (len(inputs), *self._fitted().probe_labels.shape[1:])
        if labels.shape != shape:
            raise InputError(f"y must have the shape {shape}, not {labels.shape}.")
        if np.isnan(inputs).any():
            raise InputError("log_density cannot average over a cell that the fit never met.")
        return predictor.log_density(inputs, labels)

    def to_arviz(self) -> Any:
        """Return the draws for the installed ArviZ: an InferenceData on 0.x, a DataTree on 1.x."""
        return formats.open_in_arviz(self._content())

    def save(self, path: str | Path) -> None:
        """Write a netCDF file at `path` that `arviz.from_netcdf` and `Inference.load` open.

        The group `constant_data` has `probe_inputs` and `probe_labels`, the rows at which the
        verdicts watch the predictions. Where a NumPyro law has no centre, `prediction` holds the
        log density of the row's label. A `/` in the name of a NumPyro site is stored as `%2F`.

        For a table with categories or gaps, `settings["data"]` has `unlabelled_rows` and
        `encoding`. That holds the `columns`, the regressions that fill gaps (`fills`), and the
        names of the `inputs`. `d` counts those inputs, and `probe_inputs` holds them. The
        coordinate `row` is a position in the given table. Classes are integers from 0, in the order
        of `classes_`.

        With several targets or a softmax, `readouts`, `intercept` and `prediction` end in the axis
        `output`, whose coordinate names the targets or the classes. For several targets so do
        `noise_var` and the labels, and `settings["data"]` has `targets`. The `log_likelihood`
        always has one value for each row. A `readout_size` is then the root mean square of a unit's
        readouts, in the units of the prior.

        A `Model` with inner layers has `weights_2` and `biases_2` for its second hidden layer, and
        so on. A varying noise adds `noise_readouts` and `noise_intercept`, which give the logarithm
        of a row's noise variance from the last hidden layer.
        """
        write_atomically(path, self._content())

    @staticmethod
    def load(path: str | Path, *, model: Any = None) -> "Inference":
        """Return the run that is stored at `path`.

        A file holds no code. To predict with your own activation or NumPyro function, give the
        `model` again.
        """
        header, groups = formats.decode_result(formats.INFERENCE, Path(path))
        summary = header["summary"]
        values = {one.name: summary[one.name] for one in fields(Inference) if one.name in summary}
        tuples: dict[str, Any] = {
            name: tuple(value) for name, value in values.items() if isinstance(value, list)
        }
        if "targets" in summary["settings"]["data"]:
            tuples["noise_var"] = np.array(values["noise_var"])
            tuples["noise_var_interval"] = tuple(np.array(values["noise_var_interval"]))
        loaded = Inference(
            **values | tuples,
            verdict=Verdict.from_fields(summary),
            _groups=groups,
            _labels=_stored_labels(summary["settings"], model),
        )
        if model is not None and not loaded._predicts_as_saved():
            raise InputError("The model given does not predict what the saved one did.")
        return loaded

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        """Return the model's inputs for new rows, with NaN for cells that the fit never met."""
        columns = self.settings["data"]["columns"]
        encoding = Encoding.from_settings(self.settings["data"])
        table = fitted_columns("X", X, columns, len(encoding.columns))
        inputs = encoding.inputs(table)
        for sentence in unmet_cells(encoding, table, inputs):
            warnings.warn(sentence, stacklevel=3)
        is_network = isinstance(self._labels, NetworkLabels)
        blurred = blurred_columns(inputs, self.draws["weights"]) if is_network else []
        if blurred:
            names = listed([repr(columns[index] if columns else index) for index in blurred])
            message = f"The fit needs more digits of column {names} than float32 holds."
            warnings.warn(message, stacklevel=3)
        return inputs

    def _predictor(self) -> Predictor | OwnPredictor:
        if self._labels is None:
            raise InputError(
                "To predict with your own code, give the model again: "
                "Inference.load(path, model=...)."
            )
        if isinstance(self._labels, OwnFunction):
            return OwnPredictor(self._labels, self.draws, self._fitted())
        if isinstance(self._labels, NetworkLabels):
            self._labels.activation.require_unchanged()
        return Predictor(self._labels, self.draws)

    def _fitted(self) -> Fitted:
        probes = self._groups["constant_data"]
        labels = self._groups["observed_data"]["y"].to_numpy()
        inputs = probes["probe_inputs"].to_numpy()
        probe_labels = probes["probe_labels"].to_numpy()
        return Fitted(self.settings["data"]["n"], labels, inputs, probe_labels)

    def _predicts_as_saved(self) -> bool:
        predictor = self._predictor()
        if isinstance(predictor, OwnPredictor):
            return predictor.is_the_fitted_model()
        last = {name: values[:1, -1:] for name, values in predictor.draws.items()}
        stored = last["prediction"][0, 0]
        found = predictor._replace(draws=last).mean(self._fitted().probe_inputs)
        return np.allclose(found, stored, rtol=1e-5, atol=1e-3 * stored.std(axis=0))

    def _content(self) -> bytes:
        shown = {
            "verdict": self._verdict_text(),
            "predictions": "converged" if self.predictions_converged else "NOT CONVERGED",
            "label": self.label,
        }
        header = {"summary": self.summary()}
        return formats.encode_result(formats.INFERENCE, header, self._groups, shown)


def _of_each_class(mean: np.ndarray) -> np.ndarray:
    """Return the probabilities as (row, class). A lone output gives that of the second class."""
    return mean if mean.ndim == 2 else np.column_stack([1 - mean, mean])


def _stored_labels(run: dict[str, Any], model: Any) -> Labels | OwnFunction | None:
    """Return what predicts for a run with these settings. It never imports what a file names."""
    settings = run["model"]
    is_own = "function" in settings
    saved = settings.get("likelihood")
    if model is None:
        if is_own or not is_built_in(settings["activation"]):
            return None
        activation = get_activation(settings["activation"], settings["remove_linear"])
        return NetworkLabels(activation, get_likelihood(saved))
    if not (callable(model) if is_own else isinstance(model, Model)):
        kind = "a NumPyro function" if is_own else "a Model"
        raise InputError(f"The saved result is of {kind}, not of {model!r}.")
    if not is_own:
        if model.likelihood != saved:
            raise InputError(
                f"The saved result has the likelihood {saved!r}, not {model.likelihood!r}."
            )
        return NetworkLabels(activation_of(model), likelihood_of(model))
    form = Form(**settings.get("form", {}))
    return OwnFunction(
        model, settings["observed"], settings["latent"], run["options"]["dtype"], form
    )
