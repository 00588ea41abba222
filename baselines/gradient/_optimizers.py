"""The optimisers that the training loop takes: our Adam and SGD, and any of Optax's or a user's.

Each is a hashable function from the current rate and the momentum to an Optax transformation. The loop calls it at
every step, with both as traced numbers, so a new rate needs no new compilation.
"""

import inspect
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import optax

from baselines.gradient._adapters import adapted
from bayes_fl.utils import InputError, choice, import_object, known_keys

Optimizer = Callable[[Any, Any], optax.GradientTransformation]

_RATES = {"learning_rate", "max_learning_rate"}
# Where Optax has no rate, and the useful ones lie far from Adam's. Adafactor's None would move each weight by its size.
_USUAL_RATES = {optax.sgd: 0.1, optax.sm3: 0.1, optax.lion: 0.003, optax.adafactor: None}
_STABLE_BATCH = 128  # below which SGD can diverge at its usual rate


def adam(rate: Any, momentum: Any) -> optax.GradientTransformation:
    return optax.adam(rate, b1=momentum)


def sgd(rate: Any, momentum: Any) -> optax.GradientTransformation:
    return optax.chain(optax.ema(momentum), optax.scale_by_learning_rate(rate))


def sgd_rate_share(batch: int) -> float:
    """Return the share of SGD's usual rate at which a sample of a small batch counts as in a large one."""
    return min(1.0, batch / _STABLE_BATCH)


@dataclass(frozen=True)
class GivenOptimizer:
    """A transformation, or a function that makes one. If that takes no rate, the rate multiplies its updates."""

    source: Any
    options: tuple[tuple[str, Any], ...] = ()
    rate_name: str | None = None

    def __call__(self, rate: Any, momentum: Any) -> optax.GradientTransformation:
        rates = {self.rate_name: rate} if self.rate_name else {}
        made = (
            self.source
            if _is_transformation(self.source)
            else self.source(**rates, **dict(self.options))
        )
        if not _is_transformation(made):
            raise InputError(
                f"it returned {type(made).__name__}, which is not an Optax transformation."
            )
        return optax.chain(
            adapted(made, made_with_rate=bool(rates)), optax.scale(1.0 if rates else rate)
        )

    @property
    def usual_rate(self) -> float | None:
        """The function's own default if it has one; None for the protocol's."""
        if self.rate_name is None:
            return 1.0
        default = inspect.signature(self.source).parameters[self.rate_name].default
        if isinstance(default, numbers.Real):
            return float(default)
        unscaled = (
            1.0 if default is None else None
        )  # to Optax, a rate of None leaves the updates as they are
        return _USUAL_RATES.get(self.function, unscaled)

    @property
    def function(self) -> Any:
        """The source, without any `functools.partial` or decorator around it."""
        source = inspect.unwrap(self.source)
        return inspect.unwrap(source.func) if isinstance(source, partial) else source


def given_optimizer(optimizer: Any, options: Mapping[str, Any] | None) -> GivenOptimizer:
    """From one of Optax's names, a `package.module:name`, a transformation or a function that makes one."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a table, as in {{b1 = 0.8}}, not {options!r}.")
    if isinstance(optimizer, str) and ":" in optimizer:
        optimizer = import_object("optimizer", optimizer)
    elif isinstance(optimizer, str):
        optimizer = _named()[
            choice("optimizer", optimizer, _named(), "Or your own as module:name.")
        ]
    if _is_transformation(optimizer):
        if options:
            raise InputError(
                "An optimizer that is already made takes no options. Give them where you make it."
            )
        return GivenOptimizer(optimizer)
    if not callable(optimizer):
        raise InputError(
            f"optimizer must be a name, an Optax transformation or a function for one, not {optimizer!r}."
        )
    parameters = inspect.signature(optimizer).parameters
    options = dict(options or {})
    if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
        options = known_keys("option", options, list(parameters))
    if (rate_name := min(_RATES & set(parameters), default=None)) in options:
        raise InputError(
            f"Give the rate as the setting learning_rate, and not as {rate_name} among the options."
        )
    if rate_name and _is_schedule(parameters[rate_name].default):  # which it keeps
        rate_name = None
    frozen = sorted(
        (name, tuple(value) if isinstance(value, list) else value)
        for name, value in options.items()
    )
    return GivenOptimizer(optimizer, tuple(frozen), rate_name)


def _is_schedule(default: Any) -> bool:
    return callable(default) and default is not inspect.Parameter.empty


def _is_transformation(value: Any) -> bool:
    return hasattr(value, "init") and hasattr(value, "update") and not inspect.isclass(value)


@cache
def _named() -> dict[str, Callable[..., Any]]:
    """Optax's functions that need nothing but a rate, less those that are only a part of an optimiser."""

    def is_optimizer(name: str, function: Any) -> bool:
        parameters = inspect.signature(function).parameters
        required = {key for key, one in parameters.items() if one.default is one.empty}
        return (
            bool(_RATES & set(parameters))
            and required <= _RATES
            and not name.startswith(("scale_by", "_"))
        )

    functions = inspect.getmembers(optax.contrib, inspect.isfunction) + inspect.getmembers(
        optax, inspect.isfunction
    )
    return {
        name: function
        for name, function in sorted(dict(functions).items())
        if is_optimizer(name, function)
    }
