"""The settings of a sampling run, and its memory. Finding them does not load JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayes_fl.mcmc import ChainOptions
from bayes_fl.model import ActivationLike, KnownModel, canonical_activation, canonical_readout
from bayes_fl.posterior._student import STUDENT, mismatch, student_model
from bayes_fl.tap import require_tap, tap_applies
from bayes_fl.teacher import Problem, require_white_inputs
from bayes_fl.theory import NoTheoryError, has_quadratic_part, require_theory
from bayes_fl.utils import InputError, checked, choice, flag, positive, unknown, whole

STARTS = ("tap", "guided", "teacher", "random")


@dataclass(frozen=True, kw_only=True)
class Options(ChainOptions):
    """`sample` documents each field."""

    start: str | None = checked(choice, STARTS, default=None)
    swaps: bool | None = checked(flag, default=None)
    collapse_tail: bool = checked(flag, default=False)
    pointwise: bool = checked(flag, default=False)
    width: int | None = checked(whole, 1, 10**6, default=None)
    activation: ActivationLike | None = checked(canonical_activation, default=None)
    readouts: Any = None
    noise_var: float | None = checked(positive, default=None)

    def student(self, problem: Problem) -> KnownModel:
        return student_model(problem, self.width, self.activation, self.readouts, self.noise_var)

    def of_run(self) -> dict[str, Any]:
        """All but those of the student, whose names a problem has too."""
        return {name: value for name, value in vars(self).items() if name not in STUDENT}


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
    if options.readouts is not None:
        options = replace(options, readouts=canonical_readout("readouts", options.readouts, options.width or problem.k))
    model = options.student(problem)
    if mismatch(problem, model):
        if options.start in ("tap", "guided") or options.collapse_tail:
            what = "collapse_tail" if options.collapse_tail else f"The start {options.start!r}"
            raise InputError(f"{what} is for the Bayes-optimal student. A mismatched one starts at teacher or random.")
        options = replace(options, start=options.start or "teacher")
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
    budget = options.budget or int(np.clip(2e13 / (problem.n * problem.d * model.features), 20_000, 400_000))
    return replace(
        options,
        start=start,
        budget=budget,
        swaps=start in ("tap", "random") if options.swaps is None else options.swaps,
    )


def sampling_memory(d: int, k: int, n: int, settings: Mapping[str, Any]) -> float:
    """Peak bytes for the data twice, the reservoir of draws, and the k x k matrices of scoring."""
    k = max(k, student_width(k, settings))
    size = np.dtype(settings.get("dtype", Options.dtype)).itemsize
    per_chain = 300.0 * k * d * size + 300.0 * k**2
    pointwise = 3e8 + 3000.0 * k * d if settings.get("pointwise") else 0
    return n * (d + 8.0) * (4 + size) + settings.get("chains", Options.chains) * per_chain + pointwise


def student_width(k: int, settings: Mapping[str, Any]) -> int:
    readouts = settings.get("readouts")
    return settings.get("width") or (len(readouts) if isinstance(readouts, list | tuple) else k)
