"""Training a one-hidden-layer student on mini-batches, with the optimiser that a subclass names."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from baselines.base import Baseline, DivergenceError, Scales, unit_scales
from baselines.gradient._epochs import MAX_EPOCHS, Plan, Rules, Weights, begin, predicting, train
from baselines.gradient._optimizers import Optimizer
from baselines.gradient._protocols import TrainingProtocol, resolve_protocol
from bayes_fl.model import ActivationLike, Network, get_activation
from bayes_fl.numerics import Blocks, block_size, to_blocks, unit_rows
from bayes_fl.utils import InputError, whole

_SNAPSHOT_SPACING = 1.25
_BLOWN_UP = 3.0  # times the loss of the untrained network, or of predicting 0
_SILENT = 0.01  # of the strongest unit
_DECAYS = (0.015, 0.03, 0.06, 0.12, 0.24)


@dataclass(repr=False, eq=False)
class MiniBatch(Baseline):
    """
    Args:
        width: The number of hidden units.
        protocol: `default`, or `paper` for that of Nguyen and Barbier. It supplies every setting below
            that is left at None; the fitted `protocol_` shows them all.
        batch_size: A number of samples, a fraction of them, `full` or `auto`.
        schedule: `constant`, or `cosine` or `linear` to decay the rate to 0 over the epochs, after every step.
        weight_decay: The penalty on the squared weights of both layers, added to the mean squared error. It acts as
            twice that `weight_decay` in PyTorch's SGD and Adam, and is not the decoupled decay of AdamW.
        adaptive_decay: More weight decay, in units of sqrt(d/n) times the current root mean squared
            residual. That is the size of what a unit gains from fitting noise, so it silences such units.
        normalize_rows: Set rows back to unit norm after every `step`, after every `epoch`, or `never`.
        validation_fraction: Hold out this much, and keep the epoch that predicts it best; 0 keeps the last.
        patience: Stop after this many epochs without a better validation loss; 0 never stops.
        train_readouts: False trains the first layer alone.
        momentum: The decay of the gradient's running mean, which for Adam is its b1. SGD steps by that mean, where
            PyTorch and Optax step by the running sum: their rate r is `learning_rate` r / (1 - momentum) here.
        row_init: `sphere`, or `small` for uniform in +-1/d.
        readout_init: `zero`, or `equal` for width^(-1/2).
        shuffle: Shuffle the samples once, and begin each epoch at a random batch. PyTorch's loaders shuffle anew.
        standardize: Train on X and y scaled to unit size, and fit an intercept.

    Attributes:
        network_: The fitted network, whose rows at unit norm are `components_`.
        history_: Arrays `epoch`, `train_loss` (the mean during the epoch) and `validation_loss`.
        snapshots_: (epoch, network) at geometrically spaced epochs.
        best_epoch_: The epoch that `network_` is from.

    `fit` raises `DivergenceError` if the loss blows up.
    """

    width: int = 20
    _: KW_ONLY
    activation: ActivationLike = "tanh2"
    protocol: str = "default"
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | float | str | None = None
    schedule: str | None = None
    weight_decay: float | None = None
    adaptive_decay: float | None = None
    normalize_rows: str | None = None
    validation_fraction: float | None = None
    patience: int | None = None
    train_readouts: bool | None = None
    momentum: float | None = None
    row_init: str | None = None
    readout_init: str | None = None
    shuffle: bool | None = None
    standardize: bool | None = None
    random_state: int | None = 0

    def check_settings(self) -> TrainingProtocol:
        whole("width", self.width)
        get_activation(self.activation)
        given = {name: getattr(self, name) for name in TrainingProtocol.__dataclass_fields__}
        usual = {"learning_rate": self._usual_rate(), "schedule": self._usual_schedule()}
        return resolve_protocol(self.protocol, given, usual)

    def search_space(self) -> dict[str, list[float]]:
        """The values that `tune` tries. A setting that was given stays as it is."""
        # The protocols' own rates are cautious. Larger ones leave local minima, which matters most at small n.
        rate, factors = self.check_settings().learning_rate, (0.3, 1, 3, 10) if self._usual_rate() else (1, 3, 10, 30)
        space = {"learning_rate": [float(f"{rate * factor:.2g}") for factor in factors], "adaptive_decay": [*_DECAYS]}
        if not self.patience:  # with the right decay the last epoch is the best, and a few samples would choose another
            space["validation_fraction"] = [0]
        return {name: values for name, values in space.items() if getattr(self, name) is None}

    def shortened(self, share: float) -> dict[str, int]:
        """The settings of a fit that costs this share of a whole one."""
        return {"epochs": math.ceil(share * self.check_settings().epochs)}

    def fit_from(self, earlier: "MiniBatch", X: ArrayLike, y: ArrayLike) -> Self:
        """Fit with the whole schedule, but from the weights of an `earlier` fit of the same width."""
        if (shape := earlier.network_.rows.shape) != (self.width, *np.shape(X)[1:]):
            raise InputError(f"The earlier fit has rows of shape {shape}, unlike this width and these inputs.")
        self._start = earlier.network_
        try:
            return self.fit(X, y)
        finally:
            del self._start

    def _optimizer(self) -> Optimizer:
        raise NotImplementedError

    def _usual_rate(self) -> float | None:
        """The rate if none is given; None for the protocol's."""
        return None

    def _usual_schedule(self) -> str | None:
        """The schedule if none is given; None for the protocol's."""
        return None

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        protocol = self.protocol_ = self.check_settings()
        if protocol.patience and not protocol.validation_fraction:
            warnings.warn("patience has no effect, since validation_fraction is 0.", stacklevel=3)
        scales = unit_scales(X, y, protocol.standardize)
        if protocol.shuffle:
            order = rng.permutation(len(X))
            X, y = X[order], y[order]
        X, y = scales.apply(X, y)
        plan = _plan(protocol, len(X), X.shape[1], rng)
        rules = Rules(
            self._optimizer(),
            get_activation(self.activation),
            protocol.schedule,
            protocol.normalize_rows,
            protocol.train_readouts,
            train_intercept=protocol.standardize,
            shuffle=protocol.shuffle,
            validate=protocol.validation_fraction > 0,
        )
        weights = _initial_weights(protocol, int(self.width), X.shape[1], rng)
        if start := getattr(self, "_start", None):
            weights = _resumed_weights(start, weights, scales)
        initial = Network(weights.rows, weights.readouts, rules.activation).predict(X[:1000]) - y[:1000]
        # XLA spreads a large block over the cores. A block longer than a batch is wasted work.
        block = block_size(1024 if plan.batch_size >= 8192 else 256)
        with jax.enable_x64(False):
            limit = _BLOWN_UP * max(np.mean(initial**2), np.mean(y**2), 1e-12)
            self._train(rules, plan, to_blocks(X, y, "float32", block), weights, scales, float(limit))

    def _train(self, rules: Rules, plan: Plan, data: Blocks, weights: Weights, scales: Scales, limit: float) -> None:
        def network(weights: Weights) -> Network:
            return scales.restore(Network(weights.rows, weights.readouts, rules.activation, None, weights.intercept))

        state, epoch, tables, snapshots = begin(rules, plan, weights), 0, [], []
        epochs, patience = self.protocol_.epochs, self.protocol_.patience or self.protocol_.epochs
        advice = f"Lower learning_rate from {self.protocol_.learning_rate:g}."
        if limit > 1e6:
            advice = f"The data are far from unit size, so set standardize=True. Or: {advice}"
        next_snapshot, stop = 1, min(epochs, patience)
        while epoch < stop:
            count = min(MAX_EPOCHS, next_snapshot - epoch, stop - epoch)
            state, table = train(rules, plan, data, state, np.int32(count))
            epoch += count
            tables.append(np.asarray(table)[:count])
            stop = min(epochs, int(state.best_epoch) + patience)
            # A spike may pass, so a finite loss is judged only at the end.
            finite = all(np.isfinite(part).all() for part in (tables[-1][:, 0], *state.weights))
            if not finite or (epoch >= stop and tables[-1][-1, 0] > limit):
                raise DivergenceError(
                    f"{type(self).__name__} diverged: by epoch {epoch} the training loss was "
                    f"{tables[-1][-1, 0]:.3g}. {advice}"
                )
            if epoch in (next_snapshot, stop):
                snapshots.append((epoch, network(predicting(rules, state.weights, state.moments))))
                next_snapshot = math.ceil(epoch * _SNAPSHOT_SPACING)
        losses = np.concatenate(tables).astype(float) * scales.labels**2
        self.history_ = {
            "epoch": np.arange(1, epoch + 1),
            "train_loss": losses[:, 0],
            "validation_loss": losses[:, 1] if rules.validate else np.full(epoch, np.nan),
        }
        self.snapshots_, self.best_epoch_ = snapshots, int(state.best_epoch)
        self.network_ = network(state.best)
        self.components_ = unit_rows(self.network_.rows)


