"""The settings of a sampling run, and its memory. Finding them does not load JAX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayes_fl.mcmc import ChainOptions, precision_for
from bayes_fl.model import (
    KnownModel,
    canonical_readout,
    weight_count,
)
from bayes_fl.posterior._student import STUDENT, StudentOptions, mismatch, student_model
from bayes_fl.tap import require_tap
from bayes_fl.teacher import Problem, require_network, require_plain, require_white_inputs
from bayes_fl.theory import NoTheoryError, has_quadratic_part, require_theory
from bayes_fl.utils import InputError, checked, choice, flag, unknown

BOTH = "both"  # many short chains from two sides. Every other start is that of a few long chains.
STARTS = (BOTH, "tap", "guided", "teacher", "random")
FOLLOWING = (BOTH, "tap")  # from these starts, a feature's overlap is with whichever row holds it
SHORT_CHAINS = 8
_FEWEST_SHORT_CHAINS = 6  # a side's own standard error takes three
_LOOSEST_RTOL = 0.016  # with which the gap between the sides leaves a half-width of about 3%
_CHEAP_WORK = 4e7  # under which `lengthen` can afford chains that mix


@dataclass(frozen=True, kw_only=True)
class Options(StudentOptions, ChainOptions):
    """`sample` documents each field."""

    start: str | None = checked(choice, STARTS, default=None)
    swaps: bool | None = checked(flag, default=None)
    pointwise: bool = checked(flag, default=False)

    def of_run(self) -> dict[str, Any]:
        """Return all but those of the student, whose names a problem has too."""
        return {name: value for name, value in vars(self).items() if name not in STUDENT}


def as_network(problem: Any) -> Problem:
    """Return the `Problem` whose posterior stands for that of this problem of any family."""
    if not hasattr(problem, "as_network"):
        raise InputError(
            f"Sampling takes a Problem, and draws its data itself; not {type(problem).__name__}."
        )
    return problem.as_network()


def teachers_chains(chains: int) -> int:
    """Return how many of the chains, which are the first ones, are the teacher's side."""
    return (chains + 1) // 2


def work_of(problem: Problem, model: KnownModel) -> float:
    """Return the inputs times the weights, to which a gradient's time is about proportional."""
    tokens = np.prod(getattr(model.architecture, "input_shape", ())[:-1])
    return float(problem.n * tokens * model.layout.size)


def resolve_options(
    problem: Problem, given: dict[str, Any], begun: str | None = None, lengthen: bool = False
) -> Options:
    """Return the checked options, with those that are absent or None chosen for the problem.

    `begun` is the start that a checkpoint began with, which is kept. `sample` documents
    `lengthen`.
    """
    names = [field.name for field in fields(Options)]
    for name in given:
        if name not in names:
            raise unknown("sampler option", name, names)
    given = {name: value for name, value in given.items() if value is not None}
    options = Options(**given)
    if options.readouts is not None and problem.is_perceptron:
        readouts = canonical_readout("readouts", options.readouts, options.width or problem.k)
        options = replace(options, readouts=readouts)
    model = student_model(problem, options)
    is_mismatched = bool(mismatch(problem, model))
    _require_possible(problem, options, is_mismatched)

    start = options.start or _usual_start(options, is_mismatched, begun)
    work = work_of(problem, model)
    usual: dict[str, Any] = {
        "start": start,
        "dtype": precision_for(model.noise_var, model.power),
        "swaps": start in (BOTH, "tap", "random") and _can_swap(problem),
        # About the same work at every size, which is some minutes on a laptop.
        "budget": int(np.clip(2e13 / work, 20_000, 400_000)),
    }
    if start == BOTH:
        usual["chains"] = SHORT_CHAINS
        usual["rtol"] = float(np.clip(0.01 * np.sqrt(work / 2e8), 0.01, _LOOSEST_RTOL))
        usual["sampler"] = _usual_sampler(problem, options, lengthen and work < _CHEAP_WORK)
        options = replace(options, chains=max(options.chains, _FEWEST_SHORT_CHAINS))
    return replace(options, **{name: usual[name] for name in usual if name not in given})


def _usual_sampler(problem: Problem, options: Options, runs_long: bool) -> str:
    """Return MCLMC, which is the fastest, where its intervals have been shown to hold.

    They would not cover its small bias once they are far narrower than usual.
    """
    is_checked = problem.is_perceptron and not problem.is_given and problem.noise_var > 0
    is_precise = runs_long or options.asks_for_precision or options.asks_for_mixing
    return "mclmc" if is_checked and not is_precise else "hmc"


def _can_swap(problem: Problem) -> bool:
    return problem.is_perceptron and not problem.inner


def _usual_start(options: Options, is_mismatched: bool, begun: str | None) -> str:
    """Return the start of a run that names none. No criterion changes it."""
    if begun in STARTS:
        return begun
    if is_mismatched:
        return "teacher"
    return "guided" if options.collapse_tail else BOTH


def _require_possible(problem: Problem, options: Options, is_mismatched: bool) -> None:
    """Refuse a start or an approximation that does not apply."""
    what = "collapse_tail" if options.collapse_tail else f"The start {options.start!r}"
    if is_mismatched and (options.start in (BOTH, "tap", "guided") or options.collapse_tail):
        raise InputError(
            f"{what} is for the Bayes-optimal student. "
            "A mismatched one starts at teacher or random."
        )
    if options.start == "tap":
        require_tap(problem)
    if options.swaps and not _can_swap(problem):
        has = "inner layers" if problem.inner else "another architecture"
        raise InputError(f"swaps are for one hidden layer, and this teacher has {has}.")
    if options.collapse_tail:
        _require_a_tail(problem, options)
    if options.start == "guided":
        require_network("The guided start", problem)
    if options.start == "guided" or options.collapse_tail:
        try:
            require_theory(problem)
        except NoTheoryError as error:
            needs = "collapse_tail" if options.collapse_tail else "The guided start"
            raise InputError(f"{needs} needs the theory. {error}") from None


def _require_a_tail(problem: Problem, options: Options) -> None:
    require_plain("collapse_tail", problem)
    if options.start in FOLLOWING:
        raise InputError(
            f"collapse_tail cannot be combined with the start {options.start!r}, "
            "which needs every row."
        )
    require_white_inputs("collapse_tail", problem)
    activation = problem.perceptron.activation
    if has_quadratic_part(activation):
        raise InputError(
            f"collapse_tail needs c_2 = 0: with {activation.name!r} even the weakest features "
            "are not noise."
        )


def sampling_memory(
    d: int, k: int, n: int, settings: Mapping[str, Any], inner: Sequence[int] = ()
) -> float:
    """Return the peak bytes: the data twice, the reservoir of draws, and scoring's matrices."""
    k = max(k, student_width(k, settings))
    itemsize = np.dtype(settings.get("dtype", Options.dtype)).itemsize
    weights = weight_count(d, inner, k)
    per_chain = 300.0 * weights * itemsize + 300.0 * sum(units**2 for units in (*inner, k))
    pointwise = 3e8 + 3000.0 * weights if settings.get("pointwise") else 0
    usual_chains = SHORT_CHAINS if settings.get("start") == BOTH else Options.chains
    data = n * (d + 8.0) * (4 + itemsize)
    return data + settings.get("chains", usual_chains) * per_chain + pointwise


def student_width(k: int, settings: Mapping[str, Any]) -> int:
    """Return the width that these options give the student of a teacher with k features."""
    readouts = settings.get("readouts")
    return settings.get("width") or (len(readouts) if isinstance(readouts, list | tuple) else k)
