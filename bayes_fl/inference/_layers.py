"""A `Model` with inner layers or a varying noise: the Bayesian student's, sampled for a verdict.

The driver advances the student's chains, and so judges, saves and resumes them like any others. One
of its draws is a whole round of theirs.

Unlike the student, it has the widths that the user gives, and a prior of fixed scales. On real
tables, scales that silence units leave each chain with other units, and their predictions differ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_fl.density import Targets
from bayes_fl.inference._built_in import SampledModel, of_layer
from bayes_fl.inference._model import InferOptions, Model, activation_of
from bayes_fl.inference._sampled import Named
from bayes_fl.inference._scaling import Scaling
from bayes_fl.inference._warm_up import WarmUp
from bayes_fl.inference.tables import Data
from bayes_fl.likelihood import NOISE_GAIN, AddedNoise, VaryingNoise
from bayes_fl.mcmc import Advanced, Chain, Chunk, Draws, OwnKernel
from bayes_fl.model import Layers, Layout, ScaledLayers, layers_model
from bayes_fl.numerics import jax_threads
from bayes_fl.search import GRADIENTS_OF_DRAW, MIN_NOISE, BlindRun, GibbsChain, Pace, State

_WARMING = 3000  # gradients of each chain, and at most
_WARMING_SHARE = 0.3  # of the budget
_GAIN = 1.1  # of the weights' prior, over one that keeps the size of a layer's inputs
_REPORTS = 10  # of the warm-up's progress
_ROUND = 8  # of the student's draws
_NOISE_RANGE = (MIN_NOISE, 10.0)  # in which the prior's noise is shown, of the labels' variance
_LABEL = "prior start: each chain was cooled from the prior by itself"


@dataclass(frozen=True)
class _StudentKernel(OwnKernel):
    """A position is the weights, the log of each noise variance, and the chain's `Pace`.

    A point is the weights, the same logarithms, and each noise variance's mean over the `probes`.
    """

    targets: Targets
    infers_noise: bool
    probes: np.ndarray

    def advance(self, chain: Chain, seed: np.ndarray, chunk: Chunk) -> Advanced:
        model = self.targets.model
        layout = Layout(((model.layout.size,), np.shape(model.noise_var), (2,)))
        draw, log_noise, pace = layout.split(chain.position.astype(float))
        noise_var = np.exp(log_noise) if self.infers_noise else model.noise_var
        state = State(replace(model, noise_var=noise_var), draw)
        rng = np.random.default_rng([*seed, chunk.numbers.start])
        student = GibbsChain(self.targets, state, rng, self.infers_noise, Pace(*pace))

        records = []
        rows = []
        for _ in chunk.numbers:
            before = student.gradients
            last = student.sample(_ROUND, _ROUND)[-1]
            records.append(self._record(last, student.log_likelihood))
            rows.append(_statistics(student) | {"n_steps": student.gradients - before})
        stats = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        position = _position_of(student).astype(chain.position.dtype)
        return Advanced(chain._replace(position=position), np.array(records), stats)

    def _record(self, state: State, log_likelihood: float) -> np.ndarray:
        model, draw = state
        outputs = model.architecture.forward(model.weights(draw), self.probes)
        mean_noise = model.noise_var
        if isinstance(model.likelihood, VaryingNoise):
            outputs, levels = np.split(outputs, 2, axis=1)
            mean_noise = model.noise_var * np.exp(2 * NOISE_GAIN * levels).mean(axis=0)
        parts = [draw, np.log(model.noise_var), mean_noise, log_likelihood, np.ravel(outputs)]
        return np.hstack(parts).astype(self.targets.dtype)


def _position_of(chain: GibbsChain) -> np.ndarray:
    model, draw = chain.state
    return np.hstack([draw, np.log(model.noise_var), chain.pace])


def _statistics(chain: GibbsChain) -> dict[str, Any]:
    """Return those of the chain's last round. `lp` is the log density given the noise."""
    of_draws = chain.statistics
    return {
        "lp": of_draws["lp"][-1],
        "diverging": of_draws["diverging"].any(),
        "energy_error": np.sqrt(np.mean(of_draws["energy_error"] ** 2)),
        "step_size": chain.pace.step,
    }


