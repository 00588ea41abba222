"""The settings of a sampling run. Checking them does not load JAX."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayes_fl._checks import InputError, choice, flag, positive, unknown, whole
from bayes_fl.model._problem import Problem
from bayes_fl.theory._channel import NoTheoryError, channel

SAMPLERS = ("hmc", "nuts", "mclmc")
STARTS = ("guided", "teacher", "random")


@dataclass(frozen=True, kw_only=True)
class Options:
    """`sample` documents each field."""

    sampler: str = "hmc"
    start: str | None = None
    chains: int = 2
    rtol: float = 0.01
    min_ess: float = 40.0
    max_rhat: float = 1.05
    budget: int | None = None
    dtype: str = "float32"
    swaps: bool | None = None
    collapse_tail: bool = False
    keep_weights: bool = False
    step_size: float | None = None
    max_draws: int = 20_000

    def __post_init__(self) -> None:
        if self.chains == 1:
            raise InputError("chains must be at least 2: the error and R-hat both compare chains.")
        vars(self).update(
            sampler=choice("sampler", self.sampler, SAMPLERS),
            start=None if self.start is None else choice("start", self.start, STARTS),
            chains=whole("chains", self.chains, 2, 64),
            rtol=positive("rtol", self.rtol),
            min_ess=positive("min_ess", self.min_ess),
            max_rhat=positive("max_rhat", self.max_rhat),
            budget=None if self.budget is None else whole("budget", self.budget),
            dtype=choice("dtype", getattr(self.dtype, "__name__", self.dtype), ("float32", "float64")),
            swaps=None if self.swaps is None else flag("swaps", self.swaps),
            collapse_tail=flag("collapse_tail", self.collapse_tail),
            keep_weights=flag("keep_weights", self.keep_weights),
            step_size=None if self.step_size is None else positive("step_size", self.step_size),
            max_draws=whole("max_draws", self.max_draws, 100),
        )
        if self.min_ess < Options.min_ess:
            raise InputError(f"min_ess can only be tightened: give 40 or more, not {self.min_ess:g}.")
        if not 1 < self.max_rhat <= Options.max_rhat:
            raise InputError(f"max_rhat can only be tightened: give 1 < max_rhat <= 1.05, not {self.max_rhat:g}.")


def resolve_options(problem: Problem, given: dict[str, Any]) -> Options:
    """Check `given`, and fill in the defaults that depend on the problem."""
    names = [field.name for field in fields(Options)]
    for name in given:
        if name not in names:
            raise unknown("sampler option", name, names)
    options = Options(**given)
    try:
        channel(problem._activation)
        start = options.start or "guided"
    except NoTheoryError as error:
        if options.start == "guided" or options.collapse_tail:
            needs = "collapse_tail" if options.collapse_tail else "The guided start"
            raise InputError(f"{needs} needs the theory. {error}") from None
        start = options.start or "teacher"
    # About the same work at every size: a few minutes on a laptop.
    budget = options.budget or int(np.clip(2e13 / (problem.n * problem.d * problem.k), 20_000, 400_000))
    return replace(
        options, start=start, budget=budget, swaps=start == "random" if options.swaps is None else options.swaps
    )
