"""Any Optax optimiser in the loop that trains Adam."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import optax

from baselines.gradient._mini_batch import MiniBatch
from baselines.gradient._optimizer_tracing import rehearse
from baselines.gradient._optimizers import GivenOptimizer, given_optimizer, sgd_rate_share
from baselines.gradient._protocols import TrainingProtocol
from bayes_fl.utils import InputError


@dataclass(repr=False, eq=False, kw_only=True)
class Optax(MiniBatch):
    """A student network trained by any Optax optimiser, with the start, batches and schedule of `Adam`.

    It has the settings and attributes of `Adam`, except `momentum`, and these two.

    Args:
        optimizer: A name from `optax` or `optax.contrib`, such as `lion` or `muon`; a function that makes a
            transformation; a transformation; or `package.module:name` for either. A function's `learning_rate`
            is given the scheduled rate. For anything else, that rate multiplies the updates, and is 1 by default.
            A function that has a default rate keeps it, unless `learning_rate` is given.
        options: The function's other arguments, such as `{"b1": 0.8}`.

    The parameters are a named tuple of `rows` (width, d), `readouts` and `intercept`, and for a deep student also the
    tuple `inner`. `update` also gets the batch's `value`, `grad` and `value_fn`, if it takes extra arguments. A
    schedule-free optimiser is validated and scored at its average, and by default has a constant rate. A setting that
    could have no effect is refused.
    """

    optimizer: Any = "adam"
    options: Mapping[str, Any] | None = None

    def check_settings(self) -> TrainingProtocol:
        if self.momentum is not None:
            raise InputError(
                "Optax has no setting momentum. Give the optimiser's own, as in options = {b1 = 0.8}."
            )
        protocol = super().check_settings()
        _require_effective_rate(
            self._optimizer(), protocol, rate_is_given=self.learning_rate is not None
        )
        _require_effective_switches(self._optimizer())
        return protocol

    def search_space(self) -> dict[str, list[float]]:
        """Those of `Adam`, less a learning rate that this optimiser could not follow."""
        space = super().search_space()
        steps = rehearse(self._optimizer())
        ignores_rate = not (steps.uses_first_rate or steps.uses_current_rate)
        if ignores_rate or (steps.is_schedule_free and self._optimizer().rate_name is None):
            space.pop("learning_rate", None)
        return space

    def _is_rate_chosen(self) -> bool:
        return super()._is_rate_chosen() or self._optimizer().rate_name is None

    def _optimizer(self) -> GivenOptimizer:
        return given_optimizer(self.optimizer, self.options)

    def _usual_rate(self) -> float | None:
        return self._optimizer().usual_rate

    def _rate_share(self, batch: int) -> float:
        optimizer = self._optimizer()
        if optimizer.rate_name is None:  # its rate is the user's own
            return 1.0
        return (
            sgd_rate_share(batch) if optimizer.function is optax.sgd else super()._rate_share(batch)
        )

    def _usual_schedule(self) -> str | None:
        steps = rehearse(self._optimizer())
        return "constant" if steps.is_schedule_free or not steps.uses_current_rate else None


def _require_effective_rate(
    optimizer: GivenOptimizer, protocol: TrainingProtocol, rate_is_given: bool
) -> None:
    steps = rehearse(optimizer)
    decays = protocol.schedule != "constant"
    if rate_is_given and not (steps.uses_first_rate or steps.uses_current_rate):
        raise InputError(
            f"learning_rate would have no effect, since the optimizer ignores its {optimizer.rate_name}."
        )
    if decays and not steps.uses_current_rate:
        raise InputError(
            f"The schedule {protocol.schedule!r} would have no effect, since this optimizer does not read the rate "
            "once it has begun. Leave schedule unset."
        )
    if (
        steps.is_schedule_free
        and optimizer.rate_name is None
        and (decays or protocol.learning_rate != 1)
    ):
        raise InputError(
            "The updates of a schedule-free optimizer cannot be scaled, since it would lose track of its average. "
            "Leave learning_rate and schedule unset, or give a function that takes learning_rate."
        )


def _require_effective_switches(optimizer: GivenOptimizer) -> None:
    """Optax silently ignores some, such as `nesterov` without `momentum`."""
    if not getattr(optimizer.source, "__module__", "").startswith("optax."):
        return
    for name, value in optimizer.options:
        if isinstance(value, bool) and value != _defaults(optimizer.source).get(name, value):
            without = replace(
                optimizer, options=tuple(other for other in optimizer.options if other[0] != name)
            )
            if rehearse(without).program == rehearse(optimizer).program:
                raise InputError(
                    f"The option {name} has no effect with the optimizer's other options as they are."
                )


def _defaults(function: Any) -> dict[str, Any]:
    return {name: one.default for name, one in inspect.signature(function).parameters.items()}
