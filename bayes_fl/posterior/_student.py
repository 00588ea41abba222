"""A student whose assumptions may differ from the teacher's. Whatever it is not given is the teacher's."""

from typing import Any

import numpy as np

from bayes_fl.likelihood import get_likelihood
from bayes_fl.model import ActivationLike, KnownModel, centring, get_activation, readout_values
from bayes_fl.teacher import Problem
from bayes_fl.utils import InputError

STUDENT = (
    "width",
    "activation",
    "readouts",
    "noise_var",
    "likelihood",
)  # the options of `sample` that describe it


def student_model(
    problem: Problem,
    width: int | None,
    activation: ActivationLike | None,
    readouts: Any,
    noise_var: float | None,
    likelihood: str | None,
) -> KnownModel:
    """`readouts` is a canonical law or numbers."""
    true = problem.model
    assumed = get_likelihood(likelihood or problem.likelihood)
    if assumed.has_classes and not true.likelihood.has_classes:
        raise InputError(
            f"The likelihood {assumed.name!r} needs two classes, but the problem's is {problem.likelihood!r}."
        )
    function = get_activation(
        problem.activation if activation is None else activation, problem.remove_linear
    )
    values = _readouts(problem, width, readouts)
    return true._replace(
        activation=function,
        readouts=values,
        noise_var=noise_var or problem.noise_var,
        intercept=centring(function, values, true.likelihood),
        likelihood=assumed,
    )


def _readouts(problem: Problem, width: int | None, given: Any) -> np.ndarray:
    """By decreasing size, since a start pairs the units with the teacher's features in that order."""
    if isinstance(given, tuple):
        if width not in (None, len(given)):
            raise InputError(
                f"{len(given)} readouts were given, but the student's width is {width}."
            )
        if not any(given):
            raise InputError("At least one of the student's readouts must differ from 0.")
        return np.array(sorted(given, key=lambda value: -abs(value)))
    width, own = width or problem.k, problem.readouts
    if given is not None:
        return readout_values(given, width)
    if width <= problem.k:
        return own[:width]
    if not isinstance(problem.readout, str):
        raise InputError(
            "The teacher's readouts follow no law, so a wider student needs readouts of its own."
        )
    longer = readout_values(problem.readout, width)
    return longer * own[0] / longer[0]


def mismatch(problem: Problem, model: KnownModel) -> dict[str, Any]:
    """What the student has wrong, as JSON values. It is empty for the Bayes-optimal one."""
    right, found = problem.model, dict[str, Any]()
    shared = min(model.readouts.size, problem.k)
    if model.readouts.size != problem.k:
        found["width"] = model.readouts.size
    if model.activation != right.activation:
        own = {"fingerprint": model.activation.fingerprint} if model.activation.fingerprint else {}
        found |= {"activation": model.activation.name} | own
    if shared < model.readouts.size or not np.allclose(
        model.readouts, right.readouts[:shared], rtol=1e-12, atol=0
    ):
        found["readouts"] = model.readouts.tolist()
    if model.noise_var != right.noise_var:
        found["noise_var"] = model.noise_var
    if model.likelihood != right.likelihood:
        found["likelihood"] = model.likelihood.name
    return found


def mismatch_label(wrong: dict[str, Any]) -> str:
    parts = [
        "its own readouts" if name == "readouts" else f"{name} {wrong[name]}"
        for name in STUDENT
        if name in wrong
    ]
    return f"not Bayes-optimal: a mismatched student with {', '.join(parts)}"
