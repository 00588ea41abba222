"""From a problem to its sampled posterior."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayes_fl._checks import InputError
from bayes_fl._files import require_writable
from bayes_fl._machine import cores, require_memory
from bayes_fl._progress import progress_bar
from bayes_fl.model._index_problem import AnyProblem, as_network
from bayes_fl.model._problem import Instance, Problem
from bayes_fl.posterior._cost import sampling_memory
from bayes_fl.posterior._diagnostics import diagnose_errors
from bayes_fl.posterior._options import Options, resolve_options
from bayes_fl.posterior._result import Posterior, collect
from bayes_fl.posterior._run import Run
from bayes_fl.posterior._state import RunState, load_checkpoint, save_checkpoint
from bayes_fl.posterior._student import collapsed_student, full_student
from bayes_fl.theory._solution import theory_or_none

CHECKPOINT_SECONDS = 20.0


def sample(
    problem: AnyProblem, *, progress: bool = False, checkpoint: str | Path | None = None, **options: Any
) -> Posterior:
    """Sample the posterior of the problem's instance until the verdict passes or the budget ends.

    Args:
        progress: Show a progress bar on standard error.
        checkpoint: A file that the run is saved to as it goes. A later call continues from it, also with
            a larger budget or tighter criteria.
        sampler: `hmc` (default), `nuts` or `mclmc`.
        start: `guided` (the default where there is a theory), `teacher` (the default elsewhere) or `random`.
        chains: How many, at least 2 (default).
        rtol: The largest standard error of the error, relative to it (0.01).
        min_ess: The smallest total ESS (40).
        max_rhat: The largest split R-hat (1.05).
        budget: Gradients over all chains, warm-up included. The draw in progress is finished.
        dtype: `float32` (default) or `float64`.
        swaps: Add exact moves that swap rows and flip their signs. By default only for the random start.
        collapse_tail: Treat features far below threshold as noise. Faster, and an approximation.
        keep_weights: Keep the weights of every recorded draw.
        step_size: Fix the step, in whitened coordinates, instead of tuning it.
        max_draws: The recorded draws of a chain are thinned to at most this many (20,000).
    """
    problem = as_network(problem)
    resolved = resolve_options(problem, options)
    require_memory("Sampling this problem", sampling_memory(problem.d, problem.k, problem.n, asdict(resolved)))
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
    return sample_instance(problem, problem.draw(), resolved, progress, path)


def sample_instance(
    problem: Problem,
    instance: Instance,
    options: Options,
    progress: bool = False,
    checkpoint: Path | None = None,
) -> Posterior:
    """Sample with the model of `problem` on the data of `instance`."""
    began = saved = time.monotonic()
    theory = theory_or_none(problem)
    student = collapsed_student(problem, theory) if theory and options.collapse_tail else full_student(problem)
    planted = {"guided": theory.k_c if theory else 0, "teacher": problem.k, "random": 0}[str(options.start)]
    free = ("budget", "rtol", "min_ess", "max_rhat")
    identity = problem._settings() | {name: value for name, value in asdict(options).items() if name not in free}

    with (
        # BLAS's idle threads spin, and would take the cores from the chains.
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(options.chains, cores())) as pool,
        progress_bar(options.sampler, progress) as report,
    ):
        run = Run(student, instance, options, problem.seed, pool)
        state = load_checkpoint(checkpoint, identity) if checkpoint else None
        state = state or run.begin(planted, theory.error if theory else 0.0)
        earlier = state.seconds
        if not np.isfinite([chain.logdensity for chain in state.chains]).all():
            raise InputError(f"The log density overflows {options.dtype} at the start. Is noise_var too small?")
        while not (run.exhausted(state) or (state.draws and run.verdict(state).converged)):
            run.step(state)
            if progress:
                report(*_status(state, options))
            state.seconds = earlier + time.monotonic() - began
            if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, state, identity)
                saved = time.monotonic()
        if checkpoint:
            save_checkpoint(checkpoint, state, identity)
        verdict = run.verdict(state)
    return collect(problem, options, student, instance.teacher, planted, state, verdict)


def _status(state: RunState, options: Options) -> tuple[float, str]:
    spent = state.gradients / (options.budget or 1)
    error = diagnose_errors(state.trace.arrays)["error"]
    if not np.isfinite(error.se):
        return spent, f"warming up, {state.gradients:,} gradients"
    precise = min(error.ess / options.min_ess, (options.rtol * error.mean / error.se) ** 2, 0.95)
    status = f"error {error.mean:.4g} +- {error.se:.1g}, ESS {error.ess:.0f}, {state.gradients:,} gradients"
    return max(spent, precise), status
