"""A problem from settings in which k and n may be ratios, as the papers give them."""

from dataclasses import fields
from typing import Any

from bayes_fl._checks import InputError, positive, real, whole
from bayes_fl.model._problem import Problem

# The powers of d and k that each ratio is multiplied by.
_RATIOS = {"k": {"k_over_d": (1, 0)}, "n": {"n_over_d": (1, 0), "n_over_d2": (2, 0), "n_over_kd": (1, 1)}}
PROBLEM_KEYS = [
    *(field.name for field in fields(Problem) if field.name != "seed"),
    *_RATIOS["k"],
    *_RATIOS["n"],
]


def make_problem(given: dict[str, Any]) -> Problem:
    settings = {name: value for name, value in given.items() if value is not None}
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
    return Problem(**settings)
