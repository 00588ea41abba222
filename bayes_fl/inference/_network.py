"""A `Model` of one layer with a power law of readouts: how its chains start, and what is kept."""

from typing import Any

import jax
import numpy as np

from bayes_fl.inference._built_in import SampledModel
from bayes_fl.inference._density import Coordinates, HierarchicalPosterior, fit_coordinates
from bayes_fl.inference._model import (
    POOLED_PROBES,
    Model,
    activation_of,
)
from bayes_fl.inference._prior import Prior, Unknowns, constrain, white_share
from bayes_fl.inference._sampled import Arrays, Named
from bayes_fl.inference._scaling import Scaling
from bayes_fl.inference._shared_start import complete_shared, search_shared
from bayes_fl.inference._start import complete, nothing_found, search
from bayes_fl.inference.tables import Data, some_rows, spaced
from bayes_fl.likelihood import Softmax
from bayes_fl.mcmc import Draws
from bayes_fl.model import Perceptron
from bayes_fl.numerics import block_size, quadrature, to_blocks
from bayes_fl.search import UnitEvidence, tamed

_SEARCHED = 50_000  # rows; or 5 for each weight, if that is more
_SEARCHES = 2  # chains from one search share its mistakes, and their scatter cannot show that
_FISHER_ROWS = 2048
_FISHER_DRAWS = 32
_FISHER_ENTRIES = 2**24  # in the matrices of all those draws, if there are several outputs


