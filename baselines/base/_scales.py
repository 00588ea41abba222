"""Taking data to unit size, and a fitted network back."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood
from bayes_fl.model import Ensemble, Network, Stack


@dataclass(frozen=True)
class Scales:
    """Takes data to the unit size that the defaults assume, and a fitted network back."""

    inputs: float = 1.0
    labels: Any = 1.0  # one for all outputs, or an array with one for each
    centre: float | tuple[float, ...] = 0.0  # of the labels, or of each of several outputs

    def apply(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return X and y at unit size."""
        return X if self.inputs == 1 else X / self.inputs, (
            y - np.asarray(self.centre)
        ) / self.labels

    def restore(self, network: Any) -> Any:
        """Return the network in the units of the original data. Only a perceptron is scaled."""
        if isinstance(network, Ensemble):
            return Ensemble([self.restore(member) for member in network.members])
        if isinstance(network, Stack) and network.inner:
            first, *later = network.inner
            last = replace(self, inputs=1.0).restore(network.last)
            return replace(network, inner=(first / self.inputs, *later), last=last)
        if isinstance(network, Stack):
            return replace(network, last=self.restore(network.last))
        if not isinstance(network, Network):
            return network
        return Network(
            network.rows / self.inputs,
            network.readouts * self.labels,
            network.activation,
            network.linear * self.labels / self.inputs,
            network.intercept * self.labels + np.asarray(self.centre),
            biases=network.biases,
        )


def unit_scales(
    X: np.ndarray, y: np.ndarray, standardize: bool = True, likelihood: Likelihood = GAUSSIAN
) -> Scales:
    """Return the scales of these data, or ones that change nothing if not `standardize`."""
    if not standardize:
        return Scales()
    centre, scale = label_scales(y, likelihood)
    is_constant = not np.ptp(y, axis=0).any()  # any spread is then rounding
    return Scales(inputs=input_scale(X), labels=1.0 if is_constant else scale, centre=centre)


def label_scales(y: np.ndarray, likelihood: Likelihood) -> tuple[float | tuple[float, ...], float]:
    """Return the centre and the scale. Outputs share a scale, so the loss weighs them alike."""
    if y.ndim == 1:
        return likelihood.label_scale(y)
    centres = tuple(likelihood.label_scale(column)[0] for column in y.T)
    return centres, likelihood.label_scale((y - centres).ravel())[1]


def input_scale(X: np.ndarray) -> float:
    """Return the root mean square of the inputs. Warns if one scale cannot standardise them."""
    squares = np.einsum("nd,nd->d", X, X, dtype=float) / len(X)
    scale = float(np.sqrt(squares.mean())) or 1.0
    slack = 8 / np.sqrt(len(X))
    off_centre = np.abs(X.mean(axis=0, dtype=float)).max() > (0.25 + slack) * scale
    if off_centre or np.abs(squares / scale**2 - 1).max() > 0.75 + 2 * slack:
        warnings.warn(
            "The columns of X are not centred or differ in scale. These networks expect "
            "isotropic inputs: put StandardScaler or PCA(whiten=True) before "
            "them in a pipeline.",
            stacklevel=4,
        )
    return scale
