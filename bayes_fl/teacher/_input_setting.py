"""The problem setting `inputs`: its one spelling, and the covariance that it stands for."""

from pathlib import Path

import numpy as np

from bayes_fl.model import read_numbers
from bayes_fl.teacher._real_inputs import RealInputs, read_inputs
from bayes_fl.utils import InputError, choice, positive, require_memory

WHITE = "gaussian"
_FORMS = {
    WHITE: WHITE,
    "power": "power:0.5",
    "spectrum": "spectrum:eigenvalues.txt",
    "file": "file:rows.npy",
}

Inputs = str | tuple[float, ...]


def canonical_inputs(what: str, spec: object, d: int) -> Inputs:
    """A spectrum's file becomes its numbers, and a data set's path an absolute one. A flat spectrum is `gaussian`."""
    if not isinstance(spec, str):
        if not isinstance(spec, list | tuple) and np.ndim(spec) != 1:  # type: ignore[arg-type]
            raise InputError(
                f"{what} must be a law such as 'power:0.5' or a list of d eigenvalues, not {type(spec).__name__}. "
                "For rows of your own, save them with numpy.save and give 'file:PATH'."
            )
        return _eigenvalues(
            spec if isinstance(spec, list | tuple) else np.asarray(spec).tolist(), d
        )
    name, _, rest = (part.strip() for part in spec.partition(":"))
    law = choice("input law", name, _FORMS)
    unreadable = f"Cannot read the input law {spec!r}. Write it like {_FORMS[law]!r}"
    if bool(rest) == (law == WHITE):
        raise InputError(f"{unreadable}.")
    if law == "spectrum":
        return _eigenvalues(read_numbers("eigenvalue", rest, d), d)
    if law == "file":
        if (columns := read_inputs(rest).rows.shape[1]) != d:
            advice = " Leave out any column of labels or row numbers." * (0 < columns - d <= 2)
            raise InputError(
                f"The input file {rest!r} has {columns} columns, but d is {d}.{advice}"
            )
        return f"file:{Path(rest).expanduser().resolve()}"
    try:
        exponent = float(rest or 0)
    except ValueError:
        raise InputError(f"{unreadable}{', with a decimal point' * (',' in rest)}.") from None
    positive(f"The exponent of {spec!r}", exponent, or_zero=True)
    return f"power:{repr(exponent).removesuffix('.0')}" if exponent else WHITE


def _eigenvalues(given: list | tuple, d: int) -> Inputs:
    if len(given) != d:
        raise InputError(f"{len(given)} eigenvalues were given for the inputs, but d is {d}.")
    values = tuple(positive("Each eigenvalue", value, or_zero=True) for value in given)
    if not any(values):
        raise InputError("At least one eigenvalue must be above 0.")
    return values if len(set(values)) > 1 else WHITE


def real_inputs(inputs: Inputs) -> RealInputs | None:
    return (
        read_inputs(inputs.removeprefix("file:"))
        if isinstance(inputs, str) and inputs.startswith("file:")
        else None
    )


def input_variances(inputs: Inputs, d: int) -> np.ndarray | None:
    """The covariance's eigenvalues, of mean 1; None for white inputs. For Gaussian ones they are its diagonal."""
    if inputs == WHITE:
        return None
    if real := real_inputs(inputs):
        return real.variances
    if isinstance(inputs, str):
        require_memory(f"A spectrum with d = {d:,}", 64.0 * d)
        values = np.arange(1.0, d + 1) ** -float(inputs.removeprefix("power:"))
    else:
        values = np.divide(inputs, max(inputs))
    return values / values.mean()