def _plan(protocol: TrainingProtocol, n: int, d: int, rng: np.random.Generator) -> Plan:
    samples = max(1, n - math.ceil(protocol.validation_fraction * n))
    size = protocol.batch_size
    if size == "auto":
        size = 256 * max(1, round(samples / 256 / 40))
    elif isinstance(size, float):
        size = math.ceil(size * samples - 1e-9)
    size = min(samples, samples if isinstance(size, str) else size)
    batches = math.ceil(samples / size)
    size = math.ceil(samples / batches)  # no short last batch, whose gradient would be mostly noise
    counts = np.array([samples, size, math.ceil(samples / size), protocol.epochs], np.int32)
    adaptive_decay = protocol.adaptive_decay * math.sqrt(d / samples)
    rates = np.array([protocol.learning_rate, protocol.momentum, protocol.weight_decay, adaptive_decay], np.float32)
    return Plan._make([*counts, *rates, np.int32(rng.integers(2**31)), None])


def _initial_weights(protocol: TrainingProtocol, width: int, d: int, rng: np.random.Generator) -> Weights:
    small = protocol.row_init == "small"
    rows = rng.uniform(-1 / d, 1 / d, (width, d)) if small else unit_rows(rng.standard_normal((width, d)))
    readouts = np.full(width, 0.0 if protocol.readout_init == "zero" else width**-0.5)
    return Weights(rows.astype(np.float32), readouts.astype(np.float32), np.float32(0))


def _resumed_weights(start: Network, fresh: Weights, scales: Scales) -> Weights:
    """Those of `start`. A unit that decay has silenced gets no gradient that would revive it, so it is fresh."""
    sizes = np.abs(start.readouts) * np.linalg.norm(start.rows, axis=1)
    alive = sizes > _SILENT * sizes.max()
    rows = np.where(alive[:, None], start.rows * scales.inputs, fresh.rows)
    readouts = np.where(alive, start.readouts / scales.labels, fresh.readouts)
    intercept = (start.intercept - scales.centre) / scales.labels
    return Weights(*(np.asarray(part, np.float32) for part in (rows, readouts, intercept)))
