"""The settings of a sampling run, and its memory. Finding them does not load JAX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayes_fl.likelihood import canonical_likelihood
from bayes_fl.mcmc import ChainOptions, precision_for
from bayes_fl.model import (
    ActivationLike,
    KnownModel,
    canonical_activation,
    canonical_readout,
    weight_count,
)
from bayes_fl.posterior._student import STUDENT, mismatch, student_model
from bayes_fl.tap import require_tap
from bayes_fl.teacher import Problem, require_plain, require_white_inputs
from bayes_fl.theory import NoTheoryError, has_quadratic_part, require_theory
from bayes_fl.utils import InputError, checked, choice, flag, positive, unknown, whole

BOTH = "both"  # many short chains from two sides. Every other start is that of a few long chains.
STARTS = (BOTH, "tap", "guided", "teacher", "random")
FOLLOWING = (BOTH, "tap")  # from these starts, a feature's overlap is with whichever row holds it
SHORT_CHAINS = 8
_FEWEST_SHORT_CHAINS = 6  # a side's own standard error takes three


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
    likelihood: str | None = checked(canonical_likelihood, default=None)

    def student(self, problem: Problem) -> KnownModel:
        return student_model(
            problem, self.width, self.activation, self.readouts, self.noise_var, self.likelihood
        )

    def of_run(self) -> dict[str, Any]:
        """All but those of the student, whose names a problem has too."""
        return {name: value for name, value in vars(self).items() if name not in STUDENT}


def as_network(problem: Any) -> Problem:
    if not hasattr(problem, "as_network"):
        raise InputError(
            f"Sampling takes a Problem, and draws its data itself; not {type(problem).__name__}."
        )
    return problem.as_network()


def teachers_chains(chains: int) -> int:
    """From the start `both`, the first so many chains are the teacher's side."""
    return (chains + 1) // 2


def resolve_options(problem: Problem, given: dict[str, Any], begun: str | None = None) -> Options:
    """Return the checked options, with those that are absent or None chosen for the problem.

    `begun` is the start that a checkpoint began with, which is kept.
    """
    names = [field.name for field in fields(Options)]
    for name in given:
        if name not in names:
            raise unknown("sampler option", name, names)
    given = {name: value for name, value in given.items() if value is not None}
    options = Options(**given)
    if options.readouts is not None:
        options = replace(
            options,
            readouts=canonical_readout("readouts", options.readouts, options.width or problem.k),
        )
    model = options.student(problem)
    if "dtype" not in given:
        options = replace(options, dtype=precision_for(model.noise_var, model.power))
    is_mismatched = bool(mismatch(problem, model))
    _require_possible(problem, options, is_mismatched)

    start = options.start or _usual_start(options, is_mismatched, begun)
    chains = options.chains
    if start == BOTH:
        chains = max(chains, _FEWEST_SHORT_CHAINS) if "chains" in given else SHORT_CHAINS
    # About the same work at every size: a minute or so on a laptop for the precision, and some minutes at most.
    work = problem.n * weight_count(problem.d, model.inner, model.features)
    budget = options.budget or int(np.clip(2e13 / work, 20_000, 400_000))
    if start == BOTH and "rtol" not in given:
        options = replace(options, rtol=float(np.clip(0.01 * np.sqrt(work / 2e8), 0.01, 0.025)))
    swaps_help = start in (BOTH, "tap", "random") and not problem.inner
    swaps = swaps_help if options.swaps is None else options.swaps
    return replace(options, start=start, chains=chains, budget=budget, swaps=swaps)


def _usual_start(options: Options, is_mismatched: bool, begun: str | None) -> str:
    """Return the start of a run that names none. No criterion and no number of chains changes it."""
    if begun in STARTS:
        return begun
    if is_mismatched:
        return "teacher"
    return "guided" if options.collapse_tail else BOTH


def _require_possible(problem: Problem, options: Options, is_mismatched: bool) -> None:
    """Refuse a start or an approximation that does not apply."""
    if is_mismatched and (options.start in (BOTH, "tap", "guided") or options.collapse_tail):
        what = "collapse_tail" if options.collapse_tail else f"The start {options.start!r}"
        raise InputError(
            f"{what} is for the Bayes-optimal student. A mismatched one starts at teacher or random."
        )
    if options.start == "tap":
        require_tap(problem)
    if options.swaps and problem.inner:
        raise InputError("swaps are for one hidden layer, and this teacher has inner layers.")
    if options.collapse_tail:
        require_plain("collapse_tail", problem)
        if options.start in FOLLOWING:
            raise InputError(
                f"collapse_tail cannot be combined with the start {options.start!r}, which needs every row."
            )
        require_white_inputs("collapse_tail", problem)
        if has_quadratic_part(activation := problem.model.activation):
            raise InputError(
                f"collapse_tail needs c_2 = 0: with {activation.name!r} even the weakest features are not noise."
            )
    if options.start == "guided" or options.collapse_tail:
        try:
            require_theory(problem)
        except NoTheoryError as error:
            needs = "collapse_tail" if options.collapse_tail else "The guided start"
            raise InputError(f"{needs} needs the theory. {error}") from None


def sampling_memory(
    d: int, k: int, n: int, settings: Mapping[str, Any], inner: Sequence[int] = ()
) -> float:
    """Peak bytes for the data twice, the reservoir of draws, and the k x k matrices of scoring."""
    k = max(k, student_width(k, settings))
    size = np.dtype(settings.get("dtype", Options.dtype)).itemsize
    weights = weight_count(d, inner, k)
    per_chain = 300.0 * weights * size + 300.0 * sum(units**2 for units in (*inner, k))
    pointwise = 3e8 + 3000.0 * weights if settings.get("pointwise") else 0
    chains = settings.get(
        "chains", SHORT_CHAINS if settings.get("start") == BOTH else Options.chains
    )
    return n * (d + 8.0) * (4 + size) + chains * per_chain + pointwise


def student_width(k: int, settings: Mapping[str, Any]) -> int:
    readouts = settings.get("readouts")
    return settings.get("width") or (len(readouts) if isinstance(readouts, list | tuple) else k)
