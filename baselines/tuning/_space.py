"""A search space: for each setting, the values to try."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from bayes_fl.utils import InputError

Space = dict[str, list[Any]]

FEWEST_SAMPLES = 10  # that a search needs
SEARCH_FITS = 5  # the most that the search of a space costs, in whole fits
EXTENSION_FITS = 6  # what its extension usually adds
_MAX_CANDIDATES = 1000
_EXAMPLE = "{alpha = [0.1, 1, 10]}"


def split_extend(given: Any) -> tuple[Any, bool | None]:
    """Return a config's `tune` without its key `extend`, and that key's value.

    A list under that key is a setting of the estimator, and stays.
    """
    if not isinstance(given, Mapping) or not isinstance(given.get("extend"), bool):
        return given, None
    space = dict(given)
    extend = space.pop("extend")
    return space or True, extend


def own_space(estimator: Any) -> Space:
    """Return the estimator's `search_space`, which is a table or a method that returns one."""
    offered = getattr(estimator, "search_space", None)
    if offered is None:
        raise InputError(
            f"{type(estimator).__name__} has no search space of its own. "
            f"Give one, as in tune = {_EXAMPLE}."
        )
    table = offered() if callable(offered) else offered
    space = checked_space(table) if table else {}
    if all(len(values) == 1 for values in space.values()):
        raise InputError(
            "Every setting of its own search space was given, so nothing is left to tune."
        )
    return space


def checked_space(given: Any) -> Space:
    """Return a user's table as a `Space`, or raise `InputError`."""
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"tune must be true, false or a table such as {_EXAMPLE}, not {given!r}.")
    space = {}
    for name, values in given.items():
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"To tune {name}, give a list of values, not {values!r}.")
        space[name] = list(values)
    count = math.prod(map(len, space.values()))
    if count > _MAX_CANDIDATES:
        raise InputError(
            f"The search space has {count:,} combinations, and is limited to {_MAX_CANDIDATES:,}."
        )
    return space


def is_extensible(estimator: Any) -> bool:
    """Return whether its own space is extended by default, which `lengthened` agrees to."""
    return hasattr(estimator, "lengthened")


def edges(space: Space, chosen: Mapping[str, Any]) -> dict[str, str]:
    """Return `largest` or `smallest` for each setting whose chosen number is that of those tried.

    A smallest value of 0 is a bound, and no edge.
    """
    sides = {}
    for name, values in space.items():
        value = chosen[name]
        tried = set(filter(_is_number, values))
        if not _is_number(value) or len(tried) < 2:
            continue
        if value == max(tried):
            sides[name] = "largest"
        elif value == min(tried) and value != 0:
            sides[name] = "smallest"
    return sides


def beyond(values: list[Any], edge: float) -> float | None:
    """Return the next value past this edge, by the ratio to its neighbour, or None.

    Whole numbers stay whole.
    """
    tried = list(filter(_is_number, values))
    neighbour = min((one for one in tried if one != edge), key=lambda one: abs(one - edge))
    if not 0 < edge * neighbour < math.inf:
        return None
    further = edge * edge / neighbour
    are_whole = all(isinstance(one, numbers.Integral) for one in tried)
    further = round(further) if are_whole else float(f"{further:.3g}")
    return None if further in tried or further == 0 else further


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
