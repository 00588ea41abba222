"""Widening, then pruning, then Gauss-Newton steps.

A wide network escapes the local minima that trap a narrow one, but its spare units fit noise, and
the decay that silences them shrinks the others too. So the spare units are removed, and the rest
are fitted again under a Gaussian prior, by Levenberg and Marquardt's method.
"""

import importlib.util
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from baselines.recipes._pruning import pruned
from baselines.recipes._restarts import SHARED_ARGS, Restarts
from bayes_fl.likelihood import CLASS_NOISE, Likelihood
from bayes_fl.model import AnyNetwork, Network, Weights, stacked
from bayes_fl.numerics import unit_rows
from bayes_fl.utils import InputError, positive, whole

# The readouts' prior, over their present size. A mode shrinks weak units less than a mean does.
_READOUT_SHARE = 0.3
_ROUNDS = 3  # of pruning and refining, since the steps can show that a further unit is spare
_NOISE_STEPS = 20  # of EM, for the scale of heavy-tailed noise
_LEAST_NOISE = 1e-10  # of the outputs' variance


@dataclass(repr=False, eq=False, kw_only=True)
class GaussNewton(Restarts):
    __doc__ = f"""Trains a wide network by Adam, prunes it, and refines it by Gauss-Newton steps.

    It needs the package Optimistix. Only a perceptron is pruned.

    Args:
        starts: The number of Adam's fits, of which the one with the least training loss is refined.
        threshold: A unit stays if it explains this many times the noise that its weights could fit.
        steps: The most Gauss-Newton steps after each of three rounds of pruning.
{SHARED_ARGS}

    Attributes:
        network_: The refined network, whose first rows at unit norm are `components_`.
    """

    threshold: float = 2.0
    steps: int = 20

    def check_settings(self) -> None:
        super().check_settings()
        positive("threshold", self.threshold, or_zero=True)
        whole("steps", self.steps)
        if not importlib.util.find_spec("optimistix"):
            raise InputError(
                "GaussNewton needs Optimistix. "
                "In the bayes-fl folder, run: pip install '.[gauss-newton]'"
            )

    def _fit(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        from baselines.recipes._least_squares import most_probable

        wide = self._fits(X, y, rng)[0].network_
        likelihood, _ = self._likelihood_and_outputs(y)
        architecture = wide.architecture
        weights = wide.weights
        outputs = wide.output(X)
        noise_var = _noise_var(likelihood, y, outputs)
        noise = likelihood.effective_noise(noise_var, outputs.var(axis=0).mean() + noise_var)
        for _ in range(_ROUNDS if self._is_perceptron else 1):
            if self._is_perceptron:
                weights = pruned(architecture, weights, X, self.threshold * noise / len(X))
            prior_sd = _own_sizes(weights) if self._is_perceptron else architecture.prior_sd
            weights = most_probable(
                architecture, likelihood, noise_var, weights, prior_sd, X, y, int(self.steps)
            )
        self.network_ = _with_weights(wide, weights, likelihood)
        self.components_ = unit_rows(self.network_.rows)
        self.diagnostics_["widths"] = [len(rows) for rows in getattr(weights, "layers", ())]


def _noise_var(likelihood: Likelihood, y: np.ndarray, outputs: np.ndarray) -> float:
    """Return the noise variance at which these outputs fit the labels best."""
    if likelihood.has_classes:
        return CLASS_NOISE
    least = _LEAST_NOISE * (outputs.var() or 1.0)
    noise_var = float(np.mean((y - outputs) ** 2)) + least
    for _ in range(_NOISE_STEPS if likelihood.has_outliers else 0):
        noise_var = float(np.mean(likelihood.misfit(y, outputs, noise_var).spread)) + least
    return noise_var


def _own_sizes(weights: Weights) -> Weights:
    """Return a prior that follows the present size of each array. The intercept is free."""
    sizes = jax.tree.map(lambda array: np.sqrt(np.mean(np.square(array))) or 1.0, weights)
    return sizes._replace(intercept=np.inf, readouts=_READOUT_SHARE * sizes.readouts)


def _with_weights(network: Any, weights: Any, likelihood: Likelihood) -> AnyNetwork:
    """Return a network of the same kind with these weights."""
    if not isinstance(weights, Weights):
        return replace(network, weights=weights)
    biases = weights.biases[-1] if weights.biases else None
    last = Network(
        weights.rows, weights.readouts, network.activation, None, weights.intercept, biases=biases
    )
    return stacked(weights, last, likelihood, CLASS_NOISE)
