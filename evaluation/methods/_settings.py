"""A method's settings, from the user's spelling to the plain values that a cell's key hashes."""

import json
from collections.abc import Callable
from typing import Any

from bayes_fl.teacher import require_network
from bayes_fl.theory import solve_theory
from bayes_fl.utils import InputError, choice, known_keys
from evaluation.registry import Method, Settings


def spell_settings(method: Method, given: Settings) -> Settings:
    """The settings under the names that the method uses."""
    parameters = method.parameters()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return given
    return known_keys(f"{method.name} setting", given, list(parameters))


def canonical(given: Settings) -> Settings:
    """One spelling for each value, so that 2e3 and 2000 share a cell."""

    def spelled(value: Any) -> Any:
        if (
            isinstance(value, float) and value.is_integer() and value != 1
        ):  # batch_size tells 1.0 from 1
            return int(value)
        return value.strip().lower() if isinstance(value, str) and ":" not in value else value

    return {name: spelled(value) for name, value in given.items()}


def resolve_settings(
    name: str, given: Settings, problem: Any, check: Callable[[Settings, Any], None]
) -> Settings:
    """Turn a width given as `k` or `k_c` into a number, and `check` the result."""
    settings = dict(given)
    if isinstance(settings.get("width"), str):
        rule = choice("width", settings["width"], ("k_c", "k"))
        settings["width"] = (
            problem.k
            if rule == "k"
            else max(1, solve_theory(require_network("The width k_c", problem)).k_c)
        )
    try:
        json.dumps(settings, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(
            f"The settings of {name} must be finite numbers, text or lists: {given!r}."
        ) from None
    try:
        check(settings, problem)
    except (TypeError, ValueError) as error:
        raise InputError(f"Method {name}: {error}") from None
    return settings
