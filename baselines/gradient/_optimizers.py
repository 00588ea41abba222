"""The optimisers that the training loop takes: our Adam and SGD, and any of Optax's or a user's.

Each is a hashable function from the current rate and the momentum to an Optax transformation. The
loop calls it at every step, with both as traced numbers, so a new rate needs no new compilation.

Some of Optax's optimisers need more of a loop than `init` and `update`. Each is known by its state,
so that it is also found within a chain of transformations.
"""

import inspect
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from bayes_fl.utils import InputError, choice, import_object, known_keys

Optimizer = Callable[[Any, Any], optax.GradientTransformation]

_RATES = {"learning_rate", "max_learning_rate"}
_INJECTED = (optax.InjectHyperparamsState, optax.InjectStatefulHyperparamsState)
# Where Optax has no rate, and the useful ones lie far from Adam's. Adafactor's own None would move
# each weight by its size.
_USUAL_RATES = {optax.sgd: 0.1, optax.sm3: 0.1, optax.lion: 0.003, optax.adafactor: None}
_STABLE_BATCH = 128  # below which SGD can diverge at its usual rate


def adam(rate: Any, momentum: Any) -> optax.GradientTransformation:
    return optax.adam(rate, b1=momentum)


def sgd(rate: Any, momentum: Any) -> optax.GradientTransformation:
    return optax.chain(optax.ema(momentum), optax.scale_by_learning_rate(rate))


def sgd_rate_share(batch: int) -> float:
    """Return the share of SGD's rate at which a small batch's samples count as a large one's."""
    return min(1.0, batch / _STABLE_BATCH)


@dataclass(frozen=True)
class GivenOptimizer:
    """A transformation, or a function that makes one.

    Attributes:
        rate_name: The function's argument for the rate. Without one, the rate scales its updates.
    """

    source: Any
    options: tuple[tuple[str, Any], ...] = ()
    rate_name: str | None = None

    def __call__(self, rate: Any, momentum: Any) -> optax.GradientTransformation:
        rates = {self.rate_name: rate} if self.rate_name else {}
        made = self.source
        if not _is_transformation(made):
            made = self.source(**rates, **dict(self.options))
        if not _is_transformation(made):
            raise InputError(
                f"it returned {type(made).__name__}, which is not an Optax transformation."
            )
        return optax.chain(
            _adapted(made, made_with_rate=bool(rates)), optax.scale(1.0 if rates else rate)
        )

    @property
    def usual_rate(self) -> float | None:
        """The function's own default if it has one; None for the protocol's."""
        if self.rate_name is None:
            return 1.0
        default = inspect.signature(self.source).parameters[self.rate_name].default
        if isinstance(default, numbers.Real):
            return float(default)
        # To Optax, a rate of None leaves the updates as they are.
        unscaled = 1.0 if default is None else None
        return _USUAL_RATES.get(self.function, unscaled)

    @property
    def function(self) -> Any:
        """The source, without any `functools.partial` or decorator around it."""
        source = inspect.unwrap(self.source)
        return inspect.unwrap(source.func) if isinstance(source, partial) else source


def given_optimizer(optimizer: Any, options: Mapping[str, Any] | None) -> GivenOptimizer:
    """Return it for one of Optax's names, a `module:name`, a transformation or a function."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a table, as in {{b1 = 0.8}}, not {options!r}.")
    if isinstance(optimizer, str) and ":" in optimizer:
        optimizer = import_object("optimizer", optimizer)
    elif isinstance(optimizer, str):
        name = choice("optimizer", optimizer, _named(), "Or your own as module:name.")
        optimizer = _named()[name]
    if _is_transformation(optimizer):
        if options:
            raise InputError(
                "An optimizer that is already made takes no options. Give them where you make it."
            )
        return GivenOptimizer(optimizer)
    if not callable(optimizer):
        raise InputError(
            "optimizer must be a name, an Optax transformation or a function for one, "
            f"not {optimizer!r}."
        )
    parameters = inspect.signature(optimizer).parameters
    options = dict(options or {})
    if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
        options = known_keys("option", options, list(parameters))
    rate_name = min(_RATES & set(parameters), default=None)
    if rate_name in options:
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
    """Return Optax's whole optimisers that need nothing but a rate."""

    def is_optimizer(name: str, function: Any) -> bool:
        parameters = inspect.signature(function).parameters
        required = {key for key, one in parameters.items() if one.default is one.empty}
        return (
            bool(_RATES & set(parameters))
            and required <= _RATES
            and not name.startswith(("scale_by", "_"))
        )

    functions = dict(inspect.getmembers(optax.contrib, inspect.isfunction))
    functions |= dict(inspect.getmembers(optax, inspect.isfunction))
    return {name: one for name, one in sorted(functions.items()) if is_optimizer(name, one)}


