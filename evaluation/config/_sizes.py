"""A problem from settings in which k and n may be ratios, as the papers give them."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayes_fl.model import ARCHITECTURES, PERCEPTRON, canonical_architecture, get_architecture
from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError, positive, real, whole
from evaluation.registry import ProblemFamily, Settings, family_of, registry

# For each size, the ratios that can stand for it, with the powers of d and k that they divide by.
_RATIOS = {
    "k": {"k_over_d": (1, 0)},
    "n": {"n_over_d": (1, 0), "n_over_d2": (2, 0), "n_over_kd": (1, 1)},
}


def problem_keys() -> list[str]:
    """Return the keys that a problem of any family takes."""
    families = registry().families.values()
    return list(dict.fromkeys(key for family in families for key in _keys(family)))


def _keys(family: ProblemFamily) -> list[str]:
    keys = family.keys
    return keys + [ratio for size in _RATIOS if size in keys for ratio in _RATIOS[size]]


def overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    """Return the problem settings `base` with `changes`.

    A size replaces the same size under any of its names. Changes that belong to another family
    drop the keys which that family does not take.
    """
    dropped = set()
    for size, ratios in _RATIOS.items():
        if any(name in changes for name in (size, *ratios)):
            dropped |= {size, *ratios}
    family = family_of(changes)
    marks_a_family = family is not family_of(())
    suits_base = set(changes) <= set(_keys(family_of(base)))
    if marks_a_family or not suits_base:
        dropped |= set(base) - set(_keys(family))
    return {name: value for name, value in base.items() if name not in dropped} | dict(changes)


def make_problem(given: Settings) -> AnyProblem:
    """Return the problem that a user's settings describe. A value of None counts as absent."""
    settings = {name: value for name, value in given.items() if value is not None}
    family = family_of(settings)
    if "trained" in settings:
        settings.setdefault("noise_var", 0.0)
    _require_keys(family, settings)
    if "trained" in settings:
        if "k_over_d" in settings:
            raise InputError("A trained network has its own k, so it takes no k_over_d.")
        sizes = family.build(settings | {"n": 1})
        return replace(sizes, n=_size("n", settings, sizes.d, sizes.k))
    if has_own_architecture(settings):
        return _with_own_architecture(family, settings)
    if "k" not in family.keys:  # it follows from the other settings
        k = family.build(settings | {"n": 1}).k
        if settings.setdefault("k", k) != k:
            raise InputError(
                f"The {family.marker} {settings[family.marker]!r} has k = {k}, "
                f"not {settings['k']!r}."
            )
    if "d" not in settings:
        raise InputError("The problem needs d.")
    d = whole("d", settings["d"], 2, 10**9)
    settings["k"] = _size("k", settings, d)
    settings["n"] = _size("n", settings, d, k=whole("k", settings["k"], 1, 10**9))
    return family.build(settings)


def has_own_architecture(settings: Mapping[str, Any]) -> bool:
    """Return whether they name an architecture of the user's, which needs no d or k."""
    given = settings.get("architecture", PERCEPTRON)
    return canonical_architecture("architecture", given) not in ARCHITECTURES


def _with_own_architecture(family: ProblemFamily, settings: Settings) -> AnyProblem:
    for ratio in ("k_over_d", "n_over_kd"):
        if ratio in settings:
            raise InputError(f"An architecture of your own has no k, so it takes no {ratio}.")
    d = get_architecture(settings["architecture"]).input_shape[-1]
    return family.build(settings | {"n": _size("n", settings, d)})


def _require_keys(family: ProblemFamily, settings: Settings) -> None:
    allowed = (*_keys(family), "k", "seed")
    for name in settings:
        if name not in allowed:
            raise InputError(
                f"A problem with a {family.marker} takes no {name}. "
                "For a student's, use its method's settings."
            )
    for name, parameter in inspect.signature(family.problem).parameters.items():
        if parameter.default is parameter.empty and name not in (*settings, *_RATIOS):
            raise InputError(f"The problem needs {name}.")


def _size(size: str, settings: Settings, d: int, k: int = 1) -> Any:
    """Return the `size` k or n, which the settings give either itself or as one ratio."""
    names = [size, *_RATIOS[size]]
    given = [name for name in names if name in settings]
    if len(given) != 1:
        has = f", but has {' and '.join(given)}" if given else ""
        raise InputError(f"The problem needs exactly one of {', '.join(names)}{has}.")
    (name,) = given
    if name == size:
        return settings[size]
    d_power, k_power = _RATIOS[size][name]
    return round(real(size, positive(name, settings[name]) * d**d_power * k**k_power))


def problem_from(settings: Settings) -> AnyProblem:
    """Return the problem whose `settings()` these are. Refuse it if its code or data changed."""
    family = family_of(settings)
    problem = family.build(settings)

    def has_changed(name: str) -> bool:
        return name in settings and settings[name] != problem.settings().get(name)

    if has_changed("fingerprint"):
        names = ("activation", "trained", "architecture", family.marker)
        function = next(settings[name] for name in names if name in settings)
        raise InputError(f"{function!r} has changed since the run began.")
    if has_changed("likelihood_fingerprint"):
        raise InputError(f"{settings['likelihood']!r} has changed since the run began.")
    if has_changed("weights_fingerprint"):
        source = settings.get("trained") or settings["weights"]
        raise InputError(f"The weights of {source!r} have changed since the run began.")
    if has_changed("inputs_fingerprint"):
        raise InputError(f"The rows of {settings['inputs']!r} have changed since the run began.")
    return problem
