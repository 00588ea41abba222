"""What every baseline shares: input checks, seeding and prediction."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_fl.model import AnyNetwork
from bayes_fl.numerics import departure_from_normal

MIN_SAMPLES = 5
FLOATS = [np.float64, np.float32]


class DivergenceError(ArithmeticError):
    """Training blew up, so there is no fitted model."""


class Baseline(RegressorMixin, BaseEstimator):
    """The base of all estimators. A subclass is a dataclass of its settings.

    Its `_fit` sets `components_` and, for a network, `network_`.
    """

    network_: AnyNetwork
    components_: np.ndarray
    # The settings that the harness takes from the problem, if it has them.
    told_settings: tuple[str, ...] = ("activation", "link")

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to the inputs X and their labels y, and return the estimator."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # a fit that fails must not leave the previous one to predict
        self.check_settings()
        X, y = self._training_data(X, y, ensure_min_samples=MIN_SAMPLES)
        self.input_departure_ = departure_from_normal(X)
        self._fit(X, y, self._generator())
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted label of each row of X."""
        return self._predict(self._test_inputs(X))

    def check_settings(self) -> Any:
        """Raise an `InputError` for a setting that cannot work. Needs no data."""

    def _generator(self) -> np.random.Generator:
        """Return the random numbers of a fit, which `random_state` determines."""
        seed = check_random_state(getattr(self, "random_state", 0)).randint(2**31)
        return np.random.default_rng(seed)

    def _training_data(
        self, X: ArrayLike, y: ArrayLike, **checks: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return X and y as arrays of floats. The `checks` go to `validate_data`."""
        tags = get_tags(self)
        checks |= {
            "allow_nd": tags.input_tags.three_d_array,
            "multi_output": tags.target_tags.multi_output,
        }
        X, y = validate_data(self, X, y, dtype=FLOATS, y_numeric=True, **checks)
        labels = check_array(y, dtype=float, ensure_2d=False, input_name="y")
        return np.asarray(X), labels.ravel() if labels.size == len(labels) else labels

    def _test_inputs(self, X: ArrayLike) -> np.ndarray:
        """Return X as an array, if the estimator is fitted and X has the columns of that fit."""
        check_is_fitted(self, "components_")
        takes_sequences = get_tags(self).input_tags.three_d_array
        return validate_data(self, X, dtype=FLOATS, reset=False, allow_nd=takes_sequences)

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.network_.predict(X)
