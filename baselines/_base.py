"""What every baseline shares: input checks, scaling and prediction."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_fl.model._network import Network

_MIN_SAMPLES = 5
_FLOATS = [np.float64, np.float32]


class DivergenceError(ArithmeticError):
    """Training blew up, so there is no fitted model."""


class Baseline(RegressorMixin, BaseEstimator):
    """Subclasses implement `_fit`, and set `components_` and, if they are a network, `network_`."""

    network_: Network
    components_: np.ndarray

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # a fit that fails must not leave the previous one to predict
        self._check_settings()
        X, y = validate_data(self, X, y, dtype=_FLOATS, y_numeric=True, ensure_min_samples=_MIN_SAMPLES)
        seed = check_random_state(getattr(self, "random_state", 0)).randint(2**31)
        self._fit(np.asarray(X), np.asarray(y, dtype=float), np.random.default_rng(seed))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "components_")
        return self._predict(validate_data(self, X, dtype=_FLOATS, reset=False))

    def _check_settings(self) -> Any:
        """Raise an `InputError` for a setting that cannot work. Needs no data."""

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.network_.predict(X)


@dataclasses.dataclass(frozen=True)
class Scales:
    """Takes data to the unit size that the defaults assume, and a fitted network back."""

    inputs: float = 1.0
    labels: float = 1.0
    centre: float = 0.0

    def apply(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return X if self.inputs == 1 else X / self.inputs, (y - self.centre) / self.labels

    def restore(self, network: Network) -> Network:
        return Network(
            network.rows / self.inputs,
            network.readouts * self.labels,
            network.activation,
            network.linear * self.labels / self.inputs,
            network.intercept * self.labels + self.centre,
        )


def unit_scales(X: np.ndarray, y: np.ndarray, standardize: bool = True) -> Scales:
    return Scales(input_scale(X), float(y.std()) or 1.0, float(y.mean())) if standardize else Scales()


def input_scale(X: np.ndarray) -> float:
    """The root mean square of the inputs. Warns if they are far from standardised, as one scale assumes."""
    squares = np.einsum("nd,nd->d", X, X, dtype=float) / len(X)
    scale = float(np.sqrt(squares.mean())) or 1.0
    slack = 8 / np.sqrt(len(X))
    off_centre = np.abs(X.mean(axis=0, dtype=float)).max() > (0.25 + slack) * scale
    if off_centre or np.abs(squares / scale**2 - 1).max() > 0.75 + 2 * slack:
        warnings.warn(
            "The columns of X are not centred or differ in scale. These networks have no hidden biases and "
            "expect isotropic inputs: put StandardScaler or PCA(whiten=True) before them in a pipeline.",
            stacklevel=4,
        )
    return scale
