"""The registry of methods, and building one from its name and settings."""

import inspect
import json
from dataclasses import asdict, fields
from functools import cache
from typing import Any

from bayes_fl._checks import InputError, choice, import_object, known_keys
from bayes_fl.model._index_problem import AnyProblem, IndexProblem, as_network, require_network
from bayes_fl.model._problem import Problem, stream
from bayes_fl.posterior._options import SAMPLERS, Options, resolve_options
from bayes_fl.theory._solution import solve_theory
from evaluation._analyses import ANALYSES

ESTIMATORS = {
    "ridge": "baselines:Ridge",
    "random-features": "baselines:RandomFeatures",
    "kernel-ridge": "baselines:KernelRidge",
    "sgd": "baselines:SGD",
    "adam": "baselines:Adam",
    "spectral": "baselines:Spectral",
    "tensor": "baselines:Tensor",
    "bayesian-student": "baselines:BayesianStudent",
    "bayesian-student-blind": "baselines:BayesianStudent",
    "gamp": "baselines:GAMP",
    "gradient-descent": "baselines:GradientDescent",
    "spherical-sgd": "baselines:SphericalSGD",
    "giant-step": "baselines:GiantStep",
    "mean-field": "baselines:MeanField",
    "harmonic-ridge": "baselines:HarmonicRidge",
}
METHODS = (*SAMPLERS, *ESTIMATORS, *ANALYSES)
NOTES = {
    "bayesian-student": "told the activation, the readouts and the noise variance",
    "bayesian-student-blind": "told only the activation",
}
_MISMATCHED = ("gradient-descent", "giant-step")  # their studies give them another activation than the link
_NEED_A_LINK = ("gamp", "harmonic-ridge")


def method_name(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f'Each method needs one name, as in name = "adam", not {given!r}.')
    return given.strip() if ":" in given else choice("method", given, METHODS)


def spell_settings(method: str, given: dict[str, Any]) -> dict[str, Any]:
    """The settings under the names that the method uses."""
    if method in SAMPLERS:
        return known_keys(f"{method} setting", given, [f.name for f in fields(Options) if f.name != "sampler"])
    parameters = _parameters(method)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return given
    return known_keys(f"{method} setting", given, list(parameters))


def resolve_settings(method: str, given: dict[str, Any], problem: AnyProblem) -> dict[str, Any]:
    """Check the settings, and turn those that depend on the problem into plain values."""
    if method in SAMPLERS:
        resolved = asdict(resolve_options(as_network(problem), given | {"sampler": method}))
        return {name: resolved[name] for name in ("start", *given)}
    settings = dict(given) if ":" in method else {name: _canonical(value) for name, value in given.items()}
    if isinstance(settings.get("width"), str):
        rule = choice("width", settings["width"], ("k_c", "k"))
        settings["width"] = (
            problem.k if rule == "k" else max(1, solve_theory(require_network("The width k_c", problem)).k_c)
        )
    if method in _NEED_A_LINK and not isinstance(problem, IndexProblem) and "link" not in settings:
        raise InputError(f"Method {method} needs a problem with a link, or a link among its settings.")
    try:
        text = json.dumps(settings, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(f"The settings of {method} must be finite numbers, text or lists: {given!r}.") from None
    if method in ANALYSES:
        try:
            build_analysis(method, settings).check(problem)
        except (TypeError, ValueError) as error:
            raise InputError(f"Method {method}: {error}") from None
    else:
        # The readouts that the harness supplies are sound, so any stand in for them here.
        told = (("readouts", (1.0,)), ("noise_var", 1.0)) if method == "bayesian-student" else ()
        _check_estimator(method, text, _told_of_link(method, problem) + told)
    return settings


def _canonical(value: Any) -> Any:
    """One spelling for a setting of our own estimators, so that 2e3 and 2000 share a cell."""
    if isinstance(value, float) and value.is_integer() and value != 1:  # batch_size tells 1.0 from 1
        return int(value)
    return value.strip().lower() if isinstance(value, str) and ":" not in value else value


def build_analysis(method: str, settings: dict[str, Any]) -> Any:
    return _class(method)(**settings)


def build_estimator(method: str, settings: dict[str, Any], problem: AnyProblem) -> Any:
    """Unless the settings say otherwise it is seeded by the problem, and ours are told the form of the teacher."""
    supplied: dict[str, Any] = {"random_state": int(stream(problem.seed, "method").integers(2**31))}
    supplied |= dict(_told_of_link(method, problem))
    if isinstance(problem, Problem) and _is_ours(method):
        supplied["activation"] = problem._activation
        if method == "bayesian-student":
            supplied |= {"readouts": problem.readouts, "noise_var": problem.noise_var}
    supplied = {name: value for name, value in supplied.items() if name in _parameters(method)}
    return _class(method)(**supplied | settings)


def _told_of_link(method: str, problem: AnyProblem) -> tuple[tuple[str, Any], ...]:
    if not (isinstance(problem, IndexProblem) and _is_ours(method)):
        return ()
    if method == "bayesian-student":
        raise InputError("A link has no readouts to tell the student. Use bayesian-student-blind.")
    told: dict[str, Any] = (
        {"link": problem.link, "noise_var": problem.noise_var} if "link" in _parameters(method) else {}
    )
    if "activation" in _parameters(method) and method not in _MISMATCHED:
        told["activation"] = problem._link.activation or "square"
    return tuple(told.items())


def _is_ours(method: str) -> bool:
    return any(base.__module__.startswith("baselines.") for base in getattr(_class(method), "__mro__", ()))


@cache
def _class(method: str) -> Any:
    return import_object("method", (ESTIMATORS | ANALYSES).get(method, method))


@cache
def _parameters(method: str) -> dict[str, inspect.Parameter]:
    factory = _class(method)
    try:
        return dict(inspect.signature(factory).parameters)
    except (TypeError, ValueError):
        raise InputError(f"The method {method!r} must be a class with fit and predict.") from None


@cache
def _check_estimator(method: str, settings: str, told: tuple[tuple[str, Any], ...]) -> None:
    try:
        estimator = _class(method)(**dict(told) | json.loads(settings))
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError("it needs the methods fit and predict.")
        if hasattr(estimator, "_check_settings"):
            estimator._check_settings()
    except (TypeError, ValueError) as error:
        raise InputError(f"Method {method}: {error}") from None
