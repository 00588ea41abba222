"""A search space: for each setting, the values to try."""

import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from bayes_fl.utils import InputError

Space = dict[str, list[Any]]

SEARCH_FITS = 5  # the most that a search costs, in whole fits
_MAX_CANDIDATES = 1000


def own_space(estimator: Any) -> Space:
    """What the estimator's `search_space`, a table or a method that returns one, offers."""
    space, example = getattr(estimator, "search_space", None), "as in tune = {alpha = [0.1, 1, 10]}"
    if space is None:
        raise InputError(f"{type(estimator).__name__} has no search space of its own. Give one, {example}.")
    space = checked_space(space) if (space := space() if callable(space) else space) else {}
    if all(len(values) == 1 for values in space.values()):
        raise InputError("Every setting of its own search space was given, so nothing is left to tune.")
    return space


def checked_space(given: Any) -> Space:
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"tune must be true, false or a table such as {{alpha = [0.1, 1, 10]}}, not {given!r}.")
    space = {}
    for name, values in given.items():
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"To tune {name}, give a list of values, not {values!r}.")
        space[name] = list(values)
    if (count := math.prod(map(len, space.values()))) > _MAX_CANDIDATES:
        raise InputError(f"The search space has {count:,} combinations, and is limited to {_MAX_CANDIDATES:,}.")
    return space


def at_edge(space: Space, chosen: Mapping[str, Any]) -> Iterator[str]:
    """A warning for each number that is the smallest or largest tried. A smallest value of 0 is taken as a bound."""
    for name, value in chosen.items():
        tried = {one for one in space[name] if _is_number(one)}
        if _is_number(value) and len(tried) > 1 and (value == max(tried) or 0 != value == min(tried)):
            yield f"the tuned {name}, {value:g}, is the {'largest' if value == max(tried) else 'smallest'} value tried"


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
