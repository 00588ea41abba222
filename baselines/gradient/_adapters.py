"""What some of Optax's optimisers need of a training loop. Each is known by its state, so also within a chain."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

INJECTED = (optax.InjectHyperparamsState, optax.InjectStatefulHyperparamsState)


def parts_of(state: Any, kind: Any) -> list[Any]:
    """The states of this class within an optimiser's state."""
    leaves = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kind))
    return [part for part in leaves if isinstance(part, kind)]


def adapted(
    optimizer: optax.GradientTransformation, made_with_rate: bool
) -> optax.GradientTransformationExtraArgs:
    """The same optimiser, for a loop that has a scalar parameter and may make it anew with each step's rate."""
    inner: Any = optax.with_extra_args_support(optimizer)

    def init(weights: Any) -> Any:
        state = inner.init(weights)
        return (
            inner.init(_without_scalars(weights))
            if parts_of(state, optax.ScaleBySM3State)
            else state
        )

    def update(gradient: Any, state: Any, weights: Any = None, **extra: Any) -> tuple[Any, Any]:
        if made_with_rate and parts_of(
            state, INJECTED
        ):  # its state still has the rate of the first step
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
    """The weights at which Optax evaluates a schedule-free optimiser. For any other they are `weights` themselves."""
    for part in parts_of(state, optax.contrib.ScheduleFreeState):
        average = optax.contrib.schedule_free_eval_params(part, _masked_like(part.z, weights))
        weights = jax.tree.map(lambda own, new: own if _is_masked(new) else new, weights, average)
    return weights


def _without_scalars(weights: Any) -> Any:
    """SM3 keeps a sum for each axis of a parameter, and fails on one that has none."""
    return jax.tree.map(jnp.atleast_1d, weights)


def _with_hyperparameters(state: Any, fresh: Any) -> Any:
    def is_injected(part: Any) -> bool:
        return isinstance(part, INJECTED)

    def renewed(part: Any, new: Any) -> Any:
        return part._replace(hyperparams=new.hyperparams) if is_injected(part) else part

    return jax.tree.map(renewed, state, fresh, is_leaf=is_injected)


def _masked_like(model: Any, weights: Any) -> Any:
    """Under `optax.masked` or `optax.partition`, an optimiser sees only some of the weights."""
    return jax.tree.map(lambda own, seen: seen if _is_masked(seen) else own, weights, model)


def _is_masked(part: Any) -> bool:
    return isinstance(part, optax.MaskedNode)
