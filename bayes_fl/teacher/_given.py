"""A teacher that is given, and not drawn: the problem settings `trained` and `weights`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.likelihood import Likelihood
from bayes_fl.model import (
    AnyNetwork,
    Architecture,
    BoundArchitecture,
    GivenModel,
    PlainPerceptron,
    weight_names,
)
from bayes_fl.utils import InputError, file_setting, import_object, listed

TRAINED = "trained"  # the `architecture` of a problem that has the setting of this name
# The prior of an array of zeros, such as a missing bias, relative to the size of all weights.
_LEAST_PRIOR = 1e-6


@dataclass(frozen=True, eq=False)
class GivenTeacher:
    """A network with what a student is told of it.

    Attributes:
        prior_sds: The prior's standard deviations, for each of the network's arrays.
        variance, mean_square: Those of an output, on the problem's inputs.
        fingerprint: A hash of its weights.
    """

    network: AnyNetwork
    prior_sds: list[np.ndarray]
    variance: float
    mean_square: float
    fingerprint: str

    @staticmethod
    def measure(network: AnyNetwork, X: np.ndarray, fit_prior: bool) -> "GivenTeacher":
        """Return the teacher on inputs like X, with a fitted prior or with its architecture's."""
        with np.errstate(all="ignore"):
            outputs = network.output(X)
            mean_square = float(np.mean(outputs**2))
        if not np.isfinite(mean_square):
            raise InputError("The teacher's output is not finite on some of its inputs.")
        variance = float(outputs.var(axis=0).mean())
        if variance <= 1e-24 * mean_square:
            raise InputError("The teacher's output is the same on all inputs.")

        architecture = network.architecture
        arrays = architecture.as_arrays(network.weights)
        prior = _fitted_prior(network, X) if fit_prior else architecture.prior_sd
        content = hashlib.sha256()
        for array in arrays:
            content.update(repr(array.shape).encode() + array.tobytes())
        return GivenTeacher(
            network=network,
            prior_sds=architecture.as_arrays(prior),
            variance=variance,
            mean_square=mean_square,
            fingerprint=content.hexdigest()[:12],
        )

    def model(self, noise_var: float, likelihood: Likelihood) -> GivenModel:
        """Return what the Bayesian student assumes."""
        return GivenModel(
            architecture=self.network.architecture,
            noise_var=noise_var,
            likelihood=likelihood,
            sds=self.prior_sds,
            mean_square=self.mean_square,
        )

    def labelling(self, noise_var: float, likelihood: Likelihood) -> AnyNetwork:
        """Return the network whose `predict` is the mean label under this likelihood."""
        if isinstance(self.network, PlainPerceptron) and likelihood.mean_is_output:
            return self.network
        return BoundArchitecture(
            self.network.architecture, self.network.weights, likelihood, noise_var
        )


def _fitted_prior(network: AnyNetwork, X: np.ndarray) -> Any:
    """Return the tree in which each array's standard deviation is its root mean square."""
    architecture = network.architecture
    arrays = architecture.as_arrays(network.weights)
    least = _LEAST_PRIOR * max(map(_root_mean_square, arrays))
    sds = [np.full(array.shape, max(_root_mean_square(array), least)) for array in arrays]
    prior = architecture.as_tree(sds)
    if isinstance(network, PlainPerceptron) and network.matrices[0].any():
        prior["matrices"][0] = _first_layer_prior(network.matrices[0], X)
    return prior


def _first_layer_prior(matrix: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return one scale for all weights, in the inputs' own units or in those of their spreads.

    A network that was trained after a scaler has large weights on the inputs that vary little. The
    prior under which the weights are likelier is the one with the smaller product of scales.
    """
    spreads = X.std(axis=0, dtype=float)
    spreads[np.ptp(X, axis=0) == 0] = 1
    as_they_are = np.full(matrix.shape, _root_mean_square(matrix))
    standardised = np.full(matrix.shape, _root_mean_square(matrix * spreads)) / spreads
    return min(as_they_are, standardised, key=lambda sds: np.log(sds[0]).sum())


def _root_mean_square(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(array**2)))


def canonical_source(given: Any) -> Any:
    """Return one spelling for a file or a `module:object` path. An object stays as it is."""
    given = file_setting(given)
    if not isinstance(given, str):
        return given
    if given.startswith("file:") or ":" not in given:
        return f"file:{Path(given.removeprefix('file:')).expanduser().resolve()}"
    return given


def trained_network(source: Any, activation: Any, d: int | None) -> AnyNetwork:
    """Return the network of the setting `trained`. `d` is the number of its inputs, if known."""
    from bayes_fl.trained import load_perceptron

    if isinstance(source, str) and source.startswith("file:"):
        return load_perceptron(source.removeprefix("file:"), activation, d=d)
    model = import_object("trained network", source) if isinstance(source, str) else source
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[0], Architecture):
        model = bound_weights(*model)
    if isinstance(model, Architecture):
        raise InputError("An architecture needs its weights. Give `weights` too.")
    if not isinstance(model, BoundArchitecture):
        return load_perceptron(model, activation)
    if activation is not None:
        raise InputError("An architecture has its activation in its function, and takes no other.")
    return model


def bound_weights(architecture: Architecture, source: Any) -> BoundArchitecture:
    """Return the architecture with a copy of the weights that the setting `weights` stands for."""
    architecture.require_unchanged()
    weights = canonical_source(source)
    if isinstance(weights, str) and weights.startswith("file:"):
        weights = _read_weights(architecture, weights.removeprefix("file:"))
    elif isinstance(weights, str):
        weights = import_object("weights", weights)
    if isinstance(weights, AnyNetwork):
        weights = weights.weights
    return BoundArchitecture(architecture, architecture.as_tree(architecture.as_arrays(weights)))


def _read_weights(architecture: Architecture, path: str) -> Any:
    """Return the tree of a file's arrays. Each has the name of its path, as `export` writes it."""
    from bayes_fl.trained import read_tensors

    arrays = read_tensors("weights", path).arrays
    arrays = {name.removeprefix("weights."): array for name, array in arrays.items()}
    names = [name.removeprefix("weights.") for name in weight_names(architecture.prior_sd)]
    if missing := [name for name in names if name not in arrays]:
        raise InputError(
            f"The weights {path!r} lack {listed(missing)}. The file has {listed(list(arrays))}."
        )
    return architecture.as_tree([arrays[name] for name in names])
