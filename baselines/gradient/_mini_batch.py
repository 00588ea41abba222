"""Training a student network on mini-batches, with the optimiser that a subclass names."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from baselines.base import Baseline, DivergenceError, Scales, unit_scales
from baselines.gradient._epochs import MAX_EPOCHS, AnyWeights, Plan, Rules, begin, predicting, train
from baselines.gradient._one_pass import Pass, begin_pass, continue_pass, pass_protocol
from baselines.gradient._optimizers import Optimizer
from baselines.gradient._protocols import TrainingProtocol, resolve_protocol
from baselines.gradient._setup import (
    flops_per_sample,
    initial_weights,
    network_from,
    plan_for,
    require_labels,
    resumed_weights,
)
from bayes_fl.likelihood import GAUSSIAN, get_likelihood
from bayes_fl.model import (
    ActivationLike,
    as_stack,
    canonical_inner,
    get_activation,
    layer_shapes,
)
from bayes_fl.numerics import Blocks, block_size, to_blocks, unit_rows
from bayes_fl.utils import InputError, whole

_SNAPSHOT_SPACING = 1.25
_BLOWN_UP = 3.0  # times the loss of the untrained network, or of predicting 0
_DECAYS = (0.015, 0.03, 0.06, 0.12, 0.24)


@dataclass(repr=False, eq=False)
class MiniBatch(Baseline):
    """
    Args:
        width: The number of units in the last hidden layer.
        inner: The widths of one or two hidden layers before that one, as a deep teacher has them.
        likelihood: Its negative logarithm is the loss, which for `gaussian` is the squared error. With `student-t:NU`
            the noise's scale is fitted too. With `sign` or `logistic` the labels are -1 and 1, `predict` gives their
            mean, and `predict_proba` their probabilities.
        protocol: `default`, or `paper` for that of Nguyen and Barbier. It supplies every setting below
            that is left at None; the fitted `protocol_` shows them all.
        batch_size: A number of samples, a fraction of them, `full` or `auto`.
        schedule: `constant`, or `cosine` or `linear` to decay the rate to 0 over the epochs, after every step.
        weight_decay: The penalty on the squared weights of all layers, added to the mean squared error. It acts as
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
        activation: A built-in name, a `package.module:function` path or a JAX function.
        learning_rate: The first one, from which the `schedule` decays.
        epochs: Passes over the data.
        random_state: Seeds all that is random in a fit.

    Attributes:
        network_: The fitted network, whose first rows at unit norm are `components_`.
        history_: Arrays `epoch`, `train_loss` (the mean during the epoch), `validation_loss` and `flops` (so far).
        snapshots_: (epoch, network) at geometrically spaced epochs.
        best_epoch_: The epoch that `network_` is from.
        samples_seen_, steps_, flops_: The work of all calls of `partial_fit`, which sets none of the last three.

    `fit` raises `DivergenceError` if the loss blows up.
    """

    width: int = 20
    _: KW_ONLY
    activation: ActivationLike = "tanh2"
    inner: Sequence[int] = ()
    likelihood: str = "gaussian"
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

    told_settings = (*Baseline.told_settings, "likelihood")

    @property
    def history_is_squared_error(self) -> bool:
        return get_likelihood(self.likelihood) == GAUSSIAN

    @available_if(lambda self: get_likelihood(self.likelihood).has_classes)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probabilities of the classes -1 and 1, of shape (sample, 2)."""
        mean = self.predict(X)
        return np.column_stack([1 - mean, 1 + mean]) / 2

    def check_settings(self) -> TrainingProtocol:
        whole("width", self.width)
        get_activation(self.activation)
        get_likelihood(self.likelihood)
        canonical_inner("inner", self.inner)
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
        """The settings of a fit that costs this `share` of a whole one."""
        return {"epochs": math.ceil(share * self.check_settings().epochs)}

    def lengthened(self, factor: float) -> dict[str, int]:
        """The settings of a fit that is `factor` times as long, or none if `epochs` was given."""
        return self.shortened(factor) if self.epochs is None else {}

    def fit_from(self, earlier: "MiniBatch", X: ArrayLike, y: ArrayLike) -> Self:
        """Fit with the whole schedule, but from the weights of an `earlier` fit of the same width."""
        shapes = [rows.shape for rows in as_stack(earlier.network_).layers]
        if np.ndim(X) != 2 or shapes != self._shapes(np.shape(X)[1]):
            shown = " and ".join(map(str, shapes))
            raise InputError(f"The earlier fit has rows of shape {shown}, unlike this width and these inputs.")
        self._start = earlier.network_
        try:
            return self.fit(X, y)
        finally:
            del self._start

    def partial_fit(self, X: ArrayLike, y: ArrayLike, *, total_samples: int | None = None) -> Self:
        """Go on training with one pass over these samples, in their order. The optimiser keeps its state.

        An `auto` batch has 256 samples. The rate is constant and there is no `adaptive_decay`, unless those settings
        are given. `epochs`, `shuffle`, `validation_fraction` and `patience` do not apply. `standardize` takes its
        scales from the first call, and leaves the data as they are if that has fewer than 64 samples.

        Args:
            X: The next inputs, of shape (samples, d).
            y: Their labels.
            total_samples: The length of the whole pass, over which a `schedule` decays the rate.
        """
        protocol = self._pass_protocol()
        if protocol.schedule != "constant":
            if total_samples is None:
                raise InputError(f"The schedule {protocol.schedule!r} needs total_samples, the length of the pass.")
            whole("total_samples", total_samples)
        is_first = not hasattr(self, "network_")
        inputs, labels = validate_data(self, X, y, dtype=[np.float32], y_numeric=True, reset=is_first)
        labels = np.asarray(labels, dtype=float)
        rules, shapes = self._rules(protocol), self._shapes(inputs.shape[1])
        require_labels(rules.likelihood, labels)
        if not is_first and shapes != [rows.shape for rows in as_stack(self.network_).layers]:
            raise InputError("The width has changed since training began. Use fit or a new estimator.")
        if (state := getattr(self, "_pass_", None)) is None:
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
            state = begin_pass(protocol, rules, shapes, inputs, labels, rng, getattr(self, "network_", None))
        self._hold_pass(continue_pass(state, protocol, rules, inputs, labels, total_samples), protocol)
        return self

    def _pass_protocol(self) -> TrainingProtocol:
        return pass_protocol(self.check_settings(), self.schedule, self.adaptive_decay)

    def _hold_pass(self, state: Pass, protocol: TrainingProtocol) -> None:
        for name in ("history_", "snapshots_", "best_epoch_"):  # those of a fit before the pass
            self.__dict__.pop(name, None)
        self._pass_ = state
        self.protocol_ = protocol
        self.network_ = network_from(self._rules(protocol), state.training.best, state.scales)
        self.components_ = unit_rows(self.network_.rows)
        self.n_features_in_ = self.components_.shape[1]
        self.samples_seen_ = state.samples
        self.steps_ = state.steps
        self.flops_ = state.samples * flops_per_sample(self._shapes(self.n_features_in_))

    def _pass_arrays(self) -> dict[str, Any]:
        """For the harness's checkpoints, which must outlast a release as a pickle would not."""
        return self._pass_.to_arrays()

    def _restore_pass(self, arrays: dict[str, Any], d: int) -> None:
        protocol = self._pass_protocol()
        self._hold_pass(Pass.from_arrays(arrays, protocol, self._rules(protocol), self._shapes(d)), protocol)

    def _shapes(self, d: int) -> list[tuple[int, int]]:
        return layer_shapes(d, canonical_inner("inner", self.inner), int(self.width))

    def _optimizer(self) -> Optimizer:
        raise NotImplementedError

    def _usual_rate(self) -> float | None:
        """The rate if none is given; None for the protocol's."""
        return None

    def _usual_schedule(self) -> str | None:
        """The schedule if none is given; None for the protocol's."""
        return None

    def _rules(self, protocol: TrainingProtocol) -> Rules:
        return Rules(
            self._optimizer(),
            get_activation(self.activation),
            protocol.schedule,
            protocol.normalize_rows,
            protocol.train_readouts,
            train_intercept=protocol.standardize,
            shuffle=protocol.shuffle,
            validate=protocol.validation_fraction > 0,
            likelihood=get_likelihood(self.likelihood),
        )

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        protocol = self.protocol_ = self.check_settings()
        if protocol.patience and not protocol.validation_fraction:
            warnings.warn("patience has no effect, since validation_fraction is 0.", stacklevel=3)
        likelihood = get_likelihood(self.likelihood)
        require_labels(likelihood, y)
        scales = unit_scales(X, y, protocol.standardize, likelihood)
        if protocol.shuffle:
            order = rng.permutation(len(X))
            X, y = X[order], y[order]
        X, y = scales.apply(X, y)
        plan = plan_for(protocol, len(X), X.shape[1], seed=int(rng.integers(2**31)))
        rules = self._rules(protocol)
        weights = initial_weights(protocol, self._shapes(X.shape[1]), rng)
        if start := getattr(self, "_start", None):
            weights = resumed_weights(start, weights, scales)
        initial = network_from(rules, weights._replace(intercept=0.0), Scales()).predict(X[:1000]) - y[:1000]
        # XLA spreads a large block over the cores. A block longer than a batch is wasted work.
        block = block_size(1024 if plan.batch_size >= 8192 else 256)
        with jax.enable_x64(False):
            limit = _BLOWN_UP * max(np.mean(initial**2), np.mean(y**2), 1e-12 if likelihood == GAUSSIAN else 1)
            self._train(rules, plan, to_blocks(X, y, "float32", block), weights, scales, float(limit))

    def _train(self, rules: Rules, plan: Plan, data: Blocks, weights: AnyWeights, scales: Scales, limit: float) -> None:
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
                snapshots.append((epoch, network_from(rules, predicting(rules, state.weights, state.moments), scales)))
                next_snapshot = math.ceil(epoch * _SNAPSHOT_SPACING)
        losses = np.concatenate(tables).astype(float)
        losses = losses * scales.labels**2 if rules.likelihood == GAUSSIAN else losses + np.log(scales.labels)
        self.history_ = {
            "epoch": np.arange(1, epoch + 1),
            "train_loss": losses[:, 0],
            "validation_loss": losses[:, 1] if rules.validate else np.full(epoch, np.nan),
            "flops": np.arange(1, epoch + 1) * int(plan.samples) * flops_per_sample(self._shapes(self.n_features_in_)),
        }
        self.snapshots_, self.best_epoch_ = snapshots, int(state.best_epoch)
        self.network_ = network_from(rules, state.best, scales)
        self.components_ = unit_rows(self.network_.rows)
