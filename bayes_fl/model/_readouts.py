"""Readout laws."""

from collections.abc import Sequence

import numpy as np

from bayes_fl.model._readout_file import read_numbers
from bayes_fl.utils import InputError, choice, positive, real

_FORMS = {
    "power": "power:1",
    "exp": "exp:5",
    "linear": "linear:2.5:1",
    "constant": "constant",
    "gaussian": "gaussian",
    "rademacher": "rademacher",
    "file": "",
}

Readout = str | tuple[float, ...]


def canonical_readout(what: str, spec: str | Sequence[float] | np.ndarray, k: int) -> Readout:
    """One spelling for each law; a file becomes its numbers."""
    if not isinstance(spec, str):
        if not isinstance(spec, list | tuple) and np.ndim(spec) != 1:
            raise InputError(
                f"{what} must be a law such as 'power:1' or a list of numbers, not {spec!r}."
            )
        values = spec if isinstance(spec, list | tuple) else np.asarray(spec).tolist()
        return tuple(real("Each readout", value) for value in values)
    name, _, rest = spec.partition(":")
    law = choice(
        "readout law", name, _FORMS, "Your own are file:PATH, or a list such as [1, 0.5, 0.2]."
    )
    if law == "file":
        return read_numbers("readout", rest.strip(), k)
    try:
        arguments = [float(part) for part in rest.split(":")] if rest.strip() else []
    except ValueError:
        arguments = None
    if arguments is None or len(arguments) != _FORMS[law].count(":"):
        point = ", with a decimal point" if "," in rest else ""
        raise InputError(
            f"Cannot read the readout law {spec!r}. Write it like {_FORMS[law]!r}{point}."
        )
    for argument in arguments:
        if law == "linear":
            real(f"Each end of {spec!r}", argument)
        else:
            positive(f"The parameter of {spec!r}", argument, or_zero=law == "power")
    return ":".join([law, *(repr(argument).removesuffix(".0") for argument in arguments)])


def power_exponent(readout: Readout) -> float | None:
    """beta for a canonical `power:beta`, otherwise None."""
    if isinstance(readout, str) and readout.startswith("power:"):
        return float(readout.removeprefix("power:"))
    return None


def readout_values(readout: Readout, k: int) -> np.ndarray:
    """The k readouts of a canonical law: unit norm, signs kept, sorted by decreasing size."""
    values = _law(readout, k) if isinstance(readout, str) else np.array(readout, dtype=float)
    if values.size != k:
        raise InputError(f"{values.size} readouts were given, but k is {k}.")
    if not values.any():
        raise InputError("At least one readout must differ from 0.")
    if not np.isfinite(values).all():
        raise InputError(f"The readouts of {readout!r} overflow.")
    values = values[np.argsort(-np.abs(values), kind="stable")]
    values = values / abs(values[0])
    return values / np.linalg.norm(values)


def _law(readout: str, k: int) -> np.ndarray:
    law, *parts = readout.split(":")
    arguments = [float(part) for part in parts]
    rank = np.arange(1.0, k + 1)
    # Two laws of random readouts, without the scatter of a draw: the readouts must not depend on the seed.
    signs = np.resize([1.0, -1.0], k)
    if law == "rademacher":
        return signs
    if law == "gaussian":
        from scipy.special import ndtri

        return signs * -ndtri((rank - 0.5) / (2 * k))  # the k quantiles of |N(0, 1)|
    with np.errstate(all="ignore"):
        if law == "power":
            return rank ** -arguments[0]
        if law == "exp":
            return np.exp(-(rank - 1) / arguments[0])
        return np.linspace(arguments[0], arguments[1], k) if law == "linear" else np.ones(k)
