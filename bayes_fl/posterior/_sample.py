"""From a problem to its sampled posterior: options, starts, chains, estimate and verdict, result."""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from bayes_fl.mcmc import InStages, run_chains, stored_checkpoint
from bayes_fl.model import ActivationLike, KnownModel, weight_count
from bayes_fl.posterior._checkpoints import checkpoint_for
from bayes_fl.posterior._collapse import without_tail
from bayes_fl.posterior._collect import collect
from bayes_fl.posterior._density import make_target
from bayes_fl.posterior._measured import measure_long_chains, measure_sides
from bayes_fl.posterior._observables import observables_for, stretch_for
from bayes_fl.posterior._options import (
    BOTH,
    Options,
    as_network,
    resolve_options,
    sampling_memory,
    teachers_chains,
)
from bayes_fl.posterior._result import Posterior
from bayes_fl.posterior._starts import Start, planted_start, resumed_start, tap_start
from bayes_fl.posterior._student import mismatch
from bayes_fl.posterior._two_sided_start import beside_blind, beside_tap
from bayes_fl.posterior._two_sided_verdict import Trust
from bayes_fl.tap import tap_applies
from bayes_fl.teacher import AnyProblem, Instance, Problem, has_white_inputs, inputs_of, stream
from bayes_fl.theory import Theory, theory_or_none
from bayes_fl.utils import require_memory, require_writable, whole


