"""How the likelihood enters the theory: as the noise that hides a feature, when the others leave the error e in f.

For Gaussian noise of variance D that is D + e. In general it is 1/chi(e), where chi is the Fisher information of a
label about the student's mean m, given f ~ N(m, e). The free entropy then has the integral of chi for log(1 + e/D).
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood, TwoClasses
from bayes_fl.model import Activation, KnownModel
from bayes_fl.theory._means import STRONGEST, law_of_means

_KNOTS_PER_NAT = 4
_FEWEST_KNOTS = 24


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
    """A table of chi(e) (D + e), over log(1 + e/D)."""

    def __init__(self, likelihood: Likelihood, noise_var: float, activation: Activation, readouts: np.ndarray) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__(noise_var)
        self._likelihood, self._activation, self._readouts = likelihood, activation, readouts
        self._most = np.log1p(activation.variance / noise_var)
        knots = np.linspace(0, self._most, max(_FEWEST_KNOTS, round(_KNOTS_PER_NAT * self._most)))
        errors = noise_var * np.expm1(knots)
        self._efficiency = CubicSpline(knots, [self._information(error) * (noise_var + error) for error in errors])
        self._integral = self._efficiency.antiderivative()

    def __call__(self, error: Any) -> Any:
        return (self.noise_var + error) / self._efficiency(np.minimum(super().entropy(error), self._most))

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

    def _information(self, error: float) -> float:
        means, weights = self._means(error) if self._likelihood.has_classes else (np.zeros(1), np.ones(1))
        return float(weights @ self._likelihood.information(means, error, self.noise_var))

    def _means(self, error: float) -> tuple[np.ndarray, np.ndarray]:
        return law_of_means(self._activation, self._readouts, error, np.sqrt(self.noise_var + error))


def noise_of(model: KnownModel) -> Noise:
    if model.likelihood == GAUSSIAN:
        return Noise(model.noise_var)
    return _tabulated(model.likelihood, model.noise_var, model.activation, tuple(model.readouts[:STRONGEST]))


@lru_cache(maxsize=32)
def _tabulated(likelihood: Likelihood, noise_var: float, activation: Activation, readouts: tuple[float, ...]) -> Noise:
    return OtherNoise(likelihood, noise_var, activation, np.array(readouts))
