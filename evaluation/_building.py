"""Checking a method's settings, and building it from them."""

import inspect
import json
from dataclasses import asdict
from functools import cache
from typing import Any

from bayes_fl._checks import InputError, choice, known_keys
from bayes_fl._own_code import import_object, source_hash
from bayes_fl.model._index_problem import AnyProblem, IndexProblem, as_network, require_network
from bayes_fl.model._problem import stream
from bayes_fl.posterior._options import Options, resolve_options
from bayes_fl.theory._solution import solve_theory
from evaluation._methods import lookup


def spell_settings(method: str, given: dict[str, Any]) -> dict[str, Any]:
    """The settings under the names that the method uses."""
    parameters = _parameters(method)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return given
    return known_keys(f"{method} setting", given, list(parameters))


def with_defaults(method: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in _parameters(method).items()} | settings


def resolve_settings(method: str, given: dict[str, Any], problem: AnyProblem) -> dict[str, Any]:
    """Check the settings, and turn those that depend on the problem into plain values."""
    if lookup(method).kind == "sampler":
        resolved = asdict(resolve_options(as_network(problem), given | {"sampler": method}))
        return {name: resolved[name] for name in ("start", *given)}
    settings = dict(given) if ":" in method else {name: _canonical(value) for name, value in given.items()}
    if isinstance(settings.get("width"), str):
        rule = choice("width", settings["width"], ("k_c", "k"))
        settings["width"] = (
            problem.k if rule == "k" else max(1, solve_theory(require_network("The width k_c", problem)).k_c)
        )
    try:
        json.dumps(settings, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(f"The settings of {method} must be finite numbers, text or lists: {given!r}.") from None
    try:
        _check(method, settings, problem)
    except (TypeError, ValueError) as error:
        raise InputError(f"Method {method}: {error}") from None
    return settings


def _canonical(value: Any) -> Any:
    """One spelling for a setting of our own estimators, so that 2e3 and 2000 share a cell."""
    if isinstance(value, float) and value.is_integer() and value != 1:  # batch_size tells 1.0 from 1
        return int(value)
    return value.strip().lower() if isinstance(value, str) and ":" not in value else value


def _check(method: str, settings: dict[str, Any], problem: AnyProblem) -> None:
    if lookup(method).kind == "analysis":
        return build_analysis(method, settings).check(problem)
    if lookup(method).needs_link and not isinstance(problem, IndexProblem) and "link" not in settings:
        raise InputError("it needs a problem with a link, or a link among its settings.")
    estimator = build_estimator(method, settings, problem)
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError("it needs the methods fit and predict.")
    if _is_ours(method):
        estimator._check_settings()


def build_analysis(method: str, settings: dict[str, Any]) -> Any:
    return _class(method)(**settings)


def build_estimator(method: str, settings: dict[str, Any], problem: AnyProblem) -> Any:
    """Unless the settings say otherwise it is seeded by the problem, and ours are told the form of the teacher."""
    supplied: dict[str, Any] = {"random_state": int(stream(problem.seed, "method").integers(2**31))}
    if _is_ours(method):
        supplied |= _told(method, problem)
    supplied = {name: value for name, value in supplied.items() if name in _parameters(method)}
    return _class(method)(**supplied | settings)


def _told(method: str, problem: AnyProblem) -> dict[str, Any]:
    entry = lookup(method)
    if not isinstance(problem, IndexProblem):
        known = {"readouts": problem.readouts, "noise_var": problem.noise_var} if entry.told_readouts else {}
        return known | {"activation": problem._activation}
    if entry.told_readouts:
        raise InputError("a link has no readouts to tell the student. Use bayesian-student-blind.")
    known = {"link": problem.link, "noise_var": problem.noise_var} if "link" in _parameters(method) else {}
    return known | ({} if entry.own_activation else {"activation": problem._link.activation or "square"})


def code_of(method: str) -> str:
    """For a user's estimator, a hash of its file, so that editing it makes new cells."""
    is_own = ":" in method and not getattr(_class(method), "__module__", "").startswith("baselines._")
    return source_hash(_class(method)) if is_own else ""


def _is_ours(method: str) -> bool:
    return any(base.__module__.startswith("baselines._") for base in getattr(_class(method), "__mro__", ()))


@cache
def _class(method: str) -> Any:
    return import_object("method", lookup(method).path)


@cache
def _parameters(method: str) -> dict[str, inspect.Parameter]:
    if lookup(method).kind == "sampler":
        return {name: value for name, value in inspect.signature(Options).parameters.items() if name != "sampler"}
    factory = _class(method)
    try:
        return dict(inspect.signature(factory).parameters)
    except (TypeError, ValueError):
        raise InputError(f"The method {method!r} must be a class with fit and predict.") from None
