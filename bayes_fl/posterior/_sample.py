"""From a problem to its sampled posterior."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.mcmc import Checkpoint, CheckpointError, run_chains, stored_checkpoint
from bayes_fl.posterior._collapse import collapse_tail
from bayes_fl.posterior._density import make_target
from bayes_fl.posterior._observables import observables_for, stretch_for
from bayes_fl.posterior._options import Options, as_network, resolve_options, sampling_memory
from bayes_fl.posterior._result import Posterior, collect
from bayes_fl.posterior._starts import planted_start, resumed_tap_start, tap_start
from bayes_fl.posterior._student import mismatch
from bayes_fl.teacher import AnyProblem, Instance, Problem, has_white_inputs, stream
from bayes_fl.theory import theory_or_none
from bayes_fl.utils import require_memory, require_writable


def sample(
    problem: AnyProblem, *, progress: bool = False, checkpoint: str | Path | None = None, **options: Any
) -> Posterior:
    """Sample the posterior of the problem's instance until the verdict passes or the budget ends.

    Args:
        progress: Show a progress bar on standard error.
        checkpoint: A file that the run is saved to as it goes. A later call continues from it, also with
            a larger budget or tighter criteria.
        sampler: `hmc` (default), `nuts` or `mclmc`.
        start: `tap` (the default wherever TAP applies), `guided`, `teacher` or `random`. A checkpoint keeps its own.
        chains: How many, at least 2 (default).
        rtol: The largest standard error of the error, relative to it (0.01).
        min_ess: The smallest bulk and tail effective sample size of either error (20).
        max_rhat: The largest rank-normalised R-hat of either error (1.05).
        budget: Gradients over all chains, warm-up included. The draw in progress is finished.
        dtype: `float32` (default) or `float64`.
        swaps: Add exact moves that swap rows and flip their signs. By default for the starts `tap` and `random`.
        collapse_tail: Treat features far below threshold as noise. Faster, and an approximation.
        keep_weights: Keep the weights of every recorded draw.
        step_size: Fix the step instead of tuning it. It is a time in whitened coordinates, and takes two gradients,
            so it is not NumPyro's or BlackJAX's `step_size`.
        max_draws: The recorded draws of a chain are thinned to at most this many (20,000).
        pointwise: Add the groups that `arviz.loo`, `compare` and predictive checks need, on up to 10,000 samples.
        width, activation, readouts, noise_var: The student's, if they are to differ from the teacher's. The result
            is then not Bayes-optimal. Readouts are numbers, taken as they are, or a law, which has unit norm.
    """
    problem = as_network(problem)
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
    stored = stored_checkpoint(path)
    if stored and "inputs" not in stored.identity and not has_white_inputs(problem):  # the first release wrote it
        raise CheckpointError(f"The checkpoint {path} is of a run with other inputs.")
    resolved = resolve_options(problem, options, prefer_tap=not stored or stored.identity.get("start") == "tap")
    require_memory("Sampling this problem", sampling_memory(problem.d, problem.k, problem.n, vars(resolved)))
    return sample_instance(problem, problem.draw(), resolved, progress, path)


def sample_instance(
    problem: Problem, instance: Instance, options: Options, progress: bool = False, checkpoint: Path | None = None
) -> Posterior:
    """Sample with the model of `problem` on the data of `instance`. Its teacher gives only the start and the scores."""
    (teacher, X, y), theory = instance, theory_or_none(problem)
    wrong = mismatch(problem, model := options.student(problem))
    if wrong and (stored := stored_checkpoint(checkpoint)) and "student" not in stored.identity:
        raise CheckpointError(f"The checkpoint {checkpoint} is of a run with another student.")
    if theory and options.collapse_tail:
        model = collapse_tail(model, theory)
    if options.start != "tap":
        start = planted_start(str(options.start), model, teacher.rows, theory)
    elif stored := stored_checkpoint(checkpoint):
        start = resumed_tap_start(stored)
    else:
        start = tap_start(model, instance, stream(problem.seed, "method"), progress)
    free = ("budget", "rtol", "min_ess", "max_rhat", "pointwise")
    identity = (
        {"inputs": problem.inputs}
        | problem.settings()
        | {name: value for name, value in options.of_run().items() if name not in free}
    )
    identity |= {"values": problem.model.activation.values + model.activation.values * ("activation" in wrong)}
    identity["student"] = wrong
    shown_as = dict.fromkeys(("fingerprint", "values"), "activation") | {"inputs_fingerprint": "input file"}
    extras = start.weighing._asdict() if start.weighing else {}
    target = make_target(model, X, y, options.dtype, bool(options.swaps), has_white_inputs(problem))
    observables = observables_for(model, teacher, start.weighing, follow=options.start == "tap", matched=not wrong)
    state, verdict = run_chains(
        target,
        lambda rng: np.asarray(target.position_of(start.rows(rng).astype(options.dtype))),
        observables,
        options,
        stream(problem.seed, "method"),
        stretch=stretch_for((theory.error if theory else 0.0) - model.dropped_power, model.noise_var),
        checkpoint=Checkpoint(checkpoint, identity, shown_as, extras) if checkpoint else None,
        progress=progress,
    )
    posterior = collect(problem, options, model, teacher, start, state, verdict, observables.worth(state.trace.arrays))
    if not options.pointwise:
        return posterior
    from bayes_fl.posterior._pointwise import workflow_groups

    groups = workflow_groups(model, instance, state.reservoir.arrays["weights"], stream(problem.seed, "test"))
    return replace(posterior, _workflow=groups)
