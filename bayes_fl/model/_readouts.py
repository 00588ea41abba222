"""The problem setting `readout`: its one spelling, and the k readouts that it stands for.

To add a law, give it an example in `_EXAMPLES` and a case in `_law`.
"""

from collections.abc import Sequence

import numpy as np

from bayes_fl import utils  # whose readers load pandas, so they are looked up only when needed
from bayes_fl.numerics import unit_rows
from bayes_fl.utils import InputError, choice, positive, real

# A law takes as many numbers as its example has.
_EXAMPLES = {
    "power": "power:1",
    "exp": "exp:5",
    "linear": "linear:2.5:1",
    "constant": "constant",
    "gaussian": "gaussian",
    "rademacher": "rademacher",
    "file": "file:PATH",
}

Readout = str | tuple[float, ...]  # a law, or the user's own numbers


def canonical_readout(what: str, spec: str | Sequence[float] | np.ndarray, k: int) -> Readout:
    """Return the one spelling of the setting. A file becomes its numbers."""
    if isinstance(spec, list | tuple):
        return tuple(real("Each readout", value) for value in spec)
    if not isinstance(spec, str):
        if np.ndim(spec) != 1:
            raise InputError(
                f"{what} must be a law such as 'power:1' or a list of numbers, not {spec!r}."
            )
        return canonical_readout(what, np.asarray(spec).tolist(), k)

    name, _, rest = spec.partition(":")
    own = "Your own are file:PATH, or a list such as [1, 0.5, 0.2]."
    law = choice("readout law", name, _EXAMPLES, own)
    if law == "file":
        return utils.read_numbers("readout", rest.strip(), k)
    try:
        arguments = [float(part) for part in rest.split(":")] if rest.strip() else []
    except ValueError:
        arguments = None
    if arguments is None or len(arguments) != _EXAMPLES[law].count(":"):
        point = ", with a decimal point" if "," in rest else ""
        raise InputError(
            f"Cannot read the readout law {spec!r}. Write it like {_EXAMPLES[law]!r}{point}."
        )
    for argument in arguments:
        if law == "linear":
            real(f"Each end of {spec!r}", argument)
        else:
            positive(f"The parameter of {spec!r}", argument, or_zero=law == "power")
    return ":".join([law, *(repr(argument).removesuffix(".0") for argument in arguments)])


def power_exponent(readout: Readout) -> float | None:
    """Return beta for a canonical `power:beta`, and otherwise None."""
    if isinstance(readout, str) and readout.startswith("power:"):
        return float(readout.removeprefix("power:"))
    return None


def readout_values(readout: Readout, k: int) -> np.ndarray:
    """Return the k readouts of a canonical setting, with unit norm and by decreasing size."""
    with np.errstate(all="ignore"):
        values = _law(readout, k) if isinstance(readout, str) else np.array(readout, dtype=float)
    if values.size != k:
        raise InputError(f"{values.size} readouts were given, but k is {k}.")
    if not values.any():
        raise InputError("At least one readout must differ from 0.")
    if not np.isfinite(values).all():
        raise InputError(f"The readouts of {readout!r} overflow.")
    values = values[np.argsort(-np.abs(values), kind="stable")]
    values = values / abs(values[0])  # so that no square overflows
    return values / np.linalg.norm(values)


def over_outputs(values: np.ndarray, outputs: int) -> np.ndarray:
    """Return the readouts for so many outputs, which for several have the shape (unit, output).

    Each value then scales a direction, so that an output has the power that a lone one would. The
    directions are random, but the same for every seed and for every width.
    """
    if outputs == 1:
        return values
    directions = unit_rows(np.random.default_rng(outputs).standard_normal((values.size, outputs)))
    return np.sqrt(outputs) * values[:, None] * directions


def strengths(readouts: np.ndarray) -> np.ndarray:
    """Return the root mean square of each unit's readouts over the outputs."""
    return np.abs(readouts) if readouts.ndim == 1 else np.sqrt(np.mean(readouts**2, axis=1))


def _law(readout: str, k: int) -> np.ndarray:
    """Return the law's k values at any scale. None is drawn, so none depends on the seed."""
    rank = np.arange(1.0, k + 1)
    signs = np.resize([1.0, -1.0], k)
    match readout.split(":"):
        case ["power", beta]:
            return rank ** -float(beta)
        case ["exp", length]:
            return np.exp(-(rank - 1) / float(length))
        case ["linear", first, last]:
            return np.linspace(float(first), float(last), k)
        case ["rademacher"]:
            return signs
        case ["gaussian"]:
            from scipy.special import ndtri

            return signs * -ndtri((rank - 0.5) / (2 * k))  # the k quantiles of |N(0, 1)|
        case _:  # constant
            return np.ones(k)
