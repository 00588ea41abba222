"""A problem from settings in which k and n may be ratios, as the papers give them."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from bayes_fl._checks import InputError, positive, real, whole
from bayes_fl.model._index_problem import AnyProblem, problem_from
from bayes_fl.model._links import get_link
from bayes_fl.model._problem import Problem

# The powers of d and k that each ratio is multiplied by.
_RATIOS = {"k": {"k_over_d": (1, 0)}, "n": {"n_over_d": (1, 0), "n_over_d2": (2, 0), "n_over_kd": (1, 1)}}
PROBLEM_KEYS = [
    *(field.name for field in fields(Problem) if field.name != "seed"),
    "link",
    *_RATIOS["k"],
    *_RATIOS["n"],
]


_NETWORK_ONLY = ("k_over_d", "activation", "readout", "remove_linear", "rows")


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The problem settings `base` with `changes`.

    A size replaces the same size under any of its names, and a link and a network replace each other.
    """
    sizes = [{size, *ratios} for size, ratios in _RATIOS.items()]
    replaced = {name for names in sizes if names & set(changes) for name in names}
    if "link" in changes:
        replaced |= {"k", *_NETWORK_ONLY}
    elif set(changes) & {"k", *_NETWORK_ONLY}:
        replaced.add("link")
    return {name: value for name, value in base.items() if name not in replaced} | dict(changes)


def make_problem(given: dict[str, Any]) -> AnyProblem:
    settings = {name: value for name, value in given.items() if value is not None}
    if "link" in settings:
        link = get_link(settings["link"])
        if misplaced := [name for name in _NETWORK_ONLY if name in settings]:
            raise InputError(
                f"A problem with a link takes no {misplaced[0]}. For a student's, use its method's settings."
            )
        if settings.setdefault("k", link.k) != link.k:
            raise InputError(f"The link {link.name!r} has k = {link.k}, not {settings['k']!r}.")
        settings.setdefault("noise_var", 0.0)
    for name in ("d", "noise_var"):
        if name not in settings:
            raise InputError(f"The problem needs {name}.")
    d, k = whole("d", settings["d"], 2, 10**9), 1
    for size, ratios in _RATIOS.items():
        named = [name for name in (size, *ratios) if name in settings]
        if len(named) != 1:
            has = f", but has {' and '.join(named)}" if named else ""
            raise InputError(f"The problem needs exactly one of {', '.join([size, *ratios])}{has}.")
        if named != [size]:
            d_power, k_power = ratios[named[0]]
            settings[size] = round(real(size, positive(named[0], settings.pop(named[0])) * d**d_power * k**k_power))
        k = whole("k", settings["k"], 1, 10**9)
    return problem_from(settings)
