"""How the likelihood enters the theory: as the noise that hides a feature, when the others leave the error e in f.

For Gaussian noise of variance D that is D + e. In general it is 1/chi(e), where chi is the Fisher information of a
label about the student's mean m, given f ~ N(m, e). The free entropy then has the integral of chi for log(1 + e/D).

Fisher information is convex in the law of the label, so the true chi never rises with e, and every solver here relies
on that. Our law of m can break this for two classes, since it takes a strong feature's error for Gaussian. There chi
is held at the least value that it has had.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood, TwoClasses
from bayes_fl.model import Activation, KnownModel
from bayes_fl.theory._channel import NoTheoryError
from bayes_fl.theory._means import STRONGEST, law_of_means

_KNOTS_PER_NAT = 4
_FEWEST_KNOTS = 24
_STEPS_PER_KNOT = 100
_LARGEST_RISE = 3.0  # of chi with e, beyond which our law of m is too far off to use


@dataclass(frozen=True, eq=False)
class Noise:
    """Gaussian noise. Its methods take any array of errors."""

    noise_var: float

    def __call__(self, error: Any) -> Any:
        return self.noise_var + error

    def entropy(self, error: Any) -> Any:
        """Twice what the error adds to a label's entropy."""
        return np.log1p(error / self.noise_var)

    def label_error(self, error: float) -> float:
        """The error in E[y | x]."""
        return error

    def class_scores(self, error: float) -> dict[str, float]:
        return {}


class OtherNoise(Noise):
    """A table of 1/chi(e), over the level log(1 + e/D)."""

    def __init__(
        self, likelihood: Likelihood, noise_var: float, activation: Activation, readouts: np.ndarray
    ) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__(noise_var)
        self._likelihood, self._activation, self._readouts = likelihood, activation, readouts
        highest = np.log1p(activation.variance / noise_var)
        knots = np.linspace(0, highest, max(_FEWEST_KNOTS, round(_KNOTS_PER_NAT * highest)))
        errors = noise_var * np.expm1(knots)
        informations = np.array([self._information(error) for error in errors])
        self._require_slight_rise(errors, informations)

        self._levels = np.linspace(0, highest, _STEPS_PER_KNOT * knots.size)
        log_noises = CubicSpline(knots, -np.log(informations))(self._levels)
        self._log_noises = np.maximum.accumulate(log_noises)
        efficiencies = noise_var * np.exp(self._levels - self._log_noises)  # chi(e) (D + e)
        self._integral = CubicSpline(self._levels, efficiencies).antiderivative()

    def __call__(self, error: Any) -> Any:
        return np.exp(np.interp(super().entropy(error), self._levels, self._log_noises))

    def entropy(self, error: Any) -> Any:
        return self._integral(super().entropy(error))

    def label_error(self, error: float) -> float:
        if not self._likelihood.has_classes or error <= 0:
            return error
        means, weights = self._means(error)
        return float(weights @ self._likelihood.label_error(means, error, self.noise_var))

    def class_scores(self, error: float) -> dict[str, float]:
        from scipy.special import entr

        if not isinstance(self._likelihood, TwoClasses):
            return {}
        means, weights = self._means(error)
        rarer = self._likelihood.smoothed(-np.abs(means), error, self.noise_var)[0]
        return {
            "misclassification": float(weights @ rarer),
            "log_loss": float(weights @ (entr(rarer) + entr(1 - rarer))),
        }

    def _require_slight_rise(self, errors: np.ndarray, informations: np.ndarray) -> None:
        """Raises `NoTheoryError` if chi vanishes, or rises far at errors that the features can leave."""
        most = self._activation.variance - self._activation.hermite[1] ** 2
        rises_far = informations > _LARGEST_RISE * np.minimum.accumulate(informations)
        if informations.min() <= 0 or rises_far[errors <= most].any():
            raise NoTheoryError(
                f"No theory for the likelihood {self._likelihood.name!r} with this teacher: its strongest "
                "features keep its output away from the boundary of the classes. Sampling still works."
            )

    def _information(self, error: float) -> float:
        means, weights = (
            self._means(error) if self._likelihood.has_classes else (np.zeros(1), np.ones(1))
        )
        return float(weights @ self._likelihood.information(means, error, self.noise_var))

    def _means(self, error: float) -> tuple[np.ndarray, np.ndarray]:
        return law_of_means(
            self._activation, self._readouts, error, np.sqrt(self.noise_var + error)
        )


def noise_of(model: KnownModel) -> Noise:
    if model.likelihood == GAUSSIAN:
        return Noise(model.noise_var)
    return _tabulated(
        model.likelihood, model.noise_var, model.activation, tuple(model.readouts[:STRONGEST])
    )


@lru_cache(maxsize=32)
def _tabulated(
    likelihood: Likelihood, noise_var: float, activation: Activation, readouts: tuple[float, ...]
) -> Noise:
    return OtherNoise(likelihood, noise_var, activation, np.array(readouts))