def apply_optimizer(
    optimizer: optax.GradientTransformation,
    moments: Any,
    weights: Any,
    objective: Callable[[Any], tuple[Any, Any]],
    known: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """Return the update and the new moments.

    `objective` gives the loss and its gradient, which at these weights may already be `known`.
    """

    @jax.custom_vjp
    def value_fn(at: Any) -> Any:  # for line searches
        return objective(at)[0]

    value_fn.defvjp(objective, lambda gradient, cotangent: (optax.tree.scale(cotangent, gradient),))
    value, gradient = known or objective(weights)
    update: Any = optax.with_extra_args_support(optimizer).update
    # A GPU would give an optimiser's own matrix products, such as Muon's, only three digits.
    with jax.default_matmul_precision("highest"):
        return update(gradient, moments, weights, value=value, grad=gradient, value_fn=value_fn)


def parts_of(state: Any, kind: Any) -> list[Any]:
    """Return the states of this class within an optimiser's state."""
    leaves = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kind))
    return [part for part in leaves if isinstance(part, kind)]


def _adapted(
    optimizer: optax.GradientTransformation, made_with_rate: bool
) -> optax.GradientTransformationExtraArgs:
    """Return the optimiser for a loop that has a scalar weight, and makes it anew at each step."""
    inner: Any = optax.with_extra_args_support(optimizer)

    def init(weights: Any) -> Any:
        state = inner.init(weights)
        is_sm3 = parts_of(state, optax.ScaleBySM3State)
        return inner.init(_without_scalars(weights)) if is_sm3 else state

    def update(gradient: Any, state: Any, weights: Any = None, **extra: Any) -> tuple[Any, Any]:
        if made_with_rate and parts_of(state, _INJECTED):  # it still has the first step's rate
            state = _with_hyperparameters(state, init(weights))
        if parts_of(state, optax.contrib.SophiaState):  # it differentiates the loss twice
            extra["obj_fn"] = extra["value_fn"]
        if not parts_of(state, optax.ScaleBySM3State):
            return inner.update(gradient, state, weights, **extra)
        change, state = inner.update(
            _without_scalars(gradient), state, _without_scalars(weights), **extra
        )
        return jax.tree.map(lambda part, like: part.reshape(like.shape), change, gradient), state

    return optax.GradientTransformationExtraArgs(init, update)


def averaged(state: Any, weights: Any) -> Any:
    """Return a schedule-free optimiser's average. For any other, return `weights` themselves."""
    for part in parts_of(state, optax.contrib.ScheduleFreeState):
        average = optax.contrib.schedule_free_eval_params(part, _masked_like(part.z, weights))
        weights = jax.tree.map(lambda own, new: own if _is_masked(new) else new, weights, average)
    return weights


def _without_scalars(weights: Any) -> Any:
    """Return the weights for SM3, which keeps a sum for each axis, and fails without one."""
    return jax.tree.map(jnp.atleast_1d, weights)


def _with_hyperparameters(state: Any, fresh: Any) -> Any:
    def is_injected(part: Any) -> bool:
        return isinstance(part, _INJECTED)

    def renewed(part: Any, new: Any) -> Any:
        return part._replace(hyperparams=new.hyperparams) if is_injected(part) else part

    return jax.tree.map(renewed, state, fresh, is_leaf=is_injected)


def _masked_like(model: Any, weights: Any) -> Any:
    """Return only those weights that an optimiser sees under `optax.masked` or `partition`."""
    return jax.tree.map(lambda own, seen: seen if _is_masked(seen) else own, weights, model)


def _is_masked(part: Any) -> bool:
    return isinstance(part, optax.MaskedNode)