class SampledLayers(SampledModel):
    """It warms its chains up by itself."""

    def __init__(self, model: Model, data: Data, scaling: Scaling, dtype: str, probes: int) -> None:
        super().__init__(model, data, scaling, dtype, probes)
        self._X = scaling.inputs(data.X).astype(dtype)
        self._y = self._scaled_labels(data.y)
        self._noise_shape = () if self.has_discrete_labels else self.outputs
        first_noise = (self._noise_var or scaling.label_scale**2) / scaling.label_scale**2

        likelihood = self._likelihood
        outputs = math.prod(self.outputs)
        if model.varying_noise:
            assert isinstance(likelihood, AddedNoise)
            likelihood = VaryingNoise(likelihood.name, likelihood)
            outputs *= 2
        sizes = (self._d, *model.inner, model.width, outputs)
        layers = Layers(activation_of(model), biases=True)
        noise_var = np.full(self._noise_shape, first_noise)
        self._prior = _with_fixed_scales(layers_model(layers, sizes, likelihood, noise_var))
        self._points = Layout(((self._prior.layout.size,), self._noise_shape, self._noise_shape))
        self.work = float(self._n * self._prior.layout.size)

        below = "input"
        for layer in range(1, len(sizes) - 1):
            unit = of_layer("unit", layer)
            self.axes |= {
                of_layer("weights", layer): (unit, below),
                of_layer("biases", layer): (unit,),
            }
            below = unit
        output = self.axes["intercept"]
        self.axes |= {"readouts": (below, *output), "noise_readouts": (below, *output)}
        self.axes["noise_intercept"] = output

    def warm_up(
        self,
        options: InferOptions,
        rng: np.random.Generator,
        report: Callable[[float, str], None],
    ) -> tuple[WarmUp, str]:
        """Return where the student's chains stand after a share of the budget, and a label."""
        gradients = min(_WARMING * options.chains, _WARMING_SHARE * (options.budget or 0))
        draws = math.ceil(gradients / (_REPORTS * options.chains * GRADIENTS_OF_DRAW))
        with jax_threads(options.chains, "float32") as each:
            run = BlindRun(self._X, self._y, rng, each, infers_noise=self._noise_var is None)
            run.begin_in_prior(self._prior, options.chains)
            while run.work.passes < gradients:
                report(run.work.passes / gradients, f"warming up, {run.work.passes:,} gradients")
                run.sample(draws)
        positions = np.array([_position_of(chain) for chain in run.chains])
        return WarmUp({}, positions, stretch=1.0, gradients=run.work.passes), _LABEL

    def kernel(self) -> _StudentKernel:
        """Return what advances the chains from the points of the warm-up."""
        targets = Targets(self._prior, self._X, self._y, self._dtype)
        return _StudentKernel(targets, self._noise_var is None, self._X[self.probes].astype(float))

    def name(self, points: np.ndarray) -> Named:
        scaling = self._scaling
        draws, log_noise, _ = self._points.split(points)
        *hidden, last = self._prior.layout.split(draws)
        predictor = {}
        for layer, matrix in enumerate(hidden, 1):
            predictor[of_layer("weights", layer)] = matrix[..., :-1]
            predictor[of_layer("biases", layer)] = matrix[..., -1]
        predictor["weights"] = predictor["weights"] @ scaling.projection.T
        predictor["biases"] = predictor["biases"] - predictor["weights"] @ scaling.centre

        count = math.prod(self.outputs)
        readouts, intercept = self._readouts_and_intercept(last[..., :count, :])
        predictor["readouts"] = scaling.label_scale * readouts
        predictor["intercept"] = scaling.label_centre + scaling.label_scale * intercept
        if self._model.varying_noise:
            readouts, intercept = self._readouts_and_intercept(
                2 * NOISE_GAIN * last[..., count:, :]
            )
            predictor["noise_readouts"] = readouts
            predictor["noise_intercept"] = intercept + log_noise + 2 * np.log(scaling.label_scale)
        if self._model.noise_var:
            predictor["noise_var"] = np.full(log_noise.shape, self._model.noise_var)
        return Named(self._hyperparameters(points), predictor)

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        draws = np.array([self._prior.draw_prior(rng) for _ in range(count)])
        least, most = np.log(_NOISE_RANGE)
        log_noise = rng.uniform(least, most, (count, math.prod(self._noise_shape)))
        # In place of its mean over the rows, a varying noise shows its base level.
        return self.name(np.hstack([draws, log_noise, np.exp(log_noise)])[None])

    def _readouts_and_intercept(self, matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return them from a batch of the last layer's matrices. A lone output has no axis."""
        table = matrices.mT if self.outputs else matrices[..., 0, :]
        return table[:, :, :-1], table[:, :, -1]

    def _hyperparameters(self, points: np.ndarray) -> Draws:
        if self._noise_var:
            return {}
        _, _, mean_noise = self._points.split(points)
        return {"noise_var": mean_noise * self._scaling.label_scale**2}


def _with_fixed_scales(model: ScaledLayers) -> ScaledLayers:
    """Return the model with no unknown scales. Each matrix ends in a column of biases."""
    sds = [np.column_stack([_GAIN * sd[:, :-1], sd[:, -1]]) for sd in model.sds]
    return replace(model, sds=sds, scales=())
