"""What every `Model` has in common once it has data, and the law of its labels given one draw."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayes_fl.inference._model import Model, activation_of, likelihood_of, outputs_of, settings_of
from bayes_fl.inference._pointwise import fits_and_labels, row_law
from bayes_fl.inference._sampled import Labels, split_records
from bayes_fl.inference._scaling import Scaling
from bayes_fl.inference.tables import Data, probe_rows
from bayes_fl.likelihood import GAUSSIAN, Likelihood, TwoClasses
from bayes_fl.mcmc import Draws
from bayes_fl.model import Activation, Perceptron, Weights

_CLASS_NOISE_VAR = 1.0  # in the user's units, so that the output is a logit or a probit
_BLUR = 0.01  # of a unit's argument, whose scale is about 1


def of_layer(name: str, layer: int) -> str:
    """Return the name under which a draw holds these weights of a hidden layer, counted from 1."""
    return name if layer == 1 else f"{name}_{layer}"


@dataclass(frozen=True)
class NetworkLabels:
    """The NumPyro distribution of the labels of some inputs, given one draw in the user's units."""

    activation: Activation
    likelihood: Likelihood = GAUSSIAN

    def __call__(self, draw: dict[str, Any], X: Any) -> Any:
        layers = list(takewhile(lambda layer: of_layer("weights", layer) in draw, count(1)))
        biases = tuple(draw[of_layer("biases", layer)] for layer in layers)
        weights = Weights(None, draw["readouts"], draw["intercept"], biases=biases)
        weights = weights.with_layers([draw[of_layer("weights", layer)] for layer in layers])
        perceptron = Perceptron(self.activation)
        noise_var = draw.get("noise_var", _CLASS_NOISE_VAR)
        if "noise_readouts" in draw:  # they give the logarithm of each row's noise variance
            own = {"readouts": draw["noise_readouts"], "intercept": draw["noise_intercept"]}
            noise_var = jnp.exp(perceptron.forward(weights._replace(**own), X))
        return row_law(self.likelihood.law(perceptron.forward(weights, X), noise_var))


def blurred_columns(X: np.ndarray, weights: np.ndarray) -> list[int]:
    """Return the columns whose rounding to float32 moves units with these weights."""
    if X.dtype != np.float32 or not len(X):
        return []
    steps = np.spacing(np.maximum(X.max(axis=0), -X.min(axis=0)))
    gains = np.sqrt(np.mean(weights.reshape(-1, X.shape[1]) ** 2, axis=0))
    return np.flatnonzero(steps * gains > _BLUR).tolist()


class SampledModel:
    """A `Model` with its data. `Sampled` describes the public attributes and methods."""

    def __init__(self, model: Model, data: Data, scaling: Scaling, dtype: str, probes: int) -> None:
        self._model = model
        self._data = data
        self._scaling = scaling
        self._dtype = dtype
        self._n = len(data.y)
        self._d = scaling.projection.shape[1]
        self.outputs = outputs_of(model, data)
        self._likelihood = likelihood_of(model).for_outputs(math.prod(self.outputs))
        self._noise_var = model.noise_var  # which is None if it is inferred
        if self._likelihood.has_classes:
            self._noise_var = model.noise_var or _CLASS_NOISE_VAR

        # The name under which the verdict watches each noise variance that is inferred.
        self._noise_names = [] if self._noise_var else ["noise_var"]
        if self._noise_names and self.outputs:
            self._noise_names = [f"noise_var {index + 1}" for index in range(*self.outputs)]
        self.labels: Labels = NetworkLabels(activation_of(model), self._likelihood)
        self.y = data.y
        self.has_discrete_labels = self._likelihood.has_classes
        self.probes = probe_rows(self._n, probes)
        self.watched: tuple[str, ...] = ("log_likelihood", *self._noise_names)
        self.unwatched: tuple[str, ...] = ()
        self.doubts = scaling.doubts
        output = ("output",) * len(self.outputs)
        self.axes = {
            "weights": ("unit", "input"),
            "biases": ("unit",),
            "readouts": ("unit", *output),
            "intercept": output,
            "noise_var": () if self._likelihood.has_classes else output,
        }

    def settings(self) -> dict[str, Any]:
        return settings_of(self._model)

    def watch(self, records: np.ndarray) -> Draws:
        points, log_likelihood, outputs = split_records(records, self)
        predictions = self._scaling.label_centre + self._scaling.label_scale * outputs
        if self._likelihood.has_classes:
            means = self._likelihood.mean(predictions, self._noise_var or _CLASS_NOISE_VAR)
            predictions = means if self.outputs else (1 + means) / 2
        else:
            log_likelihood = log_likelihood - self._n * np.log(self._scaling.label_scale).sum()
        inferred = self._hyperparameters(points)
        if self._noise_names and self.outputs:
            of_targets = np.moveaxis(inferred.pop("noise_var"), -1, 0)
            inferred |= dict(zip(self._noise_names, of_targets, strict=True))
        return {"log_likelihood": log_likelihood, **inferred, "prediction": predictions}

    def pointwise(self, draws: Draws, rows: np.ndarray) -> Iterator[np.ndarray]:
        return fits_and_labels(self.labels, self._data.X, self._data.y, draws, rows)

    def _hyperparameters(self, points: np.ndarray) -> Draws:
        """Return what the verdict watches of these points, in the user's units."""
        raise NotImplementedError

    def _scaled_labels(self, y: np.ndarray) -> np.ndarray:
        """Return the labels in the prior's units. Two classes with one output are -1 and 1."""
        if isinstance(self._likelihood, TwoClasses):
            return 2.0 * y - 1
        return y if self._likelihood.has_classes else self._scaling.labels(y)
