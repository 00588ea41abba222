"""Tracing an optimiser's first steps without data, to learn whether it runs and which settings reach its updates."""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from baselines.gradient._adapters import parts_of
from baselines.gradient._epochs import Weights, apply_optimizer
from baselines.gradient._optimizers import GivenOptimizer
from bayes_fl.utils import InputError

# Nothing is allocated, and some optimisers treat only large matrices as matrices.
_WEIGHTS = Weights(*(jax.ShapeDtypeStruct(shape, np.float32) for shape in ((256, 512), (256,), ())))


class Rehearsal(NamedTuple):
    program: str  # the traced steps
    uses_first_rate: bool  # the rate with which it was initialised
    uses_current_rate: bool
    is_schedule_free: bool


def rehearse(optimizer: GivenOptimizer) -> Rehearsal:
    """Raises `InputError` if the optimiser cannot take a step."""
    try:
        return _rehearse(optimizer)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The optimizer cannot take a step: {type(error).__name__}: {cause}"
        ) from error


@lru_cache(maxsize=64)
def _rehearse(optimizer: GivenOptimizer) -> Rehearsal:
    def two_steps(first_rate: Any, current_rate: Any, weights: Weights) -> tuple[Any, Any]:
        state = optimizer(first_rate, None).init(weights)
        current = optimizer(current_rate, None)
        for _ in range(2):  # an update may lag by a step
            change, state = apply_optimizer(current, state, weights, lambda at: (at.intercept, at))
        return change, state

    with jax.enable_x64(False):
        traced, (change, state) = jax.make_jaxpr(two_steps, return_shape=True)(
            np.float32(1), np.float32(1), _WEIGHTS
        )
    first_rate, current_rate, *_ = traced.jaxpr.invars
    updates = traced.jaxpr.outvars[: len(jax.tree.leaves(change))]
    return Rehearsal(
        program=str(traced),
        uses_first_rate=_reaches(traced.jaxpr, first_rate, updates),
        uses_current_rate=_reaches(traced.jaxpr, current_rate, updates),
        is_schedule_free=bool(parts_of(state, optax.contrib.ScheduleFreeState)),
    )


def _reaches(program: Any, argument: Any, results: list[Any]) -> bool:
    """Whether a chain of operations leads from the argument to one of the results."""
    reached = {id(argument)}
    for operation in program.eqns:
        if not reached.isdisjoint(map(id, operation.invars)):
            reached.update(map(id, operation.outvars))
    return not reached.isdisjoint(map(id, results))
