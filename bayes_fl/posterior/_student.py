"""The model that is sampled. Whatever the options leave open is as the teacher has it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_fl.likelihood import (
    LikelihoodLike,
    Softmax,
    canonical_likelihood,
    get_likelihood,
    is_built_in_likelihood,
)
from bayes_fl.model import (
    ActivationLike,
    KnownModel,
    KnownPerceptron,
    Perceptron,
    canonical_activation,
    centring,
    get_activation,
    over_outputs,
    readout_values,
)
from bayes_fl.teacher import Problem
from bayes_fl.theory import Theory
from bayes_fl.utils import InputError, checked, flag, positive, whole

# The options of `sample` that describe the student.
STUDENT = ("width", "activation", "readouts", "noise_var", "likelihood")


@dataclass(frozen=True, kw_only=True)
class StudentOptions:
    """`sample` documents each field."""

    width: int | None = checked(whole, 1, 10**6, default=None)
    activation: ActivationLike | None = checked(canonical_activation, default=None)
    readouts: Any = None
    noise_var: float | None = checked(positive, default=None)
    likelihood: LikelihoodLike | None = checked(canonical_likelihood, default=None)
    collapse_tail: bool = checked(flag, default=False)


def student_model(problem: Problem, options: StudentOptions) -> KnownModel:
    """Return what the student assumes."""
    true = problem.model
    likelihood = get_likelihood(options.likelihood or problem.likelihood)
    if likelihood.has_classes and not true.likelihood.has_classes:
        classes = "classes" if isinstance(likelihood, Softmax) else "two classes"
        raise InputError(
            f"The likelihood {likelihood.name!r} needs {classes}, "
            f"but the problem's is {true.likelihood.name!r}."
        )
    if isinstance(true.likelihood, Softmax) and not isinstance(likelihood, Softmax):
        raise InputError(f"The classes of 'softmax' are no labels for {likelihood.name!r}.")
    model = replace(true, noise_var=options.noise_var or true.noise_var, likelihood=likelihood)
    if not isinstance(model, KnownPerceptron):
        for name in ("width", "activation", "readouts"):
            if getattr(options, name) is not None:
                raise InputError(f"The option {name} needs the perceptron, not an architecture.")
        return model

    named = problem.activation if options.activation is None else options.activation
    activation = get_activation(named, problem.remove_linear)
    readouts = over_outputs(_readouts(problem, options.width, options.readouts), problem.outputs)
    return replace(
        model,
        architecture=Perceptron(activation),
        readouts=readouts,
        intercept=centring(activation, readouts, true.likelihood, problem.bias_sd),
    )


def _readouts(problem: Problem, width: int | None, given: Any) -> np.ndarray:
    """Return them by decreasing size, since a start pairs units with features in that order."""
    if isinstance(given, tuple):
        if width not in (None, len(given)):
            raise InputError(
                f"{len(given)} readouts were given, but the student's width is {width}."
            )
        if not any(given):
            raise InputError("At least one of the student's readouts must differ from 0.")
        return np.array(sorted(given, key=lambda value: -abs(value)))
    width = width or problem.k
    if given is not None:
        return readout_values(given, width)
    true = readout_values(problem.readout, problem.k)
    if width <= problem.k:
        return true[:width]
    if not isinstance(problem.readout, str):
        raise InputError(
            "The teacher's readouts follow no law, so a wider student needs readouts of its own."
        )
    longer = readout_values(problem.readout, width)
    return longer * true[0] / longer[0]


def mismatch(problem: Problem, model: KnownModel) -> dict[str, Any]:
    """Return what the student has wrong, as JSON values. For the optimal one it is empty."""
    right = problem.model
    wrong: dict[str, Any] = {}
    if isinstance(model, KnownPerceptron):
        wrong |= _other_perceptron(problem.perceptron, model)
    # Labels without noise need an assumed one, and no choice of it is the right one.
    if problem.noise_var and model.noise_var != right.noise_var:
        wrong["noise_var"] = model.noise_var
    if model.likelihood != right.likelihood:
        wrong["likelihood"] = model.likelihood.name
        if not is_built_in_likelihood(model.likelihood.name):
            wrong["likelihood_fingerprint"] = model.likelihood.fingerprint
    return wrong


def _other_perceptron(right: KnownPerceptron, model: KnownPerceptron) -> dict[str, Any]:
    wrong: dict[str, Any] = {}
    width = len(model.readouts)
    if width != right.features:
        wrong["width"] = width
    if model.activation != right.activation:
        wrong["activation"] = model.activation.name
        if model.activation.fingerprint:
            wrong["fingerprint"] = model.activation.fingerprint
    is_wider = width > right.features
    if is_wider or not np.allclose(model.readouts, right.readouts[:width], rtol=1e-12, atol=0):
        wrong["readouts"] = model.readouts.tolist()
    return wrong


def mismatch_label(wrong: dict[str, Any]) -> str:
    """Return what a result's label says of a student that has these things `wrong`."""
    parts = {name: f"{name} {wrong[name]}" for name in STUDENT if name in wrong}
    if "readouts" in parts:
        parts["readouts"] = "its own readouts"
    return f"This mismatched student is not Bayes-optimal, as it has {', '.join(parts.values())}."


def caveats(problem: Problem, model: KnownModel) -> list[str]:
    """Return why even a student without a `mismatch` is not Bayes-optimal, as sentences."""
    found = []
    if problem.is_given:
        prior = "the architecture's prior"
        if problem.trained is not None:
            prior = "a prior fitted to the teacher's layers"
        found.append(f"The Bayesian student with {prior} is a reference that bounds nothing.")
    if not problem.noise_var:
        noise_var = model.noise_var - model.dropped_power
        found.append(f"For labels without noise, it assumes a noise variance of {noise_var:g}.")
    return found


def sampled_model(problem: Problem, options: StudentOptions, theory: Theory | None) -> KnownModel:
    """Return the student's model, or the approximation to it that the options ask for."""
    model = student_model(problem, options)
    if options.collapse_tail and theory and isinstance(model, KnownPerceptron):
        return _without_tail(model, theory)
    return model


def _without_tail(model: KnownPerceptron, theory: Theory) -> KnownPerceptron:
    """Return the model with noise, a constant and one linear unit for its weakest features."""
    assert theory.spinodal is not None  # the options allow this only for c_2 = 0
    near_threshold = max(theory.k_spinodal, int(np.sum(theory.snr > theory.spinodal / 2)), 1)
    kept = -(-near_threshold // 8) * 8  # few distinct shapes in a sweep, so few compilations
    if kept >= model.features:
        return model
    c = model.activation.hermite
    head, tail = np.split(model.readouts, [kept])
    dropped = float(np.sum(c[3:] ** 2) * np.sum(tail**2))
    return replace(
        model,
        architecture=Perceptron(model.activation, linear_last=True),
        # Under the prior, sum_tail v_i c_1 w_i is c_1 |v_tail| times a single row.
        readouts=np.append(head, c[1] * np.linalg.norm(tail)),
        noise_var=model.noise_var + dropped,
        intercept=float(c[0] * tail.sum()),
        dropped_power=dropped,
    )
