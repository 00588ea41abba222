"""The settings of a sampling run, and its memory. Finding them does not load JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayes_fl.mcmc import ChainOptions
from bayes_fl.tap import require_tap, tap_applies
from bayes_fl.teacher import Problem, require_white_inputs
from bayes_fl.theory import NoTheoryError, has_quadratic_part, require_theory
from bayes_fl.utils import InputError, checked, choice, flag, unknown

STARTS = ("tap", "guided", "teacher", "random")


@dataclass(frozen=True, kw_only=True)
class Options(ChainOptions):
    """`sample` documents each field."""

    start: str | None = checked(choice, STARTS, default=None)
    swaps: bool | None = checked(flag, default=None)
    collapse_tail: bool = checked(flag, default=False)


def as_network(problem: Any) -> Problem:
    if not hasattr(problem, "as_network"):
        raise InputError(f"Sampling takes a Problem, and draws its data itself; not {type(problem).__name__}.")
    return problem.as_network()


def resolve_options(problem: Problem, given: dict[str, Any], prefer_tap: bool = True) -> Options:
    """Check `given`, and fill in the defaults that depend on the problem."""
    names = [field.name for field in fields(Options)]
    for name in given:
        if name not in names:
            raise unknown("sampler option", name, names)
    options = Options(**given)
    if options.start == "tap":
        require_tap(problem)
        if options.collapse_tail:
            raise InputError("collapse_tail cannot be combined with the start 'tap', which weighs every feature.")
    if options.collapse_tail:
        require_white_inputs("collapse_tail", problem)
    if has_quadratic_part(activation := problem.model.activation) and options.collapse_tail:
        raise InputError(
            f"collapse_tail needs c_2 = 0: with {activation.name!r} even the weakest features are not noise."
        )
    try:
        require_theory(problem)
        # With c_2 != 0 the theory's k_c is only a convention.
        usual = "teacher" if has_quadratic_part(activation) else "guided"
        start = options.start or ("tap" if prefer_tap and not options.collapse_tail and tap_applies(problem) else usual)
    except NoTheoryError as error:
        if options.start == "guided" or options.collapse_tail:
            needs = "collapse_tail" if options.collapse_tail else "The guided start"
            raise InputError(f"{needs} needs the theory. {error}") from None
        start = options.start or "teacher"
    # About the same work at every size: a few minutes on a laptop.
    budget = options.budget or int(np.clip(2e13 / (problem.n * problem.d * problem.k), 20_000, 400_000))
    return replace(
        options,
        start=start,
        budget=budget,
        swaps=start in ("tap", "random") if options.swaps is None else options.swaps,
    )


def sampling_memory(d: int, k: int, n: int, settings: Mapping[str, Any]) -> float:
    """Peak bytes for the data twice, the reservoir of draws, and the k x k matrices of scoring."""
    size = np.dtype(settings.get("dtype", Options.dtype)).itemsize
    per_chain = 300.0 * k * d * size + 300.0 * k**2
    return n * (d + 8.0) * (4 + size) + settings.get("chains", Options.chains) * per_chain
