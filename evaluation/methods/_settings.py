"""A method's settings, from the user's spelling to the plain values that a cell's key hashes."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bayes_fl.mcmc import precision_for
from bayes_fl.model import KnownModel
from bayes_fl.teacher import Problem, require_network
from bayes_fl.theory import solve_theory
from bayes_fl.utils import InputError, choice, known_keys
from evaluation.registry import Method, Settings


def takes_any_setting(parameters: Mapping[str, inspect.Parameter]) -> bool:
    """Return whether a signature has `**settings`."""
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def spell_settings(method: Method, given: Settings) -> Settings:
    """Return the settings under the names that the method uses."""
    parameters = method.parameters()
    if takes_any_setting(parameters):
        return given
    return known_keys(f"{method.name} setting", given, list(parameters))


def canonical(given: Settings) -> Settings:
    """Return the settings with one spelling for each value, so that 2e3 and 2000 share a cell."""
    return {name: _canonical_value(value) for name, value in given.items()}


def _canonical_value(value: Any) -> Any:
    # A batch_size of 1.0 is all samples, and one of 1 is a single sample.
    if isinstance(value, float) and value.is_integer() and value != 1:
        return int(value)
    if isinstance(value, str) and ":" not in value:
        return value.strip().lower()
    return value


def plain_settings(method: str, given: Settings, problem: Any) -> Settings:
    """Return the settings with a width of `k` or `k_c` as a number. Refuse any but JSON values."""
    settings = dict(given)
    if isinstance(settings.get("width"), str):
        if choice("width", settings["width"], ("k_c", "k")) == "k":
            if not problem.k:
                raise InputError("The width k needs a teacher with a k, which yours lacks.")
            settings["width"] = problem.k
        else:
            if not isinstance(problem, Problem):
                require_network("The width k_c", problem)
            theory = solve_theory(problem)
            settings["width"] = max(1, theory.k_c)
    try:
        json.dumps(settings, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(
            f"The settings of {method} must be finite numbers, text or lists: {given!r}."
        ) from None
    return settings


def needed_precision(model: KnownModel) -> Settings:
    """Return the setting `dtype` if chains on this model need more than float32, and else nothing.

    A cell's key then holds the precision only where it is unusual.
    """
    dtype = precision_for(model.noise_var, model.power)
    return {} if dtype == "float32" else {"dtype": dtype}


@contextmanager
def refusals_of(method: str) -> Iterator[None]:
    """Turn the block's complaints about settings into an `InputError` that names the method."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(f"Method {method}: {error}") from None
