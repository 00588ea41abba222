"""Training a student network on mini-batches, with the optimiser that a subclass names."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from baselines.base import (
    AnyLabels,
    Baseline,
    DivergenceError,
    Scales,
    Window,
    has_classes,
    unit_scales,
)
from baselines.gradient._any_student import (
    OF_PERCEPTRON,
    AnyStudent,
    without_scaling,
)
from baselines.gradient._epochs import (
    MAX_EPOCHS,
    Plan,
    Rules,
    are_finite,
    begin,
    predicting,
    train,
)
from baselines.gradient._one_pass import OnePass, Pass, pass_protocol
from baselines.gradient._optimizers import Optimizer
from baselines.gradient._protocols import (
    TrainingProtocol,
    plan_for,
    protocol_name,
    resolve_protocol,
)
from baselines.gradient._student import Student
from bayes_fl.likelihood import CLASS_NOISE, GAUSSIAN, LikelihoodLike, Softmax, get_likelihood
from bayes_fl.model import (
    PERCEPTRON,
    UNIT_SUMS,
    ActivationLike,
    ArchitectureLike,
    Perceptron,
    canonical_inner,
    get_activation,
    layer_shapes,
)
from bayes_fl.numerics import Blocks, block_size, to_blocks, unit_rows
from bayes_fl.utils import InputError, flag, whole

_SNAPSHOT_SPACING = 1.25
_BLOWN_UP = 3.0  # times the loss of the untrained network, or of predicting 0
_DECAYS = (0.015, 0.03, 0.06, 0.12, 0.24)
_STEADY_BATCH = 16  # below which Adam's usual rate leaves too much noise


@dataclass(repr=False, eq=False)
class MiniBatch(AnyLabels):
    """
    Args:
        width: The number of units in the last hidden layer.
        architecture: `perceptron`, which gets an output for each column of y. `attention` and
            `gated` have `width` units, and learn their readouts. An `Architecture` of your own,
            also as `module:object`, begins at a draw from its prior. Only the perceptron has an
            activation, and scales the data.
        biases: Whether the perceptron's hidden units have biases. They begin at 0, and no decay
            acts on them.
        inner: The widths of one or two hidden layers before that one, as a deep teacher has them.
        likelihood: Its negative logarithm is the loss, which for `gaussian` is the squared error.
            With `student-t:NU` the noise's scale is fitted too. With `sign` or `logistic` it is a
            scikit-learn classifier of any two labels, and with `softmax` of any number:
            `predict` gives the likeliest, and `predict_proba` their probabilities.
        protocol: `default`, or `paper` for that of Nguyen and Barbier. It supplies every setting
            below that is left at None, and the fitted `protocol_` shows them all.
        batch_size: A number of samples, a fraction of them, `full` or `auto`.
        schedule: `constant`, or `cosine` or `linear` to decay the rate to 0, step by step.
        weight_decay: The penalty on the squared weights of all layers, added to the mean squared
            error. It acts as twice that `weight_decay` in PyTorch's SGD and Adam, and is not the
            decoupled decay of AdamW.
        adaptive_decay: More weight decay, in units of sqrt(d/n) times the current root mean squared
            residual. That is what a unit gains from fitting noise, so it silences such units.
        normalize_rows: Set rows back to unit norm after every `step` or `epoch`, or `never`.
        validation_fraction: Hold out this much, and keep the epoch that predicts it best. With 0
            the last epoch is kept.
        patience: Stop after this many epochs without a better validation loss; 0 never stops.
        train_readouts: False trains the first layer alone.
        momentum: The decay of the gradient's running mean, which for Adam is its b1. SGD steps by
            that mean, where PyTorch and Optax step by the running sum: their rate r is
            `learning_rate` r / (1 - momentum) here.
        row_init: `sphere`, or `small` for uniform in +-1/d.
        readout_init: `zero`, or `equal` for width^(-1/2). With several outputs, that is the root
            mean square of a unit's readouts, which point in a fixed random direction.
        shuffle: Shuffle the samples once, and begin each epoch at a random batch. PyTorch's loaders
            shuffle anew.
        standardize: Train on X and y scaled to unit size, and fit an intercept.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        learning_rate: The first one, from which the `schedule` decays. The default is lowered for
            very small batches.
        epochs: Passes over the data.
        random_state: Seeds all that is random in a fit.

    Attributes:
        network_: The fitted network, whose first rows at unit norm are `components_`. With two
            classes its `predict` gives the mean label, where the first is -1 and the second 1.
        classes_: The classes, sorted, if the likelihood has classes.
        history_: The arrays `epoch`, `train_loss` (the mean during the epoch), `validation_loss`
            and `flops` (so far).
        snapshots_: (epoch, network) at geometrically spaced epochs.
        best_epoch_: The epoch that `network_` is from.
        samples_seen_, steps_, flops_: The work of all calls of `partial_fit`, which sets none of
            the last three attributes.

    `fit` raises `DivergenceError` if the loss blows up.
    """

    width: int = 20
    _: KW_ONLY
    activation: ActivationLike = "tanh2"
    architecture: ArchitectureLike = PERCEPTRON
    biases: bool = False
    inner: Sequence[int] = ()
    likelihood: LikelihoodLike = "gaussian"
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

    told_settings = (*Baseline.told_settings, "likelihood", "architecture", "biases")

    @property
    def history_is_squared_error(self) -> bool:
        """Whether the losses in `history_` are squared errors."""
        return get_likelihood(self.likelihood) == GAUSSIAN

    @available_if(has_classes)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the second class's logit, or its probit for `sign`, or the logits of many."""
        inputs = self._test_inputs(X)
        logits = self.network_.output(inputs) / math.sqrt(CLASS_NOISE)
        return logits[:, 1] - logits[:, 0] if logits.shape[1:] == (2,) else logits

    def check_settings(self) -> TrainingProtocol:
        whole("width", self.width)
        get_activation(self.activation)
        get_likelihood(self.likelihood)
        canonical_inner("inner", self.inner)
        given = {name: getattr(self, name) for name in TrainingProtocol.__dataclass_fields__}
        usual = {"learning_rate": self._usual_rate(), "schedule": self._usual_schedule()}
        protocol = resolve_protocol(self.protocol, given, usual)
        flag("biases", self.biases)
        if self._is_perceptron:
            return protocol
        for name, idle in OF_PERCEPTRON.items():
            value = getattr(self, name)
            if value is not None and not np.array_equal(value, idle):
                raise InputError(
                    f"{name} is a setting of the perceptron, not of this architecture."
                )
        return without_scaling(protocol)

    @property
    def has_width(self) -> bool:
        """Whether `width` applies, which it does not to an architecture of the user's."""
        return self._architecture in (PERCEPTRON, *UNIT_SUMS)

    def _is_rate_chosen(self) -> bool:
        """Return whether the user has settled the rate, so that the harness does not tune it."""
        return self.learning_rate is not None

    def search_space(self) -> dict[str, list[float]]:
        """Return the values that `tune` tries. A setting that was given stays as it is."""
        # The protocols' own rates are cautious. Larger ones leave local minima, which matters most
        # at small n.
        rate = self.check_settings().learning_rate
        factors = (0.3, 1, 3, 10) if self._usual_rate() else (1, 3, 10, 30)
        space = {
            "learning_rate": [float(f"{rate * factor:.2g}") for factor in factors],
            "adaptive_decay": [*_DECAYS],
        }
        # With the right decay the last epoch is the best, and a few samples would choose another.
        if not self.patience:
            space["validation_fraction"] = [0]
        return {name: values for name, values in space.items() if getattr(self, name) is None}

    def shortened(self, share: float) -> dict[str, int]:
        """Return the settings of a fit that costs this `share` of a whole one."""
        return {"epochs": math.ceil(share * self.check_settings().epochs)}

    def lengthened(self, factor: float) -> dict[str, int]:
        """Return the settings of a fit `factor` times as long, unless `epochs` was given."""
        return self.shortened(factor) if self.epochs is None else {}

    def fit_from(self, earlier: "MiniBatch", X: ArrayLike, y: ArrayLike) -> Self:
        """Fit with the whole schedule, but from the weights of an `earlier` fit of this width."""
        self._start = earlier.network_
        try:
            return self.fit(X, y)
        finally:
            del self._start

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        total_samples: int | None = None,
    ) -> Self:
        """Go on training with one pass over these samples in their order, and return the estimator.

        An `auto` batch has 256 samples. The rate is constant and there is no `adaptive_decay`,
        unless those settings are given. A default rate is lowered for small batches. `epochs`,
        `shuffle`, `validation_fraction` and `patience` do not apply.

        `standardize` begins with the scales of `fit` or of the first call, and takes new ones when
        the later half of the samples no longer has them. Only then does the optimiser lose its
        state.

        Args:
            X: The next inputs, of shape (samples, d).
            y: Their labels.
            classes: All the classes, which the first call needs if its labels lack any.
            total_samples: The length of the whole pass, over which a `schedule` decays the rate.
        """
        protocol = self._pass_protocol()
        if protocol.schedule != "constant":
            self._require_samples_left(protocol.schedule, total_samples)
        is_first = not hasattr(self, "network_")
        inputs, labels = self._training_data(X, y, classes=classes, reset=is_first)
        student = self._student_for(inputs, labels)
        if not is_first and not student.has_the_shapes_of(self.network_):
            raise InputError(
                "The width has changed since training began. Use fit or a new estimator."
            )
        steady = self._with_steady_rate(protocol, len(inputs), inputs.shape[-1])
        one_pass = OnePass(student, steady, self._rules(student, protocol))
        state = getattr(self, "_pass_", None) or self._begin_pass(one_pass, inputs, labels)
        self._hold_pass(student, protocol, one_pass.advance(state, inputs, labels, total_samples))
        return self

    def _require_samples_left(self, schedule: str, total_samples: int | None) -> None:
        if total_samples is None:
            raise InputError(
                f"The schedule {schedule!r} needs total_samples, the length of the pass."
            )
        seen = getattr(self, "samples_seen_", 0)
        if seen >= whole("total_samples", total_samples):
            raise InputError(
                f"The schedule {schedule!r} has brought the rate to 0, since {seen:,} samples have "
                f"been seen and total_samples is {total_samples:,}. To learn from more, give a "
                "larger total_samples."
            )

    def _begin_pass(self, one_pass: OnePass, X: np.ndarray, y: np.ndarray) -> Pass:
        """Return a pass that goes on from `fit`, or begins with the scales of these samples."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        if hasattr(self, "network_"):
            return one_pass.begin(rng, self._scales_, self._window_, start=self.network_)
        scales = unit_scales(X, y, one_pass.protocol.standardize, one_pass.student.likelihood)
        return one_pass.begin(rng, scales, Window(), start=None)

    def _with_steady_rate(
        self, protocol: TrainingProtocol, count: int, d: int, slack: float = 1.0
    ) -> TrainingProtocol:
        """Return the protocol for a call with `count` samples. A given rate stays as it is.

        A default rate that must be lowered may stay `slack` times as high as for a pass.
        """
        if self.learning_rate is not None or protocol_name(self.protocol) != "default":
            return protocol
        batch = int(plan_for(protocol, count, d).batch_size)
        share = min(1.0, slack * self._rate_share(batch))
        return replace(protocol, learning_rate=protocol.learning_rate * share)

    def _rate_share(self, batch: int) -> float:
        """Return the share of the usual rate for such batches, by Adam's square-root rule."""
        return min(1.0, math.sqrt(batch / _STEADY_BATCH))

    def _pass_protocol(self) -> TrainingProtocol:
        return pass_protocol(self.check_settings(), self.schedule, self.adaptive_decay)

    def _hold_pass(
        self, student: Student | AnyStudent, protocol: TrainingProtocol, state: Pass
    ) -> None:
        """Set the fitted attributes from the state of a pass."""
        for name in ("history_", "snapshots_", "best_epoch_"):  # those of a fit before the pass
            self.__dict__.pop(name, None)
        self._pass_ = state
        self.protocol_ = protocol
        self.network_ = student.network(state.training.best, state.scales)
        self.components_ = unit_rows(self.network_.rows)
        self.n_features_in_ = self.network_.input_shape[0]
        self.samples_seen_ = state.samples
        self.steps_ = state.steps
        self.flops_ = state.samples * student.flops_per_sample

    def _pass_arrays(self) -> dict[str, Any]:
        """Return the pass for the harness's checkpoints, which must outlast a release."""
        return self._pass_.to_arrays()

    def _restore_pass(
        self, arrays: dict[str, Any], X: np.ndarray, y: np.ndarray, classes: np.ndarray | None
    ) -> None:
        """Go on from `_pass_arrays`, for a stream with samples like these."""
        protocol = self._pass_protocol()
        student = self._student_for(*self._training_data(X, y, classes))
        one_pass = OnePass(student, protocol, self._rules(student, protocol))
        self._hold_pass(student, protocol, one_pass.restore(arrays))

    def _student_for(self, X: np.ndarray, y: np.ndarray) -> Student | AnyStudent:
        """Return the student of data with the shapes of these, as `_training_data` gives them."""
        likelihood, outputs = self._likelihood_and_outputs(y)
        if self._is_perceptron:
            inner = canonical_inner("inner", self.inner)
            shapes = layer_shapes(X.shape[1], inner, int(self.width))
            perceptron = Perceptron(get_activation(self.activation))
            return Student(perceptron, likelihood, shapes, outputs, bool(self.biases))
        return AnyStudent(self._architecture_for(X, outputs, int(self.width)), likelihood)

    def _optimizer(self) -> Optimizer:
        raise NotImplementedError

    def _usual_rate(self) -> float | None:
        """Return the rate if none is given, or None for the protocol's."""
        return None

    def _usual_schedule(self) -> str | None:
        """Return the schedule if none is given, or None for the protocol's."""
        return None

    def _rules(self, student: Student | AnyStudent, protocol: TrainingProtocol) -> Rules:
        return Rules(
            architecture=student.architecture,
            optimizer=self._optimizer(),
            likelihood=student.likelihood,
            schedule=protocol.schedule,
            normalize_rows=protocol.normalize_rows,
            train_readouts=protocol.train_readouts,
            train_intercept=protocol.standardize or not self._is_perceptron,
            shuffle=protocol.shuffle,
            validate=protocol.validation_fraction > 0,
        )

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        # A fit's rate decays, so it bears smaller batches than the constant one of a pass.
        slack = 1 / self._rate_share(_STEADY_BATCH)
        protocol = self._with_steady_rate(self.check_settings(), len(X), X.shape[-1], slack)
        self.protocol_ = protocol
        if protocol.patience and not protocol.validation_fraction:
            warnings.warn("patience has no effect, since validation_fraction is 0.", stacklevel=3)
        student = self._student_for(X, y)
        scales = self._scales_ = unit_scales(X, y, protocol.standardize, student.likelihood)
        self._window_ = Window.of_data(X, y)
        if protocol.shuffle:
            order = rng.permutation(len(X))
            X = X[order]
            y = y[order]
        X, y = scales.apply(X, y)
        plan = plan_for(protocol, len(X), X.shape[-1], seed=int(rng.integers(2**31)))
        weights = student.initial_weights(protocol, rng)
        if hasattr(self, "_start"):
            if not student.has_the_shapes_of(self._start):
                shown = " and ".join(
                    str(one.shape)
                    for one in jax.tree.leaves(self._start.weights)
                    if np.ndim(one) > 1
                )
                raise InputError(
                    f"The earlier fit has rows of shape {shown}, "
                    "unlike this width and these inputs."
                )
            weights = student.resumed_weights(self._start, weights, scales)

        limit = _BLOWN_UP * _usual_loss(student, weights, X, y)
        # XLA spreads a large block over the cores. A block longer than a batch is wasted work.
        block = block_size(1024 if plan.batch_size >= 8192 else 256, int(plan.batch_size))
        with jax.enable_x64(False):
            self._train(
                student, plan, to_blocks(X.reshape(len(X), -1), y, "float32", block), weights, limit
            )

    def _train(
        self, student: Student | AnyStudent, plan: Plan, data: Blocks, weights: Any, limit: float
    ) -> None:
        """Run the epochs, and set the fitted attributes. A last loss above `limit` has diverged."""
        rules = self._rules(student, self.protocol_)
        epochs = self.protocol_.epochs
        patience = self.protocol_.patience or epochs
        state = begin(rules, plan, weights)
        tables = []
        snapshots = []
        epoch = 0
        next_snapshot = 1
        stop = min(epochs, patience)
        while epoch < stop:
            count = min(MAX_EPOCHS, next_snapshot - epoch, stop - epoch)
            state, table = train(rules, plan, data, state, np.int32(count))
            epoch += count
            tables.append(np.asarray(table)[:count])
            stop = min(epochs, int(state.best_epoch) + patience)
            losses = tables[-1][:, 0]
            # A spike may pass, so a finite loss is judged only at the end.
            if not are_finite(losses, state.weights) or (epoch >= stop and losses[-1] > limit):
                raise self._divergence(epoch, losses[-1], limit)
            if epoch in (next_snapshot, stop):
                snapshots.append((epoch, student.network(predicting(rules, state), self._scales_)))
                next_snapshot = math.ceil(epoch * _SNAPSHOT_SPACING)

        self.history_ = self._history(student, plan, np.concatenate(tables).astype(float))
        self.snapshots_ = snapshots
        self.best_epoch_ = int(state.best_epoch)
        self.network_ = student.network(state.best, self._scales_)
        self.components_ = unit_rows(self.network_.rows)

    def _divergence(self, epoch: int, loss: float, limit: float) -> DivergenceError:
        advice = f"Lower learning_rate from {self.protocol_.learning_rate:g}."
        if limit > 1e6:
            advice = f"The data are far from unit size, so set standardize=True. Or: {advice}"
        return DivergenceError(
            f"{type(self).__name__} diverged: by epoch {epoch} the training loss was {loss:.3g}. "
            f"{advice}"
        )

    def _history(
        self, student: Student | AnyStudent, plan: Plan, losses: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return `history_`, with the losses in the units of the data."""
        scale = self._scales_.labels
        losses = losses * scale**2 if student.likelihood == GAUSSIAN else losses + np.log(scale)
        if not self.protocol_.validation_fraction:
            losses[:, 1] = np.nan
        epochs = np.arange(1, len(losses) + 1)
        return {
            "epoch": epochs,
            "train_loss": losses[:, 0],
            "validation_loss": losses[:, 1],
            "flops": epochs * int(plan.samples) * student.flops_per_sample,
        }


def _usual_loss(student: Student | AnyStudent, weights: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Return the largest loss that is to be expected of the first weights, or of predicting 0."""
    if isinstance(student.likelihood, Softmax):
        return max(1.0, math.log(student.likelihood.classes))
    untrained = student.network(weights, Scales())
    first_loss = np.mean((untrained.predict(X[:1000]) - y[:1000]) ** 2)
    least_loss = 1e-12 if student.likelihood == GAUSSIAN else 1
    return float(max(first_loss, np.mean(y**2), least_loss))
