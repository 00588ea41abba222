"""Refusing a problem that a method does not cover, with the setting that is to blame."""

from typing import Any

from bayes_fl.likelihood import GAUSSIAN, get_likelihood
from bayes_fl.teacher._instances import AnyProblem
from bayes_fl.teacher._problem import Problem, has_white_inputs
from bayes_fl.utils import InputError

_ADVICE = "Sampling still works."
_PLAIN = "one hidden layer and Gaussian noise"


def require_drawn(what: str, problem: object, error: type[InputError] = InputError) -> None:
    """Refuse a teacher that is given. `what` names whatever needs a draw from the prior."""
    if isinstance(problem, Problem) and problem.is_given:
        raise error(
            f"{what} needs a teacher that is drawn from its prior, not one that is trained or has "
            f"given weights. {_ADVICE}"
        )


def require_network(what: str, problem: object, error: type[InputError] = InputError) -> Problem:
    """Return the problem, if its teacher is the perceptron. `what` names whatever needs that."""
    require_drawn(what, problem, error)
    if isinstance(problem, Problem) and problem.is_perceptron:
        return problem
    if isinstance(problem, Problem):
        name = problem.settings()["architecture"]
        raise error(f"{what} needs the perceptron, not the architecture {name!r}. {_ADVICE}")
    if isinstance(problem, AnyProblem):
        raise InputError(
            f"{what} needs a network teacher, a `Problem`. For a link, see `bayes_fl.studies`."
        )
    raise InputError(f"{what} takes a Problem, not {type(problem).__name__}.")


def is_plain(problem: object) -> bool:
    """Return whether it has one hidden layer with no biases, one output and Gaussian noise."""
    return not isinstance(problem, Problem) or not _unmet_need(problem)


def _unmet_need(problem: Problem) -> str:
    """Return what a plain problem has and this one has instead, or an empty string."""
    if not problem.is_perceptron:
        return f"{_PLAIN}, not the architecture {problem.settings()['architecture']!r}"
    if problem.inner:
        return f"{_PLAIN}, not the inner layers {list(problem.inner)}"
    if problem.likelihood != GAUSSIAN.name:
        return f"{_PLAIN}, not the likelihood {get_likelihood(problem.likelihood).name!r}"
    if problem.outputs > 1:
        return f"one output, not {problem.outputs} outputs"
    if problem.bias_sd:
        return f"units without biases, not a bias_sd of {problem.bias_sd:g}"
    return ""


def require_plain(
    what: str, problem: Any, error: type[InputError] = InputError, advice: str = _ADVICE
) -> None:
    """Refuse a problem that is not plain. `what` names whatever needs one."""
    if not is_plain(problem):
        raise error(f"{what} needs {_unmet_need(problem)}. {advice}".rstrip())


def require_white_inputs(
    what: str, problem: Any, error: type[InputError] = InputError, advice: str = _ADVICE
) -> None:
    """Refuse a problem whose inputs are not white. `what` names whatever needs them."""
    if not has_white_inputs(problem):
        name = repr(problem.inputs) if isinstance(problem.inputs, str) else "of a given spectrum"
        raise error(f"{what} needs inputs from N(0, I), not the inputs {name}. {advice}".rstrip())
