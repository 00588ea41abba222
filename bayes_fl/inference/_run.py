"""The run of `infer`: the warm-up, and then chains that are judged after shares of the budget."""

import copy
import time
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_fl.inference._layers import SampledLayers
from bayes_fl.inference._model import InferOptions
from bayes_fl.inference._sampled import SharedTarget
from bayes_fl.inference._verdict import is_final, observables_for
from bayes_fl.inference._warm_up import WarmUp, positions, warm_up
from bayes_fl.mcmc import (
    AlreadyTuned,
    Checkpoint,
    OwnKernel,
    RunState,
    Target,
    load_checkpoint,
    run_chains,
    stored_checkpoint,
)
from bayes_fl.utils import progress_bar
from bayes_fl.verdict import Verdict

# The shares of the budget after which a run may end early. The driver retunes only in the first
# half of a budget, so each must be more than twice the one before.
_SHARES = (1 / 27, 1 / 9, 1 / 3)
_LEAST_SHARE = 8000  # gradients

AnySampled = SharedTarget | SampledLayers


def run(
    sampled: AnySampled,
    start: Any,
    options: InferOptions,
    checkpoint: Checkpoint | None = None,
    progress: bool = False,
) -> tuple[RunState, Verdict, str]:
    """Start, warm up and sample. Return the state, the verdict and the start's label."""
    began = time.monotonic()
    *before, running = np.random.default_rng(options.seed).spawn(3)
    state = load_checkpoint(checkpoint) if checkpoint else None
    stored = stored_checkpoint(checkpoint.path) if checkpoint and state else None
    if stored:
        warm = WarmUp.from_arrays(stored.extras)
        label = str(stored.extras["label"])
    else:
        warm, label = _warmed_up(sampled, start, options, before, progress)
    if checkpoint:
        extras = {**checkpoint.extras, **warm.arrays(), "label": np.array(label)}
        checkpoint = checkpoint._replace(extras=extras)
    warming_seconds = time.monotonic() - began

    target, starts = _target_and_starts(sampled, warm, options.dtype)
    observables = observables_for(sampled, options, warm.stretch)
    whole = max(1, (options.budget or 0) - warm.gradients)
    left = replace(options, budget=whole)
    shares = [int(share * whole) for share in _SHARES if share * whole >= _LEAST_SHARE]
    for budget in [*shares, whole] if options.stops_early else [whole]:
        stage = replace(options, budget=budget)
        state, verdict = run_chains(
            target,
            starts,
            observables,
            stage,
            copy.deepcopy(running),
            schedule=AlreadyTuned(observables, stage) if isinstance(target, OwnKernel) else None,
            stretch=warm.stretch,
            checkpoint=checkpoint,
            progress=progress,
            resumed=state,
        )
        if budget == whole or is_final(state, verdict, sampled.watched, left):
            break
    assert state is not None
    gradients = state.gradients + warm.gradients
    seconds = state.seconds + warming_seconds
    return replace(state, gradients=gradients, seconds=seconds), verdict, label


def _warmed_up(
    sampled: AnySampled,
    start: Any,
    options: InferOptions,
    rngs: list[np.random.Generator],
    progress: bool,
) -> tuple[WarmUp, str]:
    """Return the warm-up, and the label of its start."""
    starting, warming = rngs
    with progress_bar(options.sampler, progress) as report:
        if isinstance(sampled, SampledLayers):
            return sampled.warm_up(options, warming, report)
        report(0, "searching for features" if start == "search" else "starting")
        points, label = sampled.start(start, options.chains, starting)
        return warm_up(sampled, points, options, warming, report), label


def _target_and_starts(sampled: AnySampled, warm: WarmUp, dtype: str) -> tuple[Target, np.ndarray]:
    if isinstance(sampled, SampledLayers):
        return sampled.kernel(), warm.points
    target = sampled.target(warm.coordinates)
    return target, positions(target, warm.points, dtype)