class SampledNetwork(SampledModel):
    """All of its chains share one target."""

    def __init__(
        self, model: Model, data: Data, scaling: Scaling, dtype: str, probes: int = POOLED_PROBES
    ) -> None:
        super().__init__(model, data, scaling, dtype, probes)
        self._input_variances = np.full(self._d, scaling.input_sds**2)
        is_softmax = isinstance(self._likelihood, Softmax)
        is_white = np.allclose(self._input_variances, 1)
        self._prior = Prior(activation_of(model), model.width, self.outputs, is_softmax, is_white)
        self._readouts = None  # if they are inferred
        if model.readouts is None:
            self.watched += ("beta",)
        else:
            self._readouts = np.array(model.readouts) / scaling.label_scale
        with jax.enable_x64(dtype == "float64"):
            self._blocks = to_blocks(data.X, data.y, dtype, block_size(512), self._scaled)
        self.axes["readout_size"] = ("rank",)
        self.work = float(self._n * (self._d + sum(self.outputs)) * model.width)

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        prior = self._prior
        rows = some_rows(self._n, max(_SEARCHED, 5 * self._d * prior.width))
        X, raw = self._scaled(self._data.X[rows], self._data.y[rows])
        if prior.has_contrasts:
            raw = np.sqrt(self.outputs[0]) * prior.contrasts.T[raw.astype(int)]
        find = search_shared if self.outputs else search
        y = tamed(raw, 0.0, self._likelihood) if self._likelihood.has_outliers else raw
        if start == "search":
            if self._likelihood.has_outliers:  # a first fit tells outliers from large labels
                y = tamed(raw, find(prior, X, y, rng)[0].predict(X), self._likelihood)
            searches = [find(prior, X, y, rng) for _ in range(_SEARCHES)]
            counts = " and the ".join(str(len(networks[0].rows)) for networks in searches)
            label = (
                f"search start: the chains began at the {counts} features that two searches found"
            )
            label += f" in {rows.size:,} of the rows" if rows.size < self._n else ""
        else:
            searches = [nothing_found(prior, X, y)]
            label = "random start: may hold fewer features than the data support"

        in_turn = [network for networks in zip(*searches, strict=True) for network in networks]
        points = []
        for chain in range(chains):
            found = in_turn[chain % len(in_turn)]
            if self.outputs:
                drawn = complete_shared(prior, found, X, y, rng)
            else:
                drawn = complete(prior, found, self._readouts, X, y, rng)
            points.append(self._with_given(drawn).flat())
        return np.array(points), label

    def coordinates(self, points: np.ndarray) -> Arrays:
        points = points.reshape(-1, points.shape[-1])
        rows = some_rows(self._n, _FISHER_ROWS)
        count = _FISHER_DRAWS
        if self.outputs:
            rows = np.resize(rows, _FISHER_ROWS)  # each time, a row shows one mix of its outputs
            size = (self._prior.width + 1) * (self.outputs[0] + 1)
            count = int(np.clip(_FISHER_ENTRIES // size**2, 4, count))
        draws = self._prior.unflatten(points[spaced(len(points), count)])
        X = self._scaling.white_inputs(self._data.X[rows])
        are_given = self._readouts is not None
        draws = self._with_given(draws)
        return fit_coordinates(
            self._prior, draws, X, self._input_variances, self._n, are_given, self._likelihood
        )._asdict()

    def target(self, coordinates: Arrays) -> HierarchicalPosterior:
        def on_device(arrays: Any) -> Any:
            with jax.enable_x64(self._dtype == "float64"):
                return jax.device_put(jax.tree.map(lambda x: np.asarray(x, self._dtype), arrays))

        at = Coordinates(**coordinates)
        return HierarchicalPosterior(
            architecture=Perceptron(self._prior.activation),
            likelihood=self._likelihood,
            data=self._blocks,
            noise_var=on_device(np.exp(at.centre.log_noise)),
            prior=self._prior,
            readouts_given=self._readouts is not None,
            noise_given=self._noise_var is not None,
            probes=on_device(self._scaling.white_inputs(self._data.X[self.probes])),
            input_variances=on_device(self._input_variances),
            coordinates=on_device(at),
        )

    def name(self, points: np.ndarray) -> Named:
        scaling = self._scaling
        drawn = self._prior.unflatten(points)
        scaled = self._prior.weights(drawn)
        weights = drawn.rows @ scaling.to_white.T
        readouts = scaling.label_scale * scaled.readouts
        shown = self._hyperparameters(points) | {"features": self._features(drawn)}
        if not self._prior.is_white:
            shown["white_share"] = white_share(drawn.white_logit[..., 0])
        if self._readouts is None:
            shown["scatter"] = constrain(drawn.hyper).scatter
            sizes = np.abs(readouts)
            if self.outputs:  # which may have different units
                sizes = np.sqrt(np.mean(scaled.readouts**2, axis=-1))
            shown["readout_size"] = -np.sort(-sizes)
        predictor = {
            "weights": weights,
            "biases": drawn.biases - weights @ scaling.centre,
            "readouts": readouts,
            "intercept": scaling.label_centre + scaling.label_scale * scaled.intercept,
        }
        if self._model.noise_var:
            predictor["noise_var"] = np.full(drawn.log_noise.shape, self._model.noise_var)
        return Named(shown, predictor)

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        drawn = self._prior.draw(count, self._d, rng, self._input_variances)
        return self.name(self._with_given(drawn).flat()[None])

    def _scaled(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._scaling.white_inputs(X), self._scaled_labels(y)

    def _with_given(self, drawn: Unknowns) -> Unknowns:
        """Return the unknowns with the readouts and the noise that the model has, if any."""
        if self._readouts is not None:
            drawn = drawn._replace(readouts=np.broadcast_to(self._readouts, drawn.readouts.shape))
        if self._noise_var:
            log_noise = np.log(self._noise_var / self._scaling.label_scale**2)
            drawn = drawn._replace(log_noise=np.full(np.shape(drawn.log_noise), log_noise))
        return drawn

    def _hyperparameters(self, points: np.ndarray) -> Draws:
        drawn = self._prior.unflatten(points)
        found = {}
        if self._noise_var is None:
            found["noise_var"] = np.exp(drawn.log_noise) * self._scaling.label_scale**2
        if self._readouts is None:
            found["beta"] = constrain(drawn.hyper).beta
        return found

    def _features(self, drawn: Unknowns) -> np.ndarray:
        """Return how many units of each draw are strong enough to be favoured over noise."""
        counts = np.zeros(drawn.biases.shape[:-1], int)
        if self._prior.is_linear:
            return counts
        activation = self._prior.activation
        unit = UnitEvidence(activation)
        z, weights = quadrature(0.25, 5)
        readouts = self._prior.weights(drawn).readouts
        for index in np.ndindex(counts.shape):
            norms = np.linalg.norm(drawn.rows[index], axis=1, keepdims=True)
            output = activation(norms * z + drawn.biases[index][:, None])
            variances = output**2 @ weights - (output @ weights) ** 2
            nonlinear_power = variances - (output * z @ weights) ** 2
            squares = readouts[index].reshape(len(norms), -1) ** 2  # (unit, output)
            noise_vars = self._effective_noise(drawn.log_noise[index], variances @ squares + 1e-12)
            snr = self._n / self._d * (squares / noise_vars).sum(axis=1) * nonlinear_power
            counts[index] = np.sum(unit.evidence(snr / unit.power, self._d) > 0)
        return counts

    def _effective_noise(self, log_noise: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Return the Gaussian noise that says as much as each noise, at these outputs' powers."""
        if self._prior.has_contrasts:
            powers = powers.mean(keepdims=True)
        pairs = zip(np.exp(log_noise).ravel(), powers, strict=True)
        return np.array([self._likelihood.effective_noise(*pair) for pair in pairs])
