"""A problem from settings in which k and n may be ratios, as the papers give them."""

import inspect
from collections.abc import Mapping
from typing import Any

from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, positive, real, whole
from evaluation.registry import ProblemFamily, family_of, registry

# The powers of d and k that each ratio is multiplied by.
_RATIOS = {
    "k": {"k_over_d": (1, 0)},
    "n": {"n_over_d": (1, 0), "n_over_d2": (2, 0), "n_over_kd": (1, 1)},
}


def problem_keys() -> list[str]:
    """Those of every family."""
    return list(
        dict.fromkeys(key for family in registry().families.values() for key in _keys(family))
    )


def _keys(family: ProblemFamily) -> list[str]:
    return [
        *family.keys,
        *(name for size, ratios in _RATIOS.items() if size in family.keys for name in ratios),
    ]


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The problem settings `base` with `changes`.

    A size replaces the same size under any of its names, and the keys of another family replace this one's.
    """
    sizes = [{size, *ratios} for size, ratios in _RATIOS.items()]
    replaced = {name for names in sizes if names & set(changes) for name in names}
    if (family := family_of(changes)) is not family_of(()) or not set(changes) <= set(
        _keys(family_of(base))
    ):
        replaced |= set(base) - set(_keys(family))
    return {name: value for name, value in base.items() if name not in replaced} | dict(changes)


def make_problem(given: dict[str, Any]) -> AnyProblem:
    settings = {name: value for name, value in given.items() if value is not None}
    family = family_of(settings)
    if misplaced := [name for name in settings if name not in (*_keys(family), "k", "seed")]:
        raise InputError(
            f"A problem with a {family.marker} takes no {misplaced[0]}. For a student's, use its method's settings."
        )
    for name, parameter in inspect.signature(family.problem).parameters.items():
        if parameter.default is parameter.empty and name not in (*settings, *_RATIOS):
            raise InputError(f"The problem needs {name}.")
    if "k" not in family.keys:  # it follows from the other settings
        k = problem_from(settings | {"n": 1}).k
        if settings.setdefault("k", k) != k:
            raise InputError(
                f"The {family.marker} {settings[family.marker]!r} has k = {k}, not {settings['k']!r}."
            )
    d, k = whole("d", settings["d"], 2, 10**9), 1
    for size, ratios in _RATIOS.items():
        named = [name for name in (size, *ratios) if name in settings]
        if len(named) != 1:
            has = f", but has {' and '.join(named)}" if named else ""
            raise InputError(f"The problem needs exactly one of {', '.join([size, *ratios])}{has}.")
        if named != [size]:
            d_power, k_power = ratios[named[0]]
            settings[size] = round(
                real(size, positive(named[0], settings.pop(named[0])) * d**d_power * k**k_power)
            )
        k = whole("k", settings["k"], 1, 10**9)
    return problem_from(settings)


def problem_from(settings: dict[str, Any]) -> AnyProblem:
    """The inverse of a problem's `settings()`."""
    family = family_of(settings)
    problem = family.problem(
        **{name: settings[name] for name in (*family.keys, "seed") if name in settings}
    )
    if "fingerprint" in settings and settings["fingerprint"] != problem.settings().get(
        "fingerprint"
    ):
        raise InputError(
            f"{settings.get('activation') or settings[family.marker]!r} has changed since the run began."
        )
    if (
        "inputs_fingerprint" in settings
        and settings["inputs_fingerprint"] != problem.settings()["inputs_fingerprint"]
    ):
        raise InputError(f"The rows of {settings['inputs']!r} have changed since the run began.")
    return problem
