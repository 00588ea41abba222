"""The student's model from a posterior's file, with the user's code as it is given again."""

from typing import Any

from bayes_fl.likelihood import Likelihood, get_likelihood, is_built_in_likelihood
from bayes_fl.model import (
    UNIT_SUMS,
    Activation,
    ActivationLike,
    Architecture,
    KnownModel,
    KnownPerceptron,
    Perceptron,
    PlainLayers,
    get_activation,
    get_architecture,
    is_built_in,
    layer_activations,
    needs_own_code,
    readout_values,
    unit_sum,
)
from bayes_fl.utils import InputError


class MissingCodeError(Exception):
    """A loaded posterior cannot predict, since it needs code of the user's."""

    def __init__(self, what: str, name: str) -> None:
        super().__init__(what, name)

    def __str__(self) -> str:
        what, name = self.args
        return f"To predict, give the {what} {name!r} again: Posterior.load(path, {what}=...)."


def stored_model(
    summary: dict[str, Any],
    header: dict[str, Any],
    groups: dict[str, Any],
    activation: ActivationLike | None,
    architecture: Architecture | None,
    likelihood: Likelihood | None,
) -> KnownModel:
    """Return the student of a stored run, with the user's code as it was given again."""
    problem = summary["settings"]["problem"]
    student = summary["settings"].get("student", {})
    law = _stored_likelihood(student if "likelihood" in student else problem, likelihood)
    if "layer_sizes" in header:
        layers = _stored_layers(problem, header, activation)
        return KnownModel(architecture=layers, likelihood=law, **header["student"])
    if "architecture" in problem:
        function = _stored_architecture(problem, architecture)
        return KnownModel(architecture=function, likelihood=law, **header["student"])
    assumed = student if "activation" in student else problem
    units = _stored_activation(assumed, problem["remove_linear"], header["values"], activation)
    return KnownPerceptron(
        architecture=Perceptron(units, linear_last=summary["collapsed_features"] > 0),
        d=problem["d"],
        inner=tuple(problem.get("inner", ())),
        bias_sd=problem.get("bias_sd", 0.0),
        readouts=groups["predictor"]["readout"].to_numpy(),
        likelihood=law,
        **header["student"],
    )


def _stored_likelihood(settings: dict[str, Any], given: Likelihood | None) -> Likelihood:
    name = settings.get("likelihood", "gaussian")
    if is_built_in_likelihood(name):
        return get_likelihood(name)
    if given is None:
        raise MissingCodeError("likelihood", name)
    likelihood = get_likelihood(given)
    if likelihood.fingerprint != settings["likelihood_fingerprint"]:
        raise _other_code("likelihood", name)
    return likelihood


def _stored_architecture(problem: dict[str, Any], given: Architecture | None) -> Architecture:
    if problem["architecture"] in UNIT_SUMS:
        readouts = readout_values(problem["readout"], problem["k"])
        sizes = problem["d"], problem["k"]
        return unit_sum(problem["architecture"], *sizes, readouts, problem.get("tokens", 0))
    if given is None:
        raise MissingCodeError("architecture", problem["architecture"])
    architecture = get_architecture(given)
    if architecture.fingerprint != problem["fingerprint"]:
        raise _other_code("architecture", problem["architecture"])
    return architecture


def _stored_layers(problem: dict[str, Any], header: dict[str, Any], given: Any) -> PlainLayers:
    sizes = header["layer_sizes"]
    names = header["layer_activations"]
    if given is None and needs_own_code(names):
        raise MissingCodeError("activation", names)
    activations = layer_activations(given if needs_own_code(names) else names, len(sizes) - 1)
    layers = PlainLayers(tuple(sizes), activations)
    if layers.fingerprint != problem.get("fingerprint", ""):
        raise _other_code("activation", names)
    return layers


def _stored_activation(
    settings: dict[str, Any], remove_linear: bool, values: str | None, given: ActivationLike | None
) -> Activation:
    name = settings["activation"]
    if given is None and not is_built_in(name):
        raise MissingCodeError("activation", name)
    activation = get_activation(name if given is None else given, remove_linear)
    is_same = (activation.fingerprint or activation.name) == settings.get("fingerprint", name)
    if not is_same or values not in (None, activation.values):
        raise _other_code("activation", name)
    return activation


def _other_code(what: str, name: str) -> InputError:
    return InputError(
        f"The posterior is of the {what} {name!r}, and the one given differs from it."
    )
