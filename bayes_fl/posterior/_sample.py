"""From a problem to its sampled posterior: options, starts, chains, estimate and result."""

import math
import time
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from bayes_fl.density import Targets
from bayes_fl.likelihood import LikelihoodLike
from bayes_fl.mcmc import Checkpoint, compile_run, load_checkpoint, run_chains, stored_checkpoint
from bayes_fl.model import ActivationLike, KnownModel, KnownPerceptron
from bayes_fl.numerics import compiling_ahead, on_accelerator
from bayes_fl.posterior._collect import collect, measure_long_chains, measure_sides
from bayes_fl.posterior._lengthening import LengthenedStages
from bayes_fl.posterior._observables import observables_for, stretch_for
from bayes_fl.posterior._options import (
    BOTH,
    FOLLOWING,
    Options,
    as_network,
    resolve_options,
    sampling_memory,
    teachers_chains,
    work_of,
)
from bayes_fl.posterior._result import Posterior
from bayes_fl.posterior._side_history import RecordedStages
from bayes_fl.posterior._starts import Start, new_start, resumed_start
from bayes_fl.posterior._student import caveats, mismatch, sampled_model, student_model
from bayes_fl.posterior._two_sides import Trust
from bayes_fl.tap import tap_applies
from bayes_fl.teacher import (
    AnyProblem,
    Instance,
    Problem,
    has_exact_errors,
    has_white_inputs,
    stream,
)
from bayes_fl.theory import theory_or_none
from bayes_fl.utils import flag, require_memory, require_writable, shows_progress, whole

_FREE = ("budget", "rtol", "min_ess", "max_rhat", "pointwise")  # a resumed run may change these
# What a refusal calls the keys of a checkpoint's identity.
_SHOWN_AS = {
    "fingerprint": "activation",
    "values": "activation",
    "inputs_fingerprint": "input file",
    "likelihood_fingerprint": "likelihood",
    "weights_fingerprint": "teacher's weights",
}


