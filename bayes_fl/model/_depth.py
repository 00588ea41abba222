"""The setting `inner`: the widths of the layers before the last hidden one."""

import numpy as np

from bayes_fl.utils import InputError, whole

_MOST_INNER = 2
_WIDEST = 10**5


def canonical_inner(what: str, given: object) -> tuple[int, ...]:
    """From one width, a list of them, or text such as `50,50`."""
    if isinstance(given, str):
        try:
            given = [float(part) for part in given.strip("[]() ").replace(",", " ").split()]
        except ValueError:
            raise InputError(
                f"{what} must be the widths of layers, as in 50,50, not {given!r}."
            ) from None
    if isinstance(given, np.ndarray):
        given = given.tolist()
    widths = given if isinstance(given, list | tuple) else [given]
    if len(widths) > _MOST_INNER:
        raise InputError(
            f"{what} takes at most {_MOST_INNER} widths, for 3 hidden layers in all, not {len(widths)}."
        )
    return tuple(whole(f"Each width of {what}", width, 2, _WIDEST) for width in widths)
