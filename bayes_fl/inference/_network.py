"""A `Model` on a user's data: the fast path."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from bayes_fl.inference._coordinates import Coordinates, fit_coordinates
from bayes_fl.inference._density import NetworkTarget
from bayes_fl.inference._model import Model, activation_of, likelihood_of, settings_of
from bayes_fl.inference._pointwise import fits_and_labels
from bayes_fl.inference._prior import Prior, Unknowns, constrain, unflatten
from bayes_fl.inference._sampled import POOLED_PROBES, Arrays, Labels, Named, split_records
from bayes_fl.inference._scaling import Scaling
from bayes_fl.inference._start import complete, nothing_found, search, tamed
from bayes_fl.inference.tables import Data, probe_rows, some_rows, spaced
from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.mcmc import Draws
from bayes_fl.model import Activation
from bayes_fl.numerics import block_size, quadrature, to_blocks
from bayes_fl.search import Kernel

_SEARCHED = 50_000  # rows; or 5 for each weight, if that is more
_SEARCHES = 2  # chains from one search share its mistakes, and their scatter cannot show that
_FISHER_ROWS, _FISHER_DRAWS = 2048, 32
_CLASS_NOISE_VAR = 1.0  # in the user's units, so that the output is a logit or a probit
_BLUR = 0.01  # of a unit's argument, whose scale is about 1


@dataclass(frozen=True)
class NetworkLabels:
    activation: Activation
    likelihood: Likelihood = GAUSSIAN

    def __call__(self, draw: dict[str, Any], X: Any) -> dist.Distribution:
        hidden = self.activation(X @ draw["weights"].T + draw["biases"][None])
        return self.likelihood.law(
            hidden @ draw["readouts"] + draw["intercept"], draw.get("noise_var", _CLASS_NOISE_VAR)
        )


def blurred_columns(X: np.ndarray, weights: np.ndarray) -> list[int]:
    """Those whose rounding to float32 is enough to move units with these weights, of shape (..., column)."""
    if X.dtype != np.float32 or not len(X):
        return []
    steps = np.spacing(np.maximum(X.max(axis=0), -X.min(axis=0)))
    gains = np.sqrt(np.mean(weights.reshape(-1, X.shape[1]) ** 2, axis=0))
    return np.flatnonzero(steps * gains > _BLUR).tolist()


class SampledNetwork:
    def __init__(
        self, model: Model, data: Data, scaling: Scaling, dtype: str, probes: int = POOLED_PROBES
    ) -> None:
        self.probes = probe_rows(len(data.y), probes)
        self.y = data.y
        self.doubts = scaling.doubts
        self.unwatched: tuple[str, ...] = ()
        self._model, self._data, self._scaling, self._dtype = model, data, scaling, dtype
        self._prior = Prior(activation_of(model), model.width)
        self._n, self._d = len(data.y), scaling.whitening.shape[1]
        self._readouts = (
            None if model.readouts is None else np.array(model.readouts) / scaling.label_scale
        )
        self._likelihood = likelihood_of(model)
        self.has_discrete_labels = self._likelihood.has_classes
        self._noise_var = model.noise_var or (
            _CLASS_NOISE_VAR if self._likelihood.has_classes else None
        )
        self.labels: Labels = NetworkLabels(self._prior.activation, self._likelihood)
        inferred = ("noise_var",) * (self._noise_var is None) + ("beta",) * (model.readouts is None)
        self.watched: tuple[str, ...] = ("log_likelihood", *inferred)
        self.axes = {
            "weights": ("unit", "input"),
            "biases": ("unit",),
            "readouts": ("unit",),
            "readout_size": ("rank",),
        }
        self.work = float(self._n * self._d * model.width)
        with jax.enable_x64(dtype == "float64"):
            self._blocks = to_blocks(data.X, data.y, dtype, block_size(512), self._prepare)

    def settings(self) -> dict[str, Any]:
        return settings_of(self._model)

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        rows = some_rows(self._n, max(_SEARCHED, 5 * self._d * self._model.width))
        X, y = self._scaling.inputs(self._data.X[rows]), self._labels(self._data.y[rows])
        if self._likelihood.has_outliers:
            # The first fit shows which labels are far out, and not just large.
            y, raw = tamed(y, 0.0, self._likelihood), y
            if start == "search":
                y = tamed(raw, search(self._prior, X, y, rng)[0].predict(X), self._likelihood)
        if start == "search":
            searches = [search(self._prior, X, y, rng) for _ in range(_SEARCHES)]
        else:
            searches = [nothing_found(self._prior, X, y)]
        found = [network for networks in zip(*searches, strict=True) for network in networks]
        points = [
            self._with_given(
                complete(self._prior, found[chain % len(found)], self._readouts, X, y, rng)
            ).flat()
            for chain in range(chains)
        ]
        if start != "search":
            return np.array(points), "random start: may hold fewer features than the data support"
        where = f" in {rows.size:,} of the rows" if rows.size < self._n else ""
        counts = " and the ".join(str(len(networks[0].rows)) for networks in searches)
        if len(searches) == 1:
            return np.array(
                points
            ), f"search start: all chains began at the {counts} features found{where}"
        return np.array(
            points
        ), f"search start: the chains began at the {counts} features that two searches found{where}"

    def coordinates(self, points: np.ndarray) -> Arrays:
        points = points.reshape(-1, points.shape[-1])
        draws = self._with_given(
            unflatten(points[spaced(len(points), _FISHER_DRAWS)], self._model.width)
        )
        X = self._scaling.inputs(self._data.X[some_rows(self._n, _FISHER_ROWS)])
        return fit_coordinates(
            self._prior, draws, X, self._n, self._readouts is not None, self._likelihood
        )._asdict()

    def target(self, coordinates: Arrays) -> NetworkTarget:
        rows = self.probes
        arrays = (
            self._prepare(self._data.X[rows], self._data.y[rows])[0].T,
            Coordinates(**coordinates),
        )
        with jax.enable_x64(self._dtype == "float64"):
            arrays = jax.device_put(
                jax.tree.map(lambda array: np.asarray(array, self._dtype), arrays)
            )
        given = self._readouts is not None, self._noise_var is not None
        return NetworkTarget(
            self._prior, *given, self._blocks, arrays[0], arrays[1], self._likelihood
        )

    def watch(self, records: np.ndarray) -> Draws:
        points, log_likelihood, predictions = split_records(records, len(self.probes))
        centre, scale = self._scaling.label_centre, self._scaling.label_scale
        predictions = centre + scale * predictions
        if self._likelihood.has_classes:
            predictions = (
                1 + self._likelihood.mean(predictions, self._noise_var or _CLASS_NOISE_VAR)
            ) / 2
        else:
            log_likelihood = log_likelihood - self._n * np.log(scale)
        return {
            "log_likelihood": log_likelihood,
            **self._hyperparameters(unflatten(points, self._model.width)),
            "prediction": predictions,
        }

    def name(self, points: np.ndarray) -> Named:
        drawn = unflatten(points, self._model.width)
        centre, whitening, label_centre, scale, _ = self._scaling
        weights, readouts = drawn.rows @ whitening.T, scale * drawn.readouts
        shown = self._hyperparameters(drawn) | {"features": self._features(drawn)}
        if self._readouts is None:
            shown |= {
                "scatter": constrain(drawn.hyper)[2],
                "readout_size": -np.sort(-np.abs(readouts)),
            }
        predictor = {
            "weights": weights,
            "biases": drawn.biases - weights @ centre,
            "readouts": readouts,
        }
        predictor["intercept"] = label_centre + scale * drawn.intercept
        if self._model.noise_var:
            predictor["noise_var"] = np.full(drawn.intercept.shape, self._model.noise_var)
        return Named(shown, predictor)

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        return self.name(self._with_given(self._prior.draw(count, self._d, rng)).flat()[None])

    def pointwise(self, draws: Draws, rows: np.ndarray) -> Iterator[np.ndarray]:
        return fits_and_labels(self.labels, self._data.X, self._data.y, draws, rows)

    def _prepare(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.column_stack([self._scaling.inputs(X), np.ones(len(X))]), self._labels(y)

    def _labels(self, y: np.ndarray) -> np.ndarray:
        return 2.0 * y - 1 if self._likelihood.has_classes else self._scaling.labels(y)

    def _with_given(self, drawn: Unknowns) -> Unknowns:
        if self._readouts is not None:
            drawn = drawn._replace(readouts=np.broadcast_to(self._readouts, drawn.readouts.shape))
        if noise_var := self._noise_var:
            log_noise = np.log(noise_var / self._scaling.label_scale**2)
            drawn = drawn._replace(log_noise=np.full(np.shape(drawn.log_noise), log_noise))
        return drawn

    def _hyperparameters(self, drawn: Unknowns) -> Draws:
        found = (
            {}
            if self._noise_var
            else {"noise_var": np.exp(drawn.log_noise) * self._scaling.label_scale**2}
        )
        return found | ({"beta": constrain(drawn.hyper)[1]} if self._readouts is None else {})

    def _features(self, drawn: Unknowns) -> np.ndarray:
        """In each draw, the units whose nonlinear power is enough for the data to favour a feature over noise."""
        kernel, (z, weights) = Kernel(self._prior.activation), quadrature(0.25, 5)
        counts = np.zeros(drawn.intercept.shape, int)
        for index in () if self._prior.is_linear else np.ndindex(counts.shape):
            norms = np.linalg.norm(drawn.rows[index], axis=1, keepdims=True)
            output = self._prior.activation(norms * z + drawn.biases[index][:, None])
            variances = output**2 @ weights - (output @ weights) ** 2
            power = variances - (output * z @ weights) ** 2
            squares = drawn.readouts[index] ** 2
            noise_var = self._likelihood.effective_noise(
                np.exp(drawn.log_noise[index]), squares @ variances + 1e-12
            )
            snr = self._n / self._d * squares * power / kernel.power / noise_var
            counts[index] = np.sum(kernel.evidence(snr, self._d) > 0)
        return counts
