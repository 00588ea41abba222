"""The network that a user asks `infer` to fit."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, Likelihood, canonical_likelihood, get_likelihood
from bayes_fl.model import (
    Activation,
    ActivationLike,
    canonical_activation,
    canonical_readout,
    get_activation,
    readout_values,
)
from bayes_fl.utils import InputError, checked, flag, plain, positive, whole


def _readouts(what: str, given: Any, width: int) -> tuple[float, ...]:
    law = canonical_readout(what, given, width)
    values = tuple(readout_values(law, width).tolist()) if isinstance(law, str) else law
    if len(values) != width:
        raise InputError(f"{len(values)} readouts were given, but the width is {width}.")
    if not all(values):
        raise InputError("A readout of 0 adds nothing. Leave it out, and lower the width.")
    return values


@dataclass(frozen=True)
class Model:
    """y = sum_i readouts[i] activation(w_i . x + b_i) + intercept + noise. What is None is inferred.

    Args:
        width: The number of hidden units.
        activation: A built-in name, a `package.module:function` path or a JAX function.
        readouts: `width` numbers in the units of y, or a law such as `power:1`, which has unit norm.
            Otherwise their scales fall as i^-beta, and beta is inferred too.
        noise_var: The variance of the label noise, in the units of y squared.
        remove_linear: Use activation(z) - c_1 z, which has no linear Hermite coefficient.
        likelihood: `gaussian`; `student-t:NU`, whose `noise_var` is the square of its scale; or, for two classes,
            `logistic` or `sign`, which is the probit model. With classes the output is divided by sqrt(`noise_var`),
            which is then 1 unless it is given.
    """

    width: int = checked(whole, 1, 10**4)
    activation: ActivationLike = checked(canonical_activation, default="tanh2")
    readouts: str | Sequence[float] | np.ndarray | None = checked(
        _readouts, default=None, given=("width",)
    )
    noise_var: float | None = checked(positive, default=None)
    _: KW_ONLY
    remove_linear: bool = checked(flag, default=False)
    likelihood: str = checked(canonical_likelihood, default="gaussian")

    def __post_init__(self) -> None:
        activation_of(self)  # refuses one that cannot be used
        if likelihood_of(self).has_classes and self.readouts is not None and self.noise_var is None:
            raise InputError(
                "For two classes the noise is not inferred, so give noise_var with the readouts."
            )


def likelihood_of(model: Model) -> Likelihood:
    return get_likelihood(model.likelihood)


def activation_of(model: Model) -> Activation:
    return get_activation(model.activation, model.remove_linear)


def settings_of(model: Model) -> dict[str, Any]:
    """As JSON values. A user's function is known by its name and hashes of its values."""
    activation = activation_of(model)
    own = (
        {"fingerprint": activation.fingerprint, "values": activation.values}
        if activation.fingerprint
        else {}
    )
    settings = (
        vars(model) | {"activation": activation.name, "remove_linear": bool(activation.slope)} | own
    )
    if likelihood_of(model) == GAUSSIAN:
        del settings["likelihood"]  # as in the checkpoints of releases that had no other
    return plain(settings)
