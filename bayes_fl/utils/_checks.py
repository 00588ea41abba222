"""Checks on what users pass in, and the one error that they raise."""

import difflib
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING
from typing import Any

import numpy as np


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause."""


def unknown(what: str, given: object, known: Iterable[str], otherwise: str = "") -> InputError:
    """The error for a name that is not among `known`, with the closest one suggested."""
    names = list(known)
    close = difflib.get_close_matches(str(given).lower(), names, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return InputError(
        f"Unknown {what} {given!r}. {hint}Choose from: {', '.join(names)}. {otherwise}".rstrip()
    )


def choice(what: str, given: object, known: Iterable[str], otherwise: str = "") -> str:
    """The member of `known` that `given` spells, in any letter case and with - or _."""
    names = {name.replace("_", "-"): name for name in known}
    spelled = str(given).strip().lower().replace("_", "-")
    if spelled not in names:
        raise unknown(what, given, names.values(), otherwise)
    return names[spelled]


def known_keys(what: str, given: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """`given` under the spellings in `known`."""
    settings: dict[str, Any] = {}
    for key, value in given.items():
        name = key if key in known else choice(what, key, known)
        if name in settings:
            raise InputError(f"The {what} {name!r} is given twice.")
        settings[name] = value
    return settings


def real(what: str, value: object) -> float:
    """`value` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{what} must be a number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:  # a whole number can be larger than any float
        number = math.inf
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    return number


def positive(what: str, value: object, *, or_zero: bool = False) -> float:
    number = real(what, value)
    if number < 0 or (number == 0 and not or_zero):
        raise InputError(f"{what} must be {'0 or more' if or_zero else 'above 0'}, not {value!r}.")
    return number


def whole(what: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int within the bounds; 2e4 counts as whole."""
    if not real(what, value).is_integer():
        raise InputError(f"{what} must be a whole number, not {value!r}.")
    if value < least:
        raise InputError(f"{what} must be at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{what} is limited to {int(most):,}, not {value!r}.")
    return int(value)


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{what} must be true or false, not {value!r}.")
    return bool(value)


def precision(what: str, value: object) -> str:
    return choice(what, getattr(value, "__name__", value), ("float32", "float64"))


class _Checked:
    def __init__(self, convert: Callable[[Any, str, Any], Any], default: Any) -> None:
        self._convert, self._default = convert, default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and self._default is MISSING:
            raise AttributeError(self._name)  # which tells `dataclass` that the field is required
        return self._default if instance is None else vars(instance)[self._name]

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self._name] = (
            None
            if value is None and self._default is None
            else self._convert(instance, self._name, value)
        )


def checked(
    check: Callable[..., Any],
    *arguments: Any,
    default: Any = MISSING,
    given: tuple[str, ...] = (),
    **keywords: Any,
) -> Any:
    """A dataclass field that holds `check(name, value, *arguments, **keywords)`. A default of None allows None.

    The earlier fields named in `given` are further keywords.
    """

    def convert(instance: object, name: str, value: Any) -> Any:
        return check(
            name,
            value,
            *arguments,
            **keywords,
            **{other: getattr(instance, other) for other in given},
        )

    return _Checked(convert, default)