def sample(
    problem: AnyProblem,
    *,
    sampler: str | None = None,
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
    likelihood: LikelihoodLike | None = None,
    lengthen: bool = True,
    progress: bool | None = None,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Posterior:
    """Sample the posterior of the problem's instance, until its error settles or the budget ends.

    Many short chains start from two sides, and a tighter criterion only lengthens them. A named
    `start` gives a few long chains from one side instead, as in the paper. An option that is None
    is chosen for the problem.

    Args:
        problem: Its seed determines the instance.
        lengthen: Once the interval is narrow enough, run on until ArviZ shows every R-hat under
            1.01 and every ESS over 400, if that takes under about a minute. The error and its
            interval then come from the longer chains. It is for the start `both`.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.
        checkpoint: A file that the run is saved to as it goes. A later call continues from it, also
            with a larger budget or tighter criteria.
        sampler: `mclmc`, `hmc` or `nuts`. The default is `mclmc` for the usual short chains on a
            drawn perceptron with noise. It is `hmc`, which has no bias, for everything else, and
            for a problem so small that `lengthen` applies. A checkpoint keeps its own.
        start: `both` (default), or for long chains `tap`, `guided`, `teacher` or `random`. A
            checkpoint keeps its own.
        chains: How many. The start `both` has 8 by default and never fewer than 6. Other starts
            have 2 by default.
        rtol: The standard error of the error to aim for, relative to it: 0.01, or up to 0.016 for
            short chains on a large problem. Long chains must reach it to converge, and short ones
            only if it is under 0.01.
        min_ess: The smallest bulk and tail effective sample size of either error.
        max_rhat: The largest rank-normalised R-hat of either error. Chains from two sides must meet
            this limit and `min_ess` only if you tighten one of them.
        budget: Gradients over all chains, warm-up included. The draw in progress is finished.
        dtype: `float32` or `float64`. By default the second is used below a noise variance of 1e-4.
        swaps: Add exact moves that swap a perceptron's rows and flip their signs. By default they
            are used with one hidden layer, for the starts `both`, `tap` and `random`.
        collapse_tail: Treat features far below threshold as noise. Faster, and an approximation.
        keep_weights: Keep the weights of every recorded draw.
        step_size: Fix the step instead of tuning it. It is a time in whitened coordinates, and
            takes two gradients, so it is not NumPyro's or BlackJAX's `step_size`.
        max_draws: The recorded draws of a chain are thinned to at most this many. Short chains keep
            about 128, unless a criterion is tightened.
        pointwise: Add the groups that `arviz.loo`, `compare` and predictive checks need, on up to
            10,000 samples.
        width, activation, readouts, noise_var, likelihood: The student's, if they differ from the
            teacher's. The result is then not Bayes-optimal. Readouts are numbers, taken as they
            are, or a law, which has unit norm. For labels without noise, `noise_var` replaces the
            problem's `assumed_noise_var`, and the chains still start from two sides.
        options: Any other keyword is refused, with the nearest name.

    Returns:
        The draws, the error with its interval, the overlaps and the verdict.
    """
    arguments = locals().copy()
    named = {name: arguments[name] for name in Options.__dataclass_fields__}
    lengthen = flag("lengthen", lengthen)
    problem = as_network(problem)
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
    stored = stored_checkpoint(path)
    earlier: dict[str, Any] = stored.identity if stored else {}
    named |= {name: earlier.get(name) for name in ("sampler", "dtype") if named[name] is None}
    resolved = resolve_options(problem, named | options, earlier.get("start"), lengthen)
    if chains is not None and whole("chains", chains) < resolved.chains:
        warnings.warn(
            f"Two sides need {resolved.chains} chains, so that many run. For fewer, name a start.",
            stacklevel=2,
        )
    require_memory("Sampling this problem", _memory(problem, resolved))
    shown = shows_progress(progress)
    return sample_instance(problem, problem.draw(), resolved, shown, path, lengthen=lengthen)


def _memory(problem: Problem, options: Options) -> float:
    """Return the peak bytes. An architecture counts as a perceptron with as many weights."""
    if problem.is_perceptron:
        return sampling_memory(problem.d, problem.k, problem.n, vars(options), problem.inner)
    model = problem.model
    d = math.prod(model.architecture.input_shape)
    k = min(math.ceil(model.layout.size / d), math.isqrt(model.layout.size))
    return sampling_memory(d, k, problem.n, vars(options))


def sample_instance(
    problem: Problem,
    instance: Instance,
    options: Options,
    progress: bool = False,
    checkpoint: Path | None = None,
    start: Start | None = None,
    lengthen: bool = False,
) -> Posterior:
    """Return the posterior of the problem's model on the data of `instance`.

    The instance's teacher gives only the starts and the scores.
    """
    began = time.monotonic()
    theory = theory_or_none(problem)
    model = sampled_model(problem, options, theory)
    wrong = mismatch(problem, student_model(problem, options))
    saved = _checkpoint_for(checkpoint, problem, options, model, wrong) if checkpoint else None
    white = has_white_inputs(problem)
    targets = Targets(model, instance.X, instance.y, options.dtype, bool(options.swaps), white)
    if stored := stored_checkpoint(checkpoint):
        start = resumed_start(stored, theory)
    if start is None:
        with _compiling_beside_tap(problem, targets, options):
            start = new_start(problem, instance, options, progress)

    of_chains = targets.near_each(start.draws)
    positions = (
        []
        if stored
        else [one.placed(draw) for one, draw in zip(of_chains, start.draws, strict=True)]
    )
    is_matched = not wrong and not caveats(problem, model)
    observables = observables_for(
        model, instance.teacher, start.weighing, str(options.start), matched=is_matched
    )._replace(limits=targets.step_limits)
    trust = Trust(
        observables=observables,
        options=options,
        weighing=start.weighing,
        d=instance.teacher.inputs.effective_dimension(problem.d),
        is_blind=start.is_blind,
        work=work_of(problem, model),
        is_matched=is_matched,
        is_noiseless=not problem.noise_var,
    )
    # Blind chains may be in a rougher place than the teacher's, and need a smaller step.
    apart_from = options.chains if start.weighing else teachers_chains(options.chains)
    kind: Any = RecordedStages
    if lengthen:
        is_exact = has_exact_errors(instance.teacher)
        kind = partial(LengthenedStages, trust=trust, has_exact_errors=is_exact)
    stages = kind(observables, options, trust.assess, apart_from, start.weighing)
    expected_error = theory.nonlinear_error - model.dropped_power if theory else 0.0
    state, verdict = run_chains(
        of_chains,
        positions,
        observables,
        replace(options, budget=max(1, (options.budget or 0) - start.gradients)),
        stream(problem.seed, "method"),
        schedule=stages if options.start == BOTH else None,
        stretch=stretch_for(expected_error, model.noise_as_error),
        checkpoint=saved._replace(extras=start.extras(targets.follow_the_chains))
        if saved
        else None,
        progress=progress,
        starting_seconds=time.monotonic() - began,
    )
    state = replace(state, gradients=state.gradients + start.gradients)

    if options.start == BOTH:
        measured = measure_sides(stages.stage(state), state, trust, verdict)
    else:
        measured = measure_long_chains(state, observables, options, start.weighing, verdict)
    posterior = collect(problem, options, model, instance, start, state, measured)
    return replace(posterior, _groups=posterior._groups | stages.groups(state))


def _compiling_beside_tap(
    problem: Problem, targets: Targets, options: Options
) -> AbstractContextManager[None]:
    """Return a context that compiles the chains, if the start's search will leave a core idle."""
    if options.start not in FOLLOWING or not tap_applies(problem) or on_accelerator():
        return nullcontext()
    (shape,) = targets.model.layout.shapes
    return compiling_ahead(partial(compile_run, targets.near(), shape, options), options.dtype)


def _checkpoint_for(
    path: Path, problem: Problem, options: Options, model: KnownModel, wrong: dict[str, Any]
) -> Checkpoint:
    """Return this run's checkpoint, and refuse a file of another run before any work is done."""
    identity = problem.settings() | {"student": wrong}
    identity |= {name: value for name, value in options.of_run().items() if name not in _FREE}
    if not problem.noise_var:
        identity["assumed_noise_var"] = model.noise_var
    shown_as = _SHOWN_AS | {"fingerprint": "architecture"}
    if isinstance(model, KnownPerceptron):
        of_student = model.activation.values if "activation" in wrong else ""
        identity["values"] = problem.perceptron.activation.values + of_student
        shown_as = _SHOWN_AS
    checkpoint = Checkpoint(path, identity, shown_as)
    load_checkpoint(checkpoint)
    return checkpoint
