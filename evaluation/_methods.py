"""The registry of methods, and building one from its name and settings."""

import inspect
import json
from dataclasses import asdict, fields
from functools import cache
from typing import Any

from bayes_fl._checks import InputError, choice, import_object, known_keys
from bayes_fl.model._problem import Problem, stream
from bayes_fl.posterior._options import SAMPLERS, Options, resolve_options
from bayes_fl.theory._solution import solve_theory

ESTIMATORS = {
    "ridge": "baselines:Ridge",
    "random-features": "baselines:RandomFeatures",
    "kernel-ridge": "baselines:KernelRidge",
    "sgd": "baselines:SGD",
    "adam": "baselines:Adam",
    "spectral": "baselines:Spectral",
    "tensor": "baselines:Tensor",
}
METHODS = (*SAMPLERS, *ESTIMATORS)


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


def resolve_settings(method: str, given: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """Check the settings, and turn those that depend on the problem into plain values."""
    if method in SAMPLERS:
        resolved = asdict(resolve_options(problem, given | {"sampler": method}))
        return {name: resolved[name] for name in ("start", *given)}
    settings = {name: _canonical(value) for name, value in given.items()} if method in ESTIMATORS else dict(given)
    if isinstance(settings.get("width"), str):
        rule = choice("width", settings["width"], ("k_c", "k"))
        settings["width"] = problem.k if rule == "k" else max(1, solve_theory(problem).k_c)
    try:
        text = json.dumps(settings, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(f"The settings of {method} must be finite numbers, text or lists: {given!r}.") from None
    _check_estimator(method, text)
    return settings


def _canonical(value: Any) -> Any:
    """One spelling for a setting of our own estimators, so that 2e3 and 2000 share a cell."""
    if isinstance(value, float) and value.is_integer() and value != 1:  # batch_size tells 1.0 from 1
        return int(value)
    return value.strip().lower() if isinstance(value, str) and ":" not in value else value


def build_estimator(method: str, settings: dict[str, Any], problem: Problem) -> Any:
    """Unless the settings say otherwise it is seeded by the problem, and ours get the teacher's activation."""
    supplied: dict[str, Any] = {"random_state": int(stream(problem.seed, "method").integers(2**31))}
    if any(base.__module__.startswith("baselines.") for base in getattr(_class(method), "__mro__", ())):
        supplied["activation"] = problem._activation
    supplied = {name: value for name, value in supplied.items() if name in _parameters(method)}
    return _class(method)(**supplied | settings)


@cache
def _class(method: str) -> Any:
    return import_object("method", ESTIMATORS.get(method, method))


@cache
def _parameters(method: str) -> dict[str, inspect.Parameter]:
    factory = _class(method)
    try:
        return dict(inspect.signature(factory).parameters)
    except (TypeError, ValueError):
        raise InputError(f"The method {method!r} must be a class with fit and predict.") from None


@cache
def _check_estimator(method: str, settings: str) -> None:
    try:
        estimator = _class(method)(**json.loads(settings))
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError("it needs the methods fit and predict.")
        if hasattr(estimator, "_check_settings"):
            estimator._check_settings()
    except (TypeError, ValueError) as error:
        raise InputError(f"Method {method}: {error}") from None
