"""Any Optax optimiser in the loop that trains Adam."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from baselines.gradient._mini_batch import MiniBatch
from baselines.gradient._optimizers import (
    GivenOptimizer,
    apply_optimizer,
    given_optimizer,
    parts_of,
    sgd_rate_share,
)
from baselines.gradient._protocols import TrainingProtocol
from bayes_fl.model import Weights
from bayes_fl.utils import InputError

# For tracing. Nothing is allocated, and some optimisers treat only large matrices as matrices.
_WEIGHTS = Weights(
    rows=jax.ShapeDtypeStruct((256, 512), np.float32),
    readouts=jax.ShapeDtypeStruct((256,), np.float32),
    intercept=jax.ShapeDtypeStruct((), np.float32),
)


@dataclass(repr=False, eq=False, kw_only=True)
class Optax(MiniBatch):
    """A student trained by any Optax optimiser, with the start, batches and schedule of `Adam`.

    It has the settings and attributes of `Adam`, except `momentum`, and these two.

    Args:
        optimizer: A name from `optax` or `optax.contrib`, such as `lion` or `muon`; a function that
            makes a transformation; a transformation; or `package.module:name` for either. A
            function's `learning_rate` is given the scheduled rate. For anything else, that rate
            multiplies the updates, and is 1 by default. A function that has a default rate keeps
            it, unless `learning_rate` is given.
        options: The function's other arguments, such as `{"b1": 0.8}`.

    The parameters are a named tuple of `rows` (width, d), `readouts`, `intercept`, and the tuples
    `inner` and `biases`, which may be empty. `update` also gets the batch's `value`, `grad` and
    `value_fn`, if it takes extra arguments. A schedule-free optimiser is validated and scored at
    its average, and by default has a constant rate. A setting that could have no effect is refused.
    """

    optimizer: Any = "adam"
    options: Mapping[str, Any] | None = None

    def check_settings(self) -> TrainingProtocol:
        if self.momentum is not None:
            raise InputError(
                "Optax has no setting momentum. "
                "Give the optimiser's own, as in options = {b1 = 0.8}."
            )
        protocol = super().check_settings()
        self._require_effective_rate(protocol)
        _require_effective_switches(self._optimizer())
        return protocol

    def search_space(self) -> dict[str, list[float]]:
        """Return that of `Adam`, less a learning rate that this optimiser could not follow."""
        space = super().search_space()
        steps = _traced(self._optimizer())
        if steps.ignores_rate or not steps.can_be_scaled:
            space.pop("learning_rate", None)
        return space

    def _require_effective_rate(self, protocol: TrainingProtocol) -> None:
        optimizer = self._optimizer()
        steps = _traced(optimizer)
        decays = protocol.schedule != "constant"
        if self.learning_rate is not None and steps.ignores_rate:
            raise InputError(
                "learning_rate would have no effect, "
                f"since the optimizer ignores its {optimizer.rate_name}."
            )
        if decays and not steps.follows_rate:
            raise InputError(
                f"The schedule {protocol.schedule!r} would have no effect, since this optimizer "
                "does not read the rate once it has begun. Leave schedule unset."
            )
        if not steps.can_be_scaled and (decays or protocol.learning_rate != 1):
            raise InputError(
                "The updates of a schedule-free optimizer cannot be scaled, since it would lose "
                "track of its average. Leave learning_rate and schedule unset, or give a function "
                "that takes learning_rate."
            )

    def _is_rate_chosen(self) -> bool:
        return super()._is_rate_chosen() or self._optimizer().rate_name is None

    def _optimizer(self) -> GivenOptimizer:
        optimizer = given_optimizer(self.optimizer, self.options)
        try:
            hash(optimizer)  # as the compiled loop will
        except TypeError as error:
            raise InputError(f"The optimizer cannot take a step: {_first_line(error)}") from error
        return optimizer

    def _usual_rate(self) -> float | None:
        return self._optimizer().usual_rate

    def _rate_share(self, batch: int) -> float:
        optimizer = self._optimizer()
        if optimizer.rate_name is None:  # its rate is the user's own
            return 1.0
        if optimizer.function is optax.sgd:
            return sgd_rate_share(batch)
        return super()._rate_share(batch)

    def _usual_schedule(self) -> str | None:
        steps = _traced(self._optimizer())
        return "constant" if steps.is_schedule_free or not steps.follows_rate else None


def _require_effective_switches(optimizer: GivenOptimizer) -> None:
    """Refuse a switch that Optax would silently ignore, such as `nesterov` without `momentum`."""
    if not getattr(optimizer.source, "__module__", "").startswith("optax."):
        return
    for name, value in optimizer.options:
        parameter = inspect.signature(optimizer.source).parameters.get(name)
        if not isinstance(value, bool) or parameter is None or value == parameter.default:
            continue
        others = tuple(option for option in optimizer.options if option[0] != name)
        if _traced(replace(optimizer, options=others)).program == _traced(optimizer).program:
            raise InputError(
                f"The option {name} has no effect with the optimizer's other options as they are."
            )


class _Steps(NamedTuple):
    """What an optimiser's first steps show when they are traced without data."""

    program: str
    ignores_rate: bool
    follows_rate: bool  # after it has been initialised
    is_schedule_free: bool
    can_be_scaled: bool  # whether any rate is safe for it


@lru_cache(maxsize=64)
def _traced(optimizer: GivenOptimizer) -> _Steps:
    """Return what its first steps show. An optimiser that cannot take them is refused."""

    def two_steps(first_rate: Any, current_rate: Any, weights: Weights) -> tuple[Any, Any]:
        state = optimizer(first_rate, None).init(weights)
        current = optimizer(current_rate, None)
        for _ in range(2):  # an update may lag by a step
            change, state = apply_optimizer(current, state, weights, lambda at: (at.intercept, at))
        return change, state

    trace = jax.make_jaxpr(two_steps, return_shape=True)
    try:
        with jax.enable_x64(False):
            traced, (change, state) = trace(np.float32(1), np.float32(1), _WEIGHTS)
    except Exception as error:
        raise InputError(f"The optimizer cannot take a step: {_first_line(error)}") from error
    first_rate, current_rate, *_ = traced.jaxpr.invars
    updates = traced.jaxpr.outvars[: len(jax.tree.leaves(change))]
    follows_rate = _reaches(traced.jaxpr, current_rate, updates)
    is_schedule_free = bool(parts_of(state, optax.contrib.ScheduleFreeState))
    return _Steps(
        program=str(traced),
        ignores_rate=not follows_rate and not _reaches(traced.jaxpr, first_rate, updates),
        follows_rate=follows_rate,
        is_schedule_free=is_schedule_free,
        can_be_scaled=not is_schedule_free or optimizer.rate_name is not None,
    )


def _first_line(error: Exception) -> str:
    cause, _, _ = str(error).partition("\n")
    return f"{type(error).__name__}: {cause}"


def _reaches(program: Any, argument: Any, results: list[Any]) -> bool:
    """Return whether a chain of operations leads from the argument to one of the results."""
    reached = {id(argument)}
    for operation in program.eqns:
        if not reached.isdisjoint(map(id, operation.invars)):
            reached.update(map(id, operation.outvars))
    return not reached.isdisjoint(map(id, results))
