"""How the likelihood enters the theory: as the noise that hides a feature.

Let the other features leave the error e in the output f. For Gaussian noise of variance D, the
noise is D + e. In general it is 1/chi(e), where chi is the Fisher information of a label about the
student's mean m, given f ~ N(m, e). The free entropy then has the integral of chi in place of
log(1 + e/D).

For two classes, chi depends on how many inputs have m near the boundary. The law of m is Gaussian
if many features have similar readouts, but a few strong ones give it their own shape. Our
approximation is that e lies in the weakest features' nonlinear parts, and that the features are
independent. The law is then a convolution, and depends on e alone.

Fisher information is convex in the law of the label, so the true chi never rises with e, and every
solver here relies on that. Our law of m can break this, since it takes a strong feature's error for
Gaussian. There chi is held at the least value that it has had.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, AddedNoise, TwoClasses
from bayes_fl.model import Activation, KnownPerceptron
from bayes_fl.numerics import quadrature
from bayes_fl.theory._channel import NoTheoryError

_KNOTS_PER_NAT = 4
_FEWEST_KNOTS = 24
_STEPS_PER_KNOT = 100
_LARGEST_RISE = 3.0  # of chi with e, beyond which our law of m is too far off to use

_STRONGEST = 12  # features that keep their own law in m; the others together are Gaussian
_BINS = 1024  # of the convolution
_REACH = 10.0  # the half-width of those bins together, in standard deviations of m
_NODE_STEP = 0.03  # relative to a node's distance from 0


@dataclass(frozen=True, eq=False)
class Noise:
    """Gaussian noise. Calling it returns D + e, for any array of errors e."""

    noise_var: float

    def __call__(self, error: Any) -> Any:
        return self.noise_var + error

    def entropy(self, error: Any) -> Any:
        """Return twice what the error adds to a label's entropy."""
        return np.log1p(error / self.noise_var)


class OtherNoise(Noise):
    """The noise of any likelihood, as a table of 1/chi(e) over the level log(1 + e/D)."""

    def __init__(
        self, likelihood: AddedNoise, noise_var: float, activation: Activation, readouts: np.ndarray
    ) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__(noise_var)
        self._likelihood = likelihood
        self._activation = activation
        self._readouts = readouts  # the largest few, of a set of unit norm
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
        """Return the error in E[y | x] for classes, given that in f."""
        if error <= 0:
            return error
        means, weights = self._law_of_means(error)
        return float(weights @ self._likelihood.label_error(means, error, self.noise_var))

    def class_scores(self, error: float) -> dict[str, Any]:
        """Return the misclassification and the log loss, if there are two classes."""
        from scipy.special import entr

        if not isinstance(self._likelihood, TwoClasses):
            return {}
        means, weights = self._law_of_means(error)
        rarer = self._likelihood.smoothed(-np.abs(means), error, self.noise_var)[0]
        return {
            "misclassification": float(weights @ rarer),
            "log_loss": float(weights @ (entr(rarer) + entr(1 - rarer))),
        }

    def _require_slight_rise(self, errors: np.ndarray, informations: np.ndarray) -> None:
        """Raise `NoTheoryError` if chi vanishes, or rises far at errors that features can leave."""
        nonlinear_power = self._activation.variance - self._activation.hermite[1] ** 2
        rises_far = informations > _LARGEST_RISE * np.minimum.accumulate(informations)
        if informations.min() <= 0 or rises_far[errors <= nonlinear_power].any():
            raise NoTheoryError(
                f"No theory for the likelihood {self._likelihood.name!r} with this teacher: its "
                "strongest features keep its output away from the boundary of the classes. "
                "Sampling still works."
            )

    def _information(self, error: float) -> float:
        """Return chi(e)."""
        means, weights = self._law_of_means(error)
        return float(weights @ self._likelihood.information(means, error, self.noise_var))

    def _law_of_means(self, error: float) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes and weights for the centred m, which are finest near the boundary at 0."""
        if not self._likelihood.has_classes:  # then nothing depends on m
            return np.zeros(1), np.ones(1)
        variance = self._activation.variance
        deviation = np.sqrt(max(variance - error, 1e-12 * variance))
        grid = (np.arange(_BINS) - _BINS // 2) * 2 * _REACH / _BINS
        masses = _standard_masses(self._activation, self._readouts, error, deviation)

        boundary_width = min(np.sqrt(self.noise_var + error) / deviation, 1)
        half = np.ceil(np.arcsinh(_REACH / boundary_width) / _NODE_STEP)
        places = (np.arange(-half, half) + 0.5) * _NODE_STEP
        nodes = boundary_width * np.sinh(places)
        weights = np.cosh(places) * np.interp(nodes, grid, masses, left=0, right=0)
        return deviation * nodes, weights / weights.sum()


def noise_of(model: KnownPerceptron) -> Noise:
    if model.likelihood == GAUSSIAN:
        return Noise(model.noise_var)
    if not isinstance(model.likelihood, AddedNoise):
        raise NoTheoryError(
            f"The theory does not cover the likelihood {model.likelihood.name!r}. "
            "Sampling still works."
        )
    strongest = tuple(model.readouts[:_STRONGEST])
    return _tabulated(model.likelihood, model.noise_var, model.activation, strongest)


@lru_cache(maxsize=32)
def _tabulated(
    likelihood: AddedNoise, noise_var: float, activation: Activation, readouts: tuple[float, ...]
) -> Noise:
    return OtherNoise(likelihood, noise_var, activation, np.array(readouts))


def _standard_masses(
    activation: Activation, readouts: np.ndarray, error: float, deviation: float
) -> np.ndarray:
    """Return the probability of m / deviation in each bin."""
    z, weights = quadrature(0.002, 6)
    mean, slope = activation.hermite[:2]
    nonlinear = activation(z) - mean - slope * z
    learned_power = 1 - error / (activation.variance - slope**2)  # in units of squared readouts
    stronger = np.cumsum(readouts**2) - readouts**2
    learned = np.clip((learned_power - stronger) / np.maximum(readouts**2, 1e-300), 0, 1)

    transform = np.ones(_BINS // 2 + 1, complex)
    gaussian_variance = 1.0
    for readout, share in zip(readouts[learned > 0], learned[learned > 0], strict=True):
        values = readout * (slope * z + np.sqrt(share) * nonlinear) / deviation
        transform *= np.fft.rfft(_binned(values, weights))
        gaussian_variance -= weights @ values**2
    frequencies = np.pi / _REACH * np.arange(transform.size)
    transform *= np.exp(-max(gaussian_variance, 0) * frequencies**2 / 2)
    return np.maximum(np.fft.fftshift(np.fft.irfft(transform)), 0)


def _binned(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a histogram whose first bin is at 0. The two nearest bins share each weight."""
    positions = np.clip(values, 1 - _REACH, _REACH - 1) * _BINS / (2 * _REACH)
    lower, share = np.divmod(positions, 1)
    bins = np.concatenate([lower, lower + 1]).astype(int) % _BINS
    return np.bincount(bins, np.concatenate([weights * (1 - share), weights * share]), _BINS)
