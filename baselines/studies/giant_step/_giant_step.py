"""One large step on the first layer, then ridge regression on fresh samples (arXiv:2310.07891)."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.linalg import eigvalsh

from baselines.base import Baseline, unit_scales
from baselines.gradient import descend
from bayes_fl.model import ActivationLike, Network, get_activation
from bayes_fl.numerics import unit_rows
from bayes_fl.studies.giant_step import GiantStepSettings
from bayes_fl.utils import InputError, flag, positive, whole

_OUTLYING = 1.1  # times the largest singular value before the step
_DEGREES = 3
_NO_STEP = (None, "none")


@dataclass(repr=False, eq=False)
class GiantStep(Baseline):
    """The first half of the samples, n of them, gives a step of size n^exponent.

    The second half fits the readouts. The activation is centred, and there is no intercept.

    Args:
        width: The number of hidden units.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        random_state: Seeds all that is random in a fit.
        exponent: None, or in a config "none", takes no step, which leaves random features.
        ridge: The penalty on the squared readouts, added to the mean squared error.
        standardize: Train on X and y scaled to unit size.

    Attributes:
        diagnostics_: `singular_values` of the second half's features, over sqrt(n); `bulk_edge`,
            the largest before the step; `spikes`, how many exceed 1.1 times that; `alignments`,
            for l = 1, 2, 3, the share of u^l that lies in the top l left singular vectors, where
            u = X b for the first half's b = mean(y x) and lower powers are projected out; and
            `train_loss`, with the penalty.
    """

    width: int = GiantStepSettings.width
    _: KW_ONLY
    exponent: float | str | None = 0.3
    ridge: float = GiantStepSettings.ridge
    activation: ActivationLike = GiantStepSettings.activation
    standardize: bool = False
    random_state: int | None = 0

    def check_settings(self) -> None:
        whole("width", self.width)
        if self.exponent not in _NO_STEP and positive("exponent", self.exponent, or_zero=True) > 2:
            raise InputError(f"exponent is limited to 2, not {self.exponent!r}.")
        positive("ridge", self.ridge)
        get_activation(self.activation)
        flag("standardize", self.standardize)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        activation = get_activation(self.activation)
        mean = activation.hermite[0]
        width = int(self.width)
        scales = unit_scales(X, y, self.standardize)
        X, y = scales.apply(X, y)
        n = len(y) // 2
        X, fresh_X = np.split(X, [n])
        y, fresh_y = np.split(y, [n])

        def network(rows: np.ndarray, readouts: np.ndarray) -> Network:
            return Network(rows, readouts, activation, intercept=-mean * readouts.sum())

        def features(rows: np.ndarray) -> np.ndarray:
            return (activation(fresh_X @ rows.T) - mean) / np.sqrt(len(fresh_y))

        # Readouts a ~ N(0, 1 / width) enter the output as a / sqrt(width), and the gradient as a.
        first_rows = unit_rows(rng.standard_normal((width, X.shape[1])))
        start = network(first_rows, rng.standard_normal(width) / width)
        rate = 0 if self.exponent in _NO_STEP else n ** float(self.exponent or 0) * np.sqrt(width)
        rows = descend(X, y, start, rate, [1])[0][0]

        after = features(rows)
        target = fresh_y / np.sqrt(len(fresh_y))
        left, values, right = np.linalg.svd(after, full_matrices=False)
        readouts = (target @ left * values / (values**2 + self.ridge)) @ right
        loss = np.sum((target - after @ readouts) ** 2) + self.ridge * readouts @ readouts

        before = features(first_rows)
        edge = np.sqrt(eigvalsh(before.T @ before, subset_by_index=(width - 1, width - 1))[0])
        u = fresh_X @ unit_rows(y @ X)
        powers = np.linalg.qr(u[:, None] ** np.arange(1, _DEGREES + 1)).Q
        self.diagnostics_ = {
            "singular_values": values,
            "bulk_edge": edge,
            "spikes": np.sum(values > _OUTLYING * edge),
            "alignments": [
                np.sum((power @ left[:, :degree]) ** 2) for degree, power in enumerate(powers.T, 1)
            ],
            "train_loss": loss * scales.labels**2,
        }
        self.network_ = scales.restore(network(rows, readouts))
        self.components_ = unit_rows(rows)
