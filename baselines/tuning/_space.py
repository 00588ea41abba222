"""A search space: for each setting, the values to try."""

import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from bayes_fl.utils import InputError

Space = dict[str, list[Any]]

SEARCH_FITS = 5  # the most that the search of a space costs, in whole fits
EXTENSION_FITS = 6  # what its extension usually adds
_MAX_CANDIDATES = 1000


def split_extend(given: Any) -> tuple[Any, bool | None]:
    """A config's `tune` without its key `extend`, and that key's value. A list under it belongs to the estimator."""
    if not isinstance(given, Mapping) or not isinstance(given.get("extend"), bool):
        return given, None
    return {name: values for name, values in given.items() if name != "extend"} or True, given[
        "extend"
    ]


def own_space(estimator: Any) -> Space:
    """What the estimator's `search_space`, a table or a method that returns one, offers."""
    space, example = getattr(estimator, "search_space", None), "as in tune = {alpha = [0.1, 1, 10]}"
    if space is None:
        raise InputError(
            f"{type(estimator).__name__} has no search space of its own. Give one, {example}."
        )
    space = checked_space(space) if (space := space() if callable(space) else space) else {}
    if all(len(values) == 1 for values in space.values()):
        raise InputError(
            "Every setting of its own search space was given, so nothing is left to tune."
        )
    return space


def checked_space(given: Any) -> Space:
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f"tune must be true, false or a table such as {{alpha = [0.1, 1, 10]}}, not {given!r}."
        )
    space = {}
    for name, values in given.items():
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"To tune {name}, give a list of values, not {values!r}.")
        space[name] = list(values)
    if (count := math.prod(map(len, space.values()))) > _MAX_CANDIDATES:
        raise InputError(
            f"The search space has {count:,} combinations, and is limited to {_MAX_CANDIDATES:,}."
        )
    return space


def is_extensible(estimator: Any) -> bool:
    """Whether its own space is extended by default. A class agrees to that by having `lengthened`."""
    return hasattr(estimator, "lengthened")


def edges(space: Space, chosen: Mapping[str, Any]) -> dict[str, str]:
    """The settings whose chosen number is the `largest` or `smallest` tried. A smallest value of 0 is a bound."""
    sides = {}
    for name, values in space.items():
        value, tried = chosen[name], {one for one in values if _is_number(one)}
        if (
            _is_number(value)
            and len(tried) > 1
            and (value == max(tried) or 0 != value == min(tried))
        ):
            sides[name] = "largest" if value == max(tried) else "smallest"
    return sides


def at_edge(space: Space, chosen: Mapping[str, Any]) -> Iterator[str]:
    for name, side in sorted(edges(space, chosen).items()):
        yield f"the tuned {name}, {chosen[name]:g}, is the {side} value tried"


def beyond(values: list[Any], edge: float) -> float | None:
    """The next value past this edge, by the ratio to its neighbour, or None. Whole numbers stay whole."""
    tried = [one for one in values if _is_number(one)]
    neighbour = min((one for one in tried if one != edge), key=lambda one: abs(one - edge))
    if not 0 < edge * neighbour < math.inf:
        return None
    further = edge * edge / neighbour
    further = (
        round(further)
        if all(isinstance(one, numbers.Integral) for one in tried)
        else float(f"{further:.3g}")
    )
    return None if further in tried or further == 0 else further


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
