"""From what a run has measured to its result."""

from typing import Any

import numpy as np

from bayes_fl.mcmc import RunState
from bayes_fl.model import AnyNetwork, KnownModel
from bayes_fl.posterior._classes import optimal_class_scores
from bayes_fl.posterior._measured import Measured
from bayes_fl.posterior._options import FOLLOWING, Options
from bayes_fl.posterior._remarks import remarks
from bayes_fl.posterior._result import Posterior
from bayes_fl.posterior._starts import Start
from bayes_fl.posterior._student import mismatch, mismatch_label
from bayes_fl.teacher import Problem, has_classes
from bayes_fl.utils import plain


def collect(
    problem: Problem,
    options: Options,
    model: KnownModel,
    teacher: AnyNetwork,
    start: Start,
    state: RunState,
    measured: Measured,
) -> Posterior:
    series = measured.series
    wrong = mismatch(problem, options.student(problem))
    settings = {"problem": problem.settings(), "options": options.of_run()}
    label = start.label
    if wrong:
        settings["student"] = wrong
        label = f"{mismatch_label(wrong)}; {label}"
    collapsed = problem.k - model.features if options.collapse_tail else 0
    if collapsed:
        label += f"; approximate: the last {collapsed} features collapsed into noise"
    # With swaps a feature has no row of its own, unless its overlap follows it.
    overlaps = series[
        "matched_overlaps" if options.swaps and options.start not in FOLLOWING else "overlaps"
    ]
    doubts = remarks(options, model.noise_var, overlaps, start.weighing, measured.verdict.converged)
    by_layer = measured.draws.get("layer_overlap")
    of_classes: dict[str, Any] = {}
    if has_classes(teacher):
        of_classes = optimal_class_scores(model, teacher, measured.reservoir, problem.seed)
    return Posterior(
        error=series["error"].mean,
        error_se=series["error"].se,
        error_interval=measured.interval,
        error_bounds=measured.bounds,
        interval_note=measured.interval_note,
        half_gibbs_error=series["half_gibbs_error"].mean,
        half_gibbs_error_se=float(series["half_gibbs_error"].se),
        overlaps=np.asarray(series["overlaps"].mean),
        overlaps_se=np.asarray(series["overlaps"].se),
        matched_overlaps=np.asarray(series["matched_overlaps"].mean),
        matched_overlaps_se=np.asarray(series["matched_overlaps"].se),
        layer_overlaps=None if by_layer is None else by_layer.mean(axis=(0, 1), dtype=float),
        **of_classes,
        verdict=measured.verdict.with_doubts(*doubts),
        mixed=measured.mixed,
        diagnostics=plain(_diagnostics(measured) | measured.diagnostics),
        sampler=options.sampler,
        start=str(options.start),
        label=label,
        collapsed_features=collapsed,
        mismatched=bool(wrong),
        gradients=state.gradients,
        seconds=state.seconds,
        settings=settings,
        _draws=measured.draws,
        _reservoir=measured.reservoir,
        _model=model,
        _teacher=teacher,
    )


def _diagnostics(measured: Measured) -> dict[str, Any]:
    draws = measured.draws
    found: dict[str, Any] = {
        kind: {name: getattr(one, kind) for name, one in measured.series.items()}
        for kind in ("rhat", "ess", "ess_tail")
    }
    if "tree_depth" in draws:
        depths = draws["tree_depth"]
        saturated = draws["reached_max_treedepth"].mean()
        found["tree_depth"] = {"mean": depths.mean(), "max": depths.max(), "saturated": saturated}
    return found | {
        "series_ess": measured.series["error"].ess,
        "divergences": draws["diverging"].sum(),
        "step_size": draws["step_size"][0, -1],
        "draws": draws["error"].shape[1],
    }
