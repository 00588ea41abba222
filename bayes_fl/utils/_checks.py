"""Checks on what users pass in, and the one error that they raise.

A check takes `what`, the name of the setting for its message, and returns the value to keep.
"""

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
    """Return the error for a name that is not among `known`. It suggests the closest one."""
    names = list(known)
    close = difflib.get_close_matches(str(given).lower(), names, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    message = f"Unknown {what} {given!r}. {hint}Choose from: {', '.join(names)}. {otherwise}"
    return InputError(message.rstrip())


def listed(names: list[str], most: int = 8) -> str:
    """Return the first few names for a message, and the number of the others."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def choice(what: str, given: object, known: Iterable[str], otherwise: str = "") -> str:
    """Return the member of `known` that `given` spells, in any letter case and with - or _."""
    names = {name.replace("_", "-"): name for name in known}
    spelled = str(given).strip().lower().replace("_", "-")
    if spelled not in names:
        raise unknown(what, given, names.values(), otherwise)
    return names[spelled]


def known_keys(what: str, given: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """Return the given settings under the spellings in `known`."""
    settings: dict[str, Any] = {}
    for key, value in given.items():
        name = key if key in known else choice(what, key, known)
        if name in settings:
            raise InputError(f"The {what} {name!r} is given twice.")
        settings[name] = value
    return settings


def real(what: str, value: object) -> float:
    """Return the value as a finite float."""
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
    """Return the value as a finite float above 0, or also as 0 if `or_zero`."""
    number = real(what, value)
    if number < 0 or (number == 0 and not or_zero):
        raise InputError(f"{what} must be {'0 or more' if or_zero else 'above 0'}, not {value!r}.")
    return number


def whole(what: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return the value as an int within the bounds. 2e4 counts as whole."""
    if not real(what, value).is_integer():
        raise InputError(f"{what} must be a whole number, not {value!r}.")
    if value < least:
        raise InputError(f"{what} must be at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{what} is limited to {int(most):,}, not {value!r}.")
    return int(value)


def flag(what: str, value: object) -> bool:
    """Return the value as a bool. A number or a word is refused."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{what} must be true or false, not {value!r}.")
    return bool(value)


def precision(what: str, value: object) -> str:
    """Return `float32` or `float64`, for that name or for a type of that name."""
    return choice(what, getattr(value, "__name__", value), ("float32", "float64"))


def checked(
    check: Callable[..., Any],
    *arguments: Any,
    default: Any = MISSING,
    given: tuple[str, ...] = (),
    **keywords: Any,
) -> Any:
    """Return a dataclass field that holds `check(name, value, *arguments, **keywords)`.

    A default of None allows None. The earlier fields named in `given` are further keywords.
    """

    def convert(instance: object, name: str, value: Any) -> Any:
        if value is None and default is None:
            return None
        earlier = {other: getattr(instance, other) for other in given}
        return check(name, value, *arguments, **keywords, **earlier)

    return _CheckedField(convert, default)


class _CheckedField:
    """A descriptor that converts each value as it is set."""

    def __init__(self, convert: Callable[[Any, str, Any], Any], default: Any) -> None:
        self._convert = convert
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is not None:
            return vars(instance)[self._name]
        if self._default is MISSING:
            raise AttributeError(self._name)  # which tells `dataclass` that the field is required
        return self._default

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self._name] = self._convert(instance, self._name, value)
