"""One pass of SGD on the sphere, with a correlation loss and three rules (arXiv:2510.21020)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from baselines.base import Baseline, DivergenceError, Window, unit_scales
from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.model import Activation, ActivationLike, Network, get_activation
from bayes_fl.numerics import departure_from_normal, unit_rows
from bayes_fl.studies.learning_rate import RULES, update_size
from bayes_fl.utils import InputError, choice, flag, positive

_CHUNK = 512
_READOUT_SAMPLES = 256  # the fewest that the readout is fitted to, once there are as many


@partial(jax.jit, static_argnames=("rule", "activation"))
def _walk(
    rule: str,
    activation: Activation,
    row: Array,
    X: Array,
    y: Array,
    step: Array,
    trial_rate: Array,
) -> Array:
    """Return the row after each sample."""

    def one_sample(row: Array, sample: tuple[Array, Array]) -> tuple[Array, Array]:
        x, label = sample
        z = jnp.sum(row * x)
        across = x - z * row
        trial = trial_rate * jnp.sum(across**2) / row.size if rule == "reuse" else trial_rate
        row = row + step * update_size(rule, activation, label, z, trial) * across
        row /= jnp.linalg.norm(row)
        return row, row

    return jax.lax.scan(one_sample, row, (X, y))[1]


@dataclass(repr=False, eq=False)
class SphericalSGD(Baseline):
    """One unit w of unit norm, which sees each sample once, in order. `partial_fit` takes a stream.

    Its readout and intercept are fitted to the latest batch, or to the latest 256 samples.

    Args:
        rule: `online`; `alternating`, where the readout first takes a trial step of size
            `trial_rate`; or `reuse`, where w first takes one of size `trial_rate` / d on the same
            sample.
        learning_rate: By default 0.05 / (d E activation'^2), which suits an easy direction. For a
            hard one, take that of `bayes_fl.studies.predict_online`.
        init: The first direction; by default a random one.
        keep_path: Keep w after each sample of the latest batch, in `path_`.
        standardize: Scale X and y to unit size, as judged on the later half of the samples so far.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        random_state: Seeds all that is random in a fit.
    """

    rule: str = "online"
    _: KW_ONLY
    trial_rate: float = 0.0
    learning_rate: float | None = None
    activation: ActivationLike = "tanh2"
    init: ArrayLike | None = None
    keep_path: bool = False
    standardize: bool = False
    random_state: int | None = 0

    _window_ = Window()
    _latest_ = np.empty((0, 2))  # the unit's output and the label of each of the latest samples

    def check_settings(self) -> tuple[str, Activation]:
        positive("trial_rate", self.trial_rate, or_zero=True)
        if self.learning_rate is not None:
            positive("learning_rate", self.learning_rate)
        if self.init is not None and np.asarray(self.init).dtype.kind not in "iuf":
            raise InputError(f"init must be a direction, as numbers, not {self.init!r}.")
        flag("keep_path", self.keep_path)
        flag("standardize", self.standardize)
        return choice("rule", self.rule, RULES), get_activation(self.activation)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        start = rng.standard_normal(X.shape[1]) if self.init is None else self.init
        row = np.asarray(start, dtype=float)
        if row.shape != X.shape[1:] or not 0 < row @ row < np.inf:
            raise InputError(f"init must be {X.shape[1]} finite numbers, not all 0.")
        self.scales_ = unit_scales(X, y, self.standardize)
        self._window_ = Window.of_data(X, y)
        self._advance(X, y, unit_rows(row))

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Go on from the samples seen so far."""
        is_first = not hasattr(self, "components_")
        X, y = self._training_data(X, y, reset=is_first)
        X = np.asarray(X, dtype=float)
        if is_first:
            self.input_departure_ = departure_from_normal(X)
            self._fit(X, y, self._generator())
            return self
        if self.standardize:
            self._window_ = self._window_.extended(X, y)
            self.scales_ = self._window_.revised(self.scales_, GAUSSIAN, latest=len(y))
        self._advance(X, y, self.components_[0])
        return self

    def _advance(self, X: np.ndarray, y: np.ndarray, row: np.ndarray) -> None:
        """Take a step from this row for each sample, and fit the readout."""
        rule, activation = self.check_settings()
        step = float(self.learning_rate or 0.05 / (row.size * activation.mean_square_derivative))
        X, scaled_y = self.scales_.apply(X, y)
        path = []
        for first in range(0, len(y), _CHUNK):
            # Padding has the label 0, and so does not move w.
            count = min(_CHUNK, len(y) - first)
            inputs = np.zeros((_CHUNK, row.size))
            labels = np.zeros(_CHUNK)
            inputs[:count] = X[first : first + count]
            labels[:count] = scaled_y[first : first + count]
            with jax.enable_x64(True):  # steps of 1e-6 would drown in float32's rounding
                walked = _walk(rule, activation, row, inputs, labels, step, float(self.trial_rate))
            rows = np.asarray(walked)[:count]
            row = rows[-1]
            if self.keep_path:
                path.append(rows)
        if not abs(row @ row - 1) < 1e-6:
            raise DivergenceError(
                f"A step of SphericalSGD overflowed. Lower trial_rate from {self.trial_rate:g}, "
                "or scale y."
            )
        readout, intercept = self._fitted_readout(activation(X @ row), y)
        network = Network(row[None], [readout], activation, intercept=intercept)
        self.network_ = self.scales_.restore(network)
        self.path_ = np.vstack([np.empty((0, row.size)), *path])
        self.components_ = row[None].copy()

    def _fitted_readout(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the readout and intercept at unit size, from this batch and enough before it."""
        samples = np.vstack([self._latest_, np.column_stack([outputs, y])])
        self._latest_ = samples[-_READOUT_SAMPLES:].copy()
        outputs, y = samples[-max(len(y), _READOUT_SAMPLES) :].T
        labels = (y - self.scales_.centre) / self.scales_.labels
        return np.linalg.lstsq(np.column_stack([outputs, np.ones(len(y))]), labels)[0]