def sample(
    problem: AnyProblem,
    *,
    sampler: str = Options.sampler,
    start: str | None = None,
    chains: int | None = None,
    rtol: float | None = None,
    min_ess: float = Options.min_ess,
    max_rhat: float = Options.max_rhat,
    budget: int | None = None,
    dtype: str | None = None,
    swaps: bool | None = None,
    collapse_tail: bool = False,
    keep_weights: bool = False,
    step_size: float | None = None,
    max_draws: int = Options.max_draws,
    pointwise: bool = False,
    width: int | None = None,
    activation: ActivationLike | None = None,
    readouts: ArrayLike | str | None = None,
    noise_var: float | None = None,
    likelihood: str | None = None,
    progress: bool = False,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Posterior:
    """Sample the posterior of the problem's instance until its error has settled or the budget ends.

    Many short chains start from two sides, and a tighter criterion only lengthens them. A named `start` gives a few
    long chains from one side instead, as in the paper. An option that is None is chosen for the problem.

    Args:
        problem: Its seed determines the instance.
        progress: Show a progress bar on standard error.
        checkpoint: A file that the run is saved to as it goes. A later call continues from it, also with
            a larger budget or tighter criteria.
        sampler: `hmc` (default), `nuts` or `mclmc`.
        start: `both` (default), or for long chains `tap`, `guided`, `teacher` or `random`. A checkpoint keeps its own.
        chains: How many. The start `both` has 8 by default and never fewer than 6. Other starts have 2 by default.
        rtol: The standard error of the error to aim for, relative to it: 0.01, or up to 0.025 for short chains on
            a large problem. Long chains must reach it to converge, and short ones only if it is under 0.01.
        min_ess: The smallest bulk and tail effective sample size of either error.
        max_rhat: The largest rank-normalised R-hat of either error. Chains from two sides must meet this limit and
            `min_ess` only if you tighten one of them.
        budget: Gradients over all chains, warm-up included. The draw in progress is finished.
        dtype: `float32` or `float64`. By default the second is used below a noise variance of 1e-4.
        swaps: Add exact moves that swap rows and flip their signs. By default for `both`, `tap` and `random`,
            unless the teacher is deep.
        collapse_tail: Treat features far below threshold as noise. Faster, and an approximation.
        keep_weights: Keep the weights of every recorded draw.
        step_size: Fix the step instead of tuning it. It is a time in whitened coordinates, and takes two gradients,
            so it is not NumPyro's or BlackJAX's `step_size`.
        max_draws: The recorded draws of a chain are thinned to at most this many. Short chains keep about
            128, unless a criterion is tightened.
        pointwise: Add the groups that `arviz.loo`, `compare` and predictive checks need, on up to 10,000 samples.
        width, activation, readouts, noise_var, likelihood: The student's, if they differ from the teacher's. The result
            is then not Bayes-optimal. Readouts are numbers, taken as they are, or a law, which has unit norm.
        options: Any other keyword is refused, with the nearest name.

    Returns:
        The draws, the error with its interval, the overlaps and the verdict.
    """
    named = {
        name: value for name, value in locals().items() if name in Options.__dataclass_fields__
    }
    problem = as_network(problem)
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
    stored = stored_checkpoint(path)
    if stored and dtype is None:
        named["dtype"] = stored.identity.get("dtype")
    resolved = resolve_options(
        problem, named | options, str(stored.identity.get("start")) if stored else None
    )
    if chains is not None and whole("chains", chains) < resolved.chains:
        warnings.warn(
            f"Two sides need {resolved.chains} chains, so that many run. For fewer, name a start.",
            stacklevel=2,
        )
    require_memory(
        "Sampling this problem",
        sampling_memory(problem.d, problem.k, problem.n, vars(resolved), problem.inner),
    )
    return sample_instance(problem, problem.draw(), resolved, progress, path)


def sample_instance(
    problem: Problem,
    instance: Instance,
    options: Options,
    progress: bool = False,
    checkpoint: Path | None = None,
    start: Start | None = None,
) -> Posterior:
    """Sample with the model of `problem` on the data of `instance`. Its teacher gives only starts and scores."""
    began = time.monotonic()
    theory = theory_or_none(problem)
    model = _sampled_model(problem, options, theory)
    wrong = mismatch(problem, options.student(problem))
    saved = checkpoint_for(checkpoint, problem, options, model, wrong) if checkpoint else None
    if stored := stored_checkpoint(checkpoint):
        start = resumed_start(stored, theory)
    start = start or new_start(problem, instance, options, progress)
    target = make_target(
        model, instance.X, instance.y, options.dtype, bool(options.swaps), has_white_inputs(problem)
    )

    observables = observables_for(
        model, instance.teacher, start.weighing, str(options.start), matched=not wrong
    )
    trust, schedule = None, None
    if options.start == BOTH:
        trust = Trust(
            observables=observables,
            options=options,
            weighing=start.weighing,
            d=inputs_of(instance.teacher).effective_dimension(problem.d),
            is_blind=start.is_blind,
            work=problem.n * weight_count(problem.d, model.inner, model.features),
        )
        # Blind chains may be in a rougher place than the teacher's, and need a smaller step.
        apart_from = options.chains if start.weighing else teachers_chains(options.chains)
        schedule = InStages(observables, options, trust.assess, apart_from)
    expected_error = theory.nonlinear_error if theory else 0.0
    state, verdict = run_chains(
        target,
        start.positions(target, options.dtype),
        observables,
        replace(options, budget=max(1, (options.budget or 0) - start.gradients)),
        stream(problem.seed, "method"),
        schedule=schedule,
        stretch=stretch_for(expected_error - model.dropped_power, model.noise_as_error),
        checkpoint=saved._replace(extras=start.extras()) if saved else None,
        progress=progress,
        starting_seconds=time.monotonic() - began,
    )
    state = replace(state, gradients=state.gradients + start.gradients)

    if trust and schedule:
        measured = measure_sides(schedule.stage(state), state, trust, verdict)
    else:
        measured = measure_long_chains(state, observables, options, start.weighing, verdict)
    posterior = collect(problem, options, model, instance.teacher, start, state, measured)
    if not options.pointwise:
        return posterior
    from bayes_fl.posterior._pointwise import workflow_groups

    groups = workflow_groups(model, instance, measured.reservoir, stream(problem.seed, "test"))
    return replace(posterior, _workflow=groups)


def new_start(
    problem: Problem, instance: Instance, options: Options, progress: bool = False
) -> Start:
    theory = theory_or_none(problem)
    model = _sampled_model(problem, options, theory)
    rng = stream(problem.seed, "method")
    if options.start == "tap":
        return tap_start(model, instance, rng, progress)
    if options.start != BOTH:
        return planted_start(str(options.start), model, instance.teacher, theory)
    with_tap = (
        beside_tap(model, instance, theory, options.chains, rng, progress)
        if tap_applies(problem)
        else None
    )
    return with_tap or beside_blind(model, instance, options, has_white_inputs(problem), rng)


def _sampled_model(problem: Problem, options: Options, theory: Theory | None) -> KnownModel:
    model = options.student(problem)
    return without_tail(model, theory) if theory and options.collapse_tail else model
