"""A student that samples its posterior, and never sees the teacher."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from baselines.base import AnyLabels, Scales, has_classes, refit, unit_scales
from baselines.bayesian._features import shared_rows
from baselines.bayesian._known_readouts import with_known_readouts
from bayes_fl.likelihood import (
    CLASS_NOISE,
    GAUSSIAN,
    AddedNoise,
    Likelihood,
    LikelihoodLike,
    get_likelihood,
)
from bayes_fl.model import (
    PERCEPTRON,
    UNIT_SUMS,
    ActivationLike,
    AnyNetwork,
    Architecture,
    ArchitectureLike,
    Layers,
    architecture_model,
    average,
    canonical_inner,
    get_activation,
    hidden_layers,
    layers_model,
)
from bayes_fl.numerics import jax_threads, row_blocks, unit_rows
from bayes_fl.search import CHAINS, MIN_NOISE, PATIENCE, BlindRun, State, first_noise, summarise
from bayes_fl.utils import InputError, flag, positive, whole

_FIRST_WIDTH = 32  # of a layer that begins in the prior
_SURPLUS = 2  # a deep search needs more units than the teacher has, or it is trapped
_MOST_LAYERS = 8
_KEPT = 48  # draws of each chain
_LABELS_OF_DRAW = 32  # from which an interval is taken
# By default a fit has about this many multiplications in its draws, so small problems get more.
_WORK = 2.5e9
_DRAWS = (20, 480)  # the fewest and the most
_FEWEST_FROM_PRIOR = 128  # draws; such chains must also cool
_UNLIKE = 4.0  # the largest output's spread, over the median one's
_SETTLING = 0.25  # of the draws, for chains that begin at features
_BEFORE_READOUTS = 32  # draws; fewer tell too little of a unit to match it to a known readout


@dataclass(repr=False, eq=False, kw_only=True)
class BayesianStudent(AnyLabels):
    """Finds its own widths, infers the noise, and predicts with the posterior mean.

    Args:
        activation: A built-in name, a `package.module:function` path or a JAX function.
        architecture: `perceptron`, which gets an output for each column of y. `attention` and
            `gated` have d units, or `max_width` if that is less, and silence those that they do not
            need. An `Architecture` of your own, also as `module:object`, keeps its prior. Only the
            perceptron has an activation, and scales the data.
        likelihood: The law of the labels. With `sign` or `logistic` it is a scikit-learn classifier
            of any two labels, and with `softmax` of any number.
        layers: The perceptron's number of hidden layers. By default it has one after the `inner`.
        inner: Upper bounds on the widths of the hidden layers before the last, if any are known.
        max_width: An upper bound on the width of every other hidden layer. A deep student searches
            with up to twice its bounds.
        biases: Whether the perceptron's hidden units have biases.
        readouts: The teacher's readouts, in the units of y, if they are known. They need
            `noise_var`, and one layer with Gaussian noise, or `attention` or `gated`. For several
            outputs or many classes they have the shape (unit, output), and X is not scaled.
        noise_var: The variance of the label noise. By default it is inferred, for each output. A
            perceptron's classes need none.
        patience: The search for the features of one layer stops after this many long searches in a
            row have found nothing. With 0 it makes only short ones, and misses some weak features.
        tail: How many spare units are sampled with those features, to learn what they can of the
            others. By default about 8, or 2d/3 if the activation has a quadratic part.
        draws: Of each of the two chains, once they have settled. By default it is from 20 for a
            large problem to 480 for a small one.
        budget: About the most passes over the data, by both chains together. When it ends, the
            student returns what it has. By default there is no limit.
        random_state: Seeds all that is random in a fit.

    Attributes:
        network_: It predicts the mean of what the `draws_` predict. For one layer and no classes it
            is one wide network with a linear term.
        noise_var_: The label noise, together with what the student cannot learn.
        components_: The directions on which both chains agree, the strongest first. For one layer
            they are the trusted features, whose `evidence_`, a log Bayes factor, exceeds 5. With
            few `draws` or known `readouts`, the weakest may have overlaps of only about 0.5.
        widths_: The number of units that the data support in each of a perceptron's hidden layers.
        recommended_width_: That of the last one.
        compact_network_: For one layer, one output and Gaussian noise, the least-squares network on
            the `components_` alone, with a linear term.
        classes_: The classes, sorted, if the likelihood has classes.
        snapshots_: (passes, network) after each step of the search, and at the end.
        history_: The arrays `epoch`, which has those passes, and `flops`.
    """

    activation: ActivationLike = "tanh2"
    architecture: ArchitectureLike = PERCEPTRON
    likelihood: LikelihoodLike = "gaussian"
    layers: int | None = None
    inner: Sequence[int] = ()
    max_width: int = 256
    biases: bool = False
    readouts: ArrayLike | None = None
    noise_var: float | None = None
    patience: int = PATIENCE
    tail: int | None = None
    draws: int | None = None
    budget: int | None = None
    random_state: int | None = 0

    told_settings = (*AnyLabels.told_settings, "likelihood", "architecture", "biases", "layers")

    # The settings

    def check_settings(self) -> np.ndarray | None:
        """Refuse a bad setting, and return the known readouts that are not 0, if there are any."""
        get_activation(self.activation, remove_linear=True)
        get_likelihood(self.likelihood)
        flag("biases", self.biases)
        whole("patience", self.patience, 0)
        for name, least in {"tail": 0, "draws": 4, "budget": 1}.items():
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), least)
        if self.noise_var is not None:
            positive("noise_var", self.noise_var, or_zero=True)
        is_deep = len(self._bounds) > 1
        if not self._is_perceptron and (is_deep or self.biases):
            raise InputError("layers, inner and biases are settings of the perceptron alone.")
        if self.readouts is None:
            return None

        if self.noise_var is None:
            raise InputError("Give readouts and noise_var together, or noise_var alone.")
        is_plain = not is_deep and not self.biases
        is_plain &= get_likelihood(self.likelihood) == GAUSSIAN or self._has_readout_matrix
        if not (is_plain if self._is_perceptron else self._architecture in UNIT_SUMS):
            raise InputError(
                "Known readouts need one layer without biases and with Gaussian noise, or "
                "attention or a gated layer. Leave them out, and they are inferred."
            )
        readouts = np.asarray(self.readouts)
        is_list = (readouts.ndim == 1 or self._has_readout_matrix) and readouts.dtype.kind in "iuf"
        if not is_list or not 0 < np.abs(readouts).sum() < np.inf:
            raise InputError("readouts must be a list of finite numbers, not all 0.")
        is_used = readouts.reshape(len(readouts), -1).any(axis=1)
        return readouts[is_used].astype(float)

    @property
    def _has_readout_matrix(self) -> bool:
        return self._is_perceptron and np.asarray(self.readouts).ndim == 2

    @property
    def _finds_widths(self) -> bool:
        """Whether it searches for a perceptron's units. Otherwise its architecture is fixed."""
        return self._is_perceptron and not self._has_readout_matrix

    @property
    def _bounds(self) -> tuple[int, ...]:
        """The upper bound on each hidden layer's width."""
        inner = canonical_inner("inner", self.inner)
        widest = whole("max_width", self.max_width)
        layers = hidden_layers(self.layers, inner, _MOST_LAYERS)
        return (*inner, widest) if inner else (widest,) * layers

    # Fitting

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        readouts = self.check_settings()
        likelihood, outputs = self._likelihood_and_outputs(y)
        if readouts is not None and self._finds_widths and outputs:
            raise InputError("For several outputs, readouts must have the shape (unit, output).")
        scales = unit_scales(X, y, self._finds_widths, likelihood)
        if self._finds_widths and y.ndim == 2:
            scales = _for_unlike_outputs(scales, y, likelihood)
        X, y = scales.apply(X, y)
        noise_var = self._first_noise(y, likelihood)
        # The perceptron's readouts can take any size, so they set the sharpness of its classes.
        infers_noise = not (self._finds_widths and likelihood.has_classes)
        with jax_threads(CHAINS, "float32") as each:
            run = BlindRun(X, y, rng, each, infers_noise, float(self.budget or math.inf))
            if self._finds_widths:
                settled = self._settle_perceptron(run, likelihood, outputs, noise_var, readouts)
            else:
                architecture = self._fixed_architecture(X, outputs, readouts)
                run.begin_in_prior(architecture_model(architecture, likelihood, noise_var), CHAINS)
                settled = run.settle(self._draws(run))
            run.keep_snapshot(settled)
            if self.noise_var is not None and infers_noise:
                self._impose(run, settled, readouts, scales)
            run.replace_stragglers()
            drawn = run.sample(self._draws(run))
            drawn = [chain[:: -math.ceil(len(chain) / _KEPT)][::-1] for chain in drawn]
            self._keep_predictions(run, drawn, scales)
            # Units with known readouts trade places, so their features are read before that.
            later_halves = [chain[len(chain) // 2 :] for chain in settled]
            self._keep_features(run, drawn if readouts is None else later_halves, scales)

    def _impose(
        self, run: BlindRun, settled: list[list[State]], readouts: Any, scales: Scales
    ) -> None:
        """Tell the chains the known noise, and a perceptron's known readouts. They settle again."""
        noise_var = np.maximum((self.noise_var or 0) / scales.labels**2, MIN_NOISE)
        if readouts is not None and self._finds_widths:
            run.impose_readouts(settled, readouts / scales.labels, noise_var)
        else:
            run.impose_noise(noise_var)
        run.settle(round(_SETTLING * self._draws(run)))

    def _first_noise(self, y: np.ndarray, likelihood: Likelihood) -> Any:
        if likelihood.has_classes:
            return CLASS_NOISE if self._finds_widths else 1.0
        return first_noise(y, likelihood) if isinstance(likelihood, AddedNoise) else 1.0

    def _fixed_architecture(
        self, X: np.ndarray, outputs: tuple[int, ...], readouts: np.ndarray | None
    ) -> Architecture:
        d = X.shape[-1]
        if readouts is None:
            return self._architecture_for(X, outputs, units=min(int(self.max_width), d))
        if not self._has_readout_matrix:
            return self._architecture_for(X, outputs, readouts.size, readouts)
        if readouts.shape[1:] != outputs:
            raise InputError(
                f"readouts has {readouts.shape[1]} columns, but these labels need "
                f"{math.prod(outputs)} outputs. For one output, give a list."
            )
        return with_known_readouts(get_activation(self.activation), readouts, d)

    def _settle_perceptron(
        self,
        run: BlindRun,
        likelihood: Likelihood,
        outputs: tuple[int, ...],
        noise_var: Any,
        readouts: np.ndarray | None,
    ) -> list[list[State]]:
        """Start the run's chains, and return their draws while they settle."""
        d = run.X.shape[1]
        is_deep = len(self._bounds) > 1
        # A lone layer has a linear unit too, for the linear part of features that stay hidden.
        bounds = [_SURPLUS * bound if is_deep else bound + 1 for bound in self._bounds]
        layers = Layers(get_activation(self.activation), not is_deep, biases=bool(self.biases))
        widths = [min(_FIRST_WIDTH, bound) for bound in bounds]
        model = layers_model(layers, (d, *widths, math.prod(outputs)), likelihood, noise_var)
        can_search = isinstance(likelihood, AddedNoise) and not is_deep and not outputs
        if not can_search:
            run.begin_in_prior(model, CHAINS)
            if not is_deep:
                return run.settle(self._draws(run), bounds)
            run.settle(self._draws(run) // 2, bounds)
            return run.thin_out(self._draws(run) // 3)

        most = int(self.max_width) if readouts is None else min(self.max_width, readouts.size)
        run.begin_at_features(model, most, self.patience, self.tail, not self.input_departure_)
        settling = round(_SETTLING * self._draws(run))
        if readouts is not None:
            settling = max(settling, min(self._draws(run), _BEFORE_READOUTS))
        return run.settle(settling, bounds if self.tail is None else ())

    def _draws(self, run: BlindRun) -> int:
        weights = run.chains[0].state.draw.size
        usual = int(np.clip(_WORK / (len(run.X) * weights), *_DRAWS))
        return int(self.draws or max(usual, _FEWEST_FROM_PRIOR * run.began_in_prior))

    # What a fit leaves

    def _keep_predictions(self, run: BlindRun, drawn: list[list[State]], scales: Scales) -> None:
        states = [state for chain in drawn for state in chain]
        self.draws_ = [scales.restore(state.network()) for state in states]
        self.network_ = average(self.draws_)
        noise_var = np.mean([state.model.noise_var for state in states], axis=0)
        self.noise_var_ = noise_var * scales.labels**2
        self.snapshots_: list[tuple[int, AnyNetwork]] = [
            (one.passes, scales.restore(one.network)) for one in run.snapshots
        ]
        self.snapshots_.append((run.work.passes, self.network_))
        self.history_ = {
            "epoch": np.array([passes for passes, _ in self.snapshots_]),
            "flops": np.array([*(one.flops for one in run.snapshots), run.work.flops]),
        }
        self.diagnostics_: dict[str, Any] = {"noise_var": self.noise_var_}

    def _keep_features(self, run: BlindRun, drawn: list[list[State]], scales: Scales) -> None:
        if not self._finds_widths:
            self.components_ = np.empty((0, run.X.shape[-1]))
            return
        if len(self._bounds) > 1:
            rows = shared_rows(run, drawn)
            self.widths_ = tuple(run.needed().min(axis=0).tolist())
        else:
            rows = self._keep_trusted(run, drawn, scales)
            self.widths_ = (len(rows),)
        self.recommended_width_ = self.widths_[-1]
        self.diagnostics_ |= {"recommended_width": self.widths_[-1], "widths": self.widths_}
        self.components_ = unit_rows(rows)

    def _keep_trusted(self, run: BlindRun, drawn: list[list[State]], scales: Scales) -> np.ndarray:
        """Keep the evidence of one layer's trusted features, and return their rows."""
        likelihood = drawn[0][0].model.likelihood
        networks = [[state.network() for state in chain] for chain in drawn]
        last_layers = [[getattr(one, "last", one) for one in chain] for chain in networks]
        power = networks[0][-1].output(run.X[:1024]).var(axis=0).mean() + 1e-12
        noise_var = np.mean([state.model.noise_var for chain in drawn for state in chain])
        noise_var = likelihood.effective_noise(float(noise_var), power)
        units = summarise(last_layers, len(run.X), noise_var, in_any_order=True)
        trusted = units.best_first()
        self.evidence_ = units.evidence[trusted]
        if likelihood == GAUSSIAN and run.y.ndim == 1:
            nonlinear = get_activation(self.activation, remove_linear=True)
            compact = refit(run.X, run.y, units.rows[trusted], nonlinear, both_signs=False)
            self.compact_network_ = scales.restore(compact)
        return units.rows[trusted]

    @available_if(lambda student: not has_classes(student))
    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of an interval that holds a fresh label of X with probability `level`."""
        inputs = self._test_inputs(X)
        if positive("level", level) >= 1:
            raise InputError(f"level must lie between 0 and 1, not {level!r}.")
        likelihood = get_likelihood(self.likelihood)
        rng = np.random.default_rng(0)
        ends = []
        for block in row_blocks(inputs):
            outputs = np.repeat([draw.output(block) for draw in self.draws_], _LABELS_OF_DRAW, 0)
            labels = likelihood.draw(outputs, self.noise_var_, rng)
            ends.append(np.quantile(labels, [(1 - level) / 2, (1 + level) / 2], axis=0))
        low, high = np.concatenate(ends, axis=1)
        return low, high


def _for_unlike_outputs(scales: Scales, y: np.ndarray, likelihood: Likelihood) -> Scales:
    """Return the scales with one for each output, if some outputs are far larger than the rest.

    All outputs share their readouts' prior, under which those few would pass for noise.
    """
    spreads = np.array([likelihood.label_scale(column)[1] for column in y.T])
    if spreads.max() <= _UNLIKE * np.median(spreads):
        return scales
    return replace(scales, labels=np.where(np.ptp(y, axis=0) > 0, spreads, scales.labels))
