"""From the chains to the result: their estimates, and what those leave in doubt."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from bayes_fl.mcmc import (
    Diagnostics,
    Draws,
    Observables,
    RunState,
    Stage,
    diagnose,
    pseudo_values,
    rank_rhat,
)
from bayes_fl.model import AnyNetwork, KnownModel, KnownPerceptron
from bayes_fl.posterior._observables import ERRORS, NOTABLE_RHAT, name_features
from bayes_fl.posterior._options import BOTH, FOLLOWING, Options, teachers_chains
from bayes_fl.posterior._products import optimal_class_scores
from bayes_fl.posterior._result import PER_CHAIN, Posterior, constant_parts
from bayes_fl.posterior._starts import Start
from bayes_fl.posterior._student import caveats, mismatch, mismatch_label, student_model
from bayes_fl.posterior._two_sides import SidedEstimate, Trust, estimate, lag_shifts
from bayes_fl.posterior._weighing import Weighing, error_series
from bayes_fl.tap import interval_90
from bayes_fl.teacher import (
    FOUND_IN_DRAW,
    Instance,
    Problem,
    found_mask,
    has_classes,
    has_exact_errors,
    split_error,
    stream,
)
from bayes_fl.utils import plain
from bayes_fl.verdict import Finding, Verdict

_WORKING = ("spread", "products", "pairs", "test_variance")  # series that only the estimate needs
# The series behind each attribute.
_OVERLAPS = {"overlaps": "overlap", "matched_overlaps": "matched_overlap"}
_NOTABLE_SE = 0.08  # of an overlap, as when one chain of eight differs from the others
_FLOAT32_NOISE = 1e-5  # a tenth of the smallest noise variance at which float32 has been checked

_LEFT_OUT = {"mclmc": "; it leaves out the bias of MCLMC, which was under 1% where we measured it"}


class Measured(NamedTuple):
    """What a run has measured, in one form for long chains and for short ones from two sides.

    Attributes:
        draws: Those that count, with both errors weighed.
        series: The diagnostics of both errors, and of both kinds of overlap for each feature.
        not_mixed: A sentence for each check of long chains that the draws fail.
    """

    draws: Draws
    reservoir: np.ndarray
    series: dict[str, Diagnostics]
    interval: tuple[float, float]
    interval_note: str
    verdict: Verdict
    not_mixed: list[str]
    bounds: tuple[float, float] | None = None
    diagnostics: dict[str, Any] | None = None


def measure_long_chains(
    state: RunState,
    observables: Observables,
    options: Options,
    weighing: Weighing | None,
    verdict: Verdict,
) -> Measured:
    """Return the estimates of long chains, whose standard errors come from their ESS."""
    kept = state.trace.arrays
    draws = _shown(observables.derive(kept))
    series = _diagnosed(draws, observables.worth(kept))
    error, se, *_ = series["error"]
    interval = interval_90(error, error, (se / error) ** 2) if error > 0 else (np.nan, np.nan)
    note = (
        "the Monte Carlo error alone: it leaves out any state, or set of learned features, "
        "that no chain visited"
    )
    if weighing and error > 0:
        interval = weighing.interval(kept, error, se)
        weigher = "TAP" if weighing.needed(kept) else "the chains' own flips"
        note = "the Monte Carlo error" + _states_note(weighing, weigher)
    return Measured(
        draws=draws,
        reservoir=state.reservoir.arrays["weights"],
        series=series,
        interval=interval,
        interval_note=note,
        verdict=verdict,
        not_mixed=[*verdict.reasons, *_large_rhats(draws, options.max_rhat)],
    )


def measure_sides(stage: Stage, state: RunState, trust: Trust, verdict: Verdict) -> Measured:
    """Return the estimates of two sides, whose standard errors are the scatter between chains.

    Blind chains that stay apart count for the bounds alone.
    """
    found = estimate(stage, trust.weighing, trust.is_blind, trust.is_noiseless)
    chains = trust.options.chains
    draws = sided_draws(stage, trust, found)
    series = _diagnosed(draws, np.inf)
    series["error"] = series["error"]._replace(mean=found.error, se=found.se)
    for name in filter("error".__ne__, series):
        means = draws[_OVERLAPS.get(name, name)].mean(axis=1, dtype=float)
        series[name] = series[name]._replace(se=means.std(axis=0, ddof=1) / np.sqrt(found.chains))

    first = teachers_chains(chains)
    other = "blind" if trust.is_blind else "tap"
    origins = ["teacher"] * first + [other] * (chains - first)
    sides = zip(("teacher", other), found.sides, strict=True)
    later = slice(state.reservoir.place_of(state.draws // 2), None)
    return Measured(
        draws=draws,
        reservoir=state.reservoir.arrays["weights"][: found.chains, later],
        series=series,
        interval=found.interval,
        interval_note=_two_sided_note(trust.weighing, is_apart=found.chains < chains),
        verdict=verdict,
        not_mixed=[*trust.mixing(stage).reasons, *_large_rhats(draws, trust.options.max_rhat)],
        bounds=found.bounds,
        diagnostics={
            "origins": origins[: found.chains],
            "sides": {name: {"error": side.mean, "error_se": side.se} for name, side in sides},
            "nested_rhat": _nested_rhats(draws, origins[: found.chains]),
            "lag": found.lag,
            "drift": found.drift.mean,
            "chain_length": state.draws,
        },
    )


def sided_draws(stage: Stage, trust: Trust, found: SidedEstimate) -> Draws:
    """Return the series of the chains that count, as a result has them."""
    counted = {name: values[: found.chains] for name, values in stage.later.items()}
    pairs = counted["pairs"][..., : found.chains]
    counted["error"] = error_series(pairs)
    draws = _shown(trust.observables.derive(counted))
    if found.lag:
        lagging = lag_shifts(found.lag, trust.options.chains)
        draws["error"] = draws["error"] + error_series(lagging[:, None])
        draws["half_gibbs_error"] = draws["half_gibbs_error"] + np.diag(lagging)[:, None] / 2
    shares = np.transpose([pseudo_values(products) for products in pairs.swapaxes(0, 1)])
    draws["error_by_chain"] = draws["error"] + shares - shares.mean(axis=0)
    return draws


def _nested_rhats(draws: Draws, origins: list[str]) -> dict[str, float]:
    """Return ArviZ's nested R-hat with the sides as superchains, which must be equal in size."""
    names, sides, sizes = np.unique(origins, return_inverse=True, return_counts=True)
    if len(names) < 2 or np.ptp(sizes) or draws["error"].shape[1] < 4:
        return {}
    with np.errstate(all="ignore"):
        return {
            name: float(array_stats.rhat_nested(draws[name].astype(float), sides))
            for name in ("error_by_chain", "half_gibbs_error")
        }


def _shown(draws: Draws) -> Draws:
    return {name: values for name, values in draws.items() if name not in _WORKING}


def _diagnosed(draws: Draws, worth: float) -> dict[str, Diagnostics]:
    series = {name: diagnose(draws[name], worth) for name in ERRORS}
    for name, source in _OVERLAPS.items():
        if source in draws:
            by_feature = [diagnose(overlap) for overlap in np.moveaxis(draws[source], -1, 0)]
            series[name] = Diagnostics(*np.transpose(by_feature))
    return series


def _large_rhats(draws: Draws, limit: float) -> Iterator[str]:
    """Yield a sentence for each variable that ArviZ would show with an R-hat of `limit` or more."""
    for name in filter(draws.__contains__, PER_CHAIN):
        entries = np.moveaxis(draws[name].reshape(*draws[name].shape[:2], -1), -1, 0)
        large = next((rhat for rhat in map(rank_rhat, entries) if rhat >= limit), None)
        if large:
            yield f"ArviZ shows an R-hat of {large:.3f} for {name}, not under {limit:g}"


def _two_sided_note(weighing: Weighing | None, is_apart: bool) -> str:
    """Return what the interval of the start `both` covers."""
    if is_apart:
        return (
            "the teacher's side alone, with its scatter and its drift: "
            "it leaves out any state that it did not visit"
        )
    note = "the scatter between chains, their drift, the gap between the two sides"
    return note + _states_note(weighing, "TAP") if weighing else note


def _states_note(weighing: Weighing, weigher: str) -> str:
    doubtful = int(weighing.in_doubt.sum())
    if not doubtful:
        return "; TAP leaves no single feature in doubt"
    features = "features" if doubtful > 1 else "feature"
    return f" and the states of {doubtful} {features} in doubt, weighed by {weigher}"


def collect(
    problem: Problem,
    options: Options,
    model: KnownModel,
    instance: Instance,
    start: Start,
    state: RunState,
    measured: Measured,
) -> Posterior:
    """Return the result of a run."""
    teacher = instance.teacher
    wrong = mismatch(problem, student_model(problem, options))
    settings = {"problem": problem.settings(), "options": options.of_run()}
    chains = f"{options.chains} chains of {options.sampler.upper()}"
    sentences = [*caveats(problem, model), f"The error was estimated by {chains}.", start.label]
    if wrong:
        settings["student"] = wrong
        sentences.insert(0, mismatch_label(wrong))

    further: dict[str, Any] = {}
    doubts: list[Finding] = []
    if isinstance(model, KnownPerceptron):
        further |= _of_features(model, teacher, options, measured)
        doubts += _overlap_doubts(options, measured, start.weighing)
        if model.architecture.linear_last:
            further["collapsed_features"] = collapsed = problem.k - model.features
            sentences.append(f"It is approximate, as {collapsed} features were treated as noise.")
    if has_classes(teacher):
        further |= optimal_class_scores(model, teacher, measured.reservoir, problem.seed)
    doubts += _advice(options, model.noise_var, measured.verdict.converged)

    header, groups = constant_parts(model, teacher)
    if options.pointwise:
        from bayes_fl.posterior._pointwise import workflow_groups

        groups |= workflow_groups(model, instance, measured.reservoir, stream(problem.seed, "test"))
    error, half_gibbs = (measured.series[name] for name in ERRORS)
    return Posterior(
        error=error.mean,
        error_se=error.se,
        error_interval=measured.interval,
        error_bounds=measured.bounds,
        interval_note=measured.interval_note + _LEFT_OUT.get(options.sampler, ""),
        half_gibbs_error=half_gibbs.mean,
        half_gibbs_error_se=float(half_gibbs.se),
        **further,
        verdict=measured.verdict.with_doubts(*doubts),
        mixed=measured.verdict.converged and not measured.not_mixed,
        diagnostics=plain(_diagnostics(measured)),
        sampler=options.sampler,
        start=str(options.start),
        label=" ".join(sentences),
        mismatched=bool(wrong),
        assumed_noise_var=None if problem.noise_var else model.noise_var,
        gradients=state.gradients,
        seconds=state.seconds,
        settings=settings,
        _draws=measured.draws,
        _reservoir=measured.reservoir,
        _model=model,
        _header=header,
        _groups=groups,
    )


def _of_features(
    model: KnownPerceptron, teacher: AnyNetwork, options: Options, measured: Measured
) -> dict[str, Any]:
    """Return the attributes that only the perceptron's result has."""
    fields: dict[str, Any] = {}
    for name in _OVERLAPS:
        fields[name] = np.asarray(measured.series[name].mean)
        fields[f"{name}_se"] = np.asarray(measured.series[name].se)
    if model.inner:
        fields["layer_overlaps"] = measured.draws["layer_overlap"].mean(axis=(0, 1), dtype=float)

    if options.swaps or options.start in FOLLOWING or model.inner:
        found = fields["matched_overlaps"] > FOUND_IN_DRAW
    else:  # each feature stays in one row, whose mean is then worth looking at
        mean_rows = model.weights(measured.reservoir.mean(axis=1)).rows[:, : model.features]
        found = np.mean([found_mask(rows, teacher) for rows in mean_rows], axis=0) > 0.5
    fields["features_found"] = int(found.sum())
    if has_exact_errors(teacher):
        parts = split_error(measured.series["error"].mean, found, teacher, student=None)
        fields["_error_parts"] = parts.columns()
    return fields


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
        **(measured.diagnostics or {}),
        "not_mixed": measured.not_mixed,
    }


def _overlap_doubts(
    options: Options, measured: Measured, weighing: Weighing | None
) -> Iterator[Finding]:
    """Yield what is doubtful about the overlaps, and TAP's own warnings."""
    # With swaps a feature has no row of its own, unless its overlap follows it.
    has_own_row = not options.swaps or options.start in FOLLOWING
    overlaps = measured.series["overlaps" if has_own_row else "matched_overlaps"]
    if options.start == BOTH:
        yield from _uncertain_overlaps(np.asarray(overlaps.se))
    else:
        rhats = np.asarray(overlaps.rhat)
        yield from _unmixed_overlaps(rhats, weighing, measured.verdict.converged)
    for caution in weighing.cautions if weighing else ():
        yield Finding("tap_caution", f"TAP: {caution}")


def _uncertain_overlaps(ses: np.ndarray) -> Iterator[Finding]:
    """Yield a doubt if short chains, which are not expected to mix, hold different features."""
    uncertain = np.flatnonzero(ses > _NOTABLE_SE)
    if uncertain.size:
        yield Finding(
            "state_in_doubt",
            f"only some chains hold {name_features(uncertain)}: error_interval accounts for that, "
            f"and the overlaps have standard errors of up to {ses.max():.2f}",
        )


def _unmixed_overlaps(
    rhats: np.ndarray, weighing: Weighing | None, converged: bool
) -> Iterator[Finding]:
    in_doubt = weighing.in_doubt if weighing else np.zeros(rhats.size, bool)
    flipping = np.flatnonzero(in_doubt & (rhats > NOTABLE_RHAT))
    if flipping.size:
        yield Finding(
            "state_in_doubt",
            f"the state of {name_features(flipping)} is in doubt (overlap R-hat up to "
            f"{rhats[flipping].max():.2f}): error_interval accounts for that, "
            "and the overlaps do not",
        )
    unsettled = np.flatnonzero(~in_doubt & (rhats > NOTABLE_RHAT))
    if unsettled.size and converged:
        yield Finding(
            "overlap_rhat",
            f"the overlap of {name_features(unsettled)} has an R-hat of up to "
            f"{rhats[unsettled].max():.2f}: raise min_ess before you quote it",
        )


def _advice(options: Options, noise_var: float, converged: bool) -> Iterator[Finding]:
    """Yield the one setting that is most likely to blame for a poor run."""
    if options.dtype == "float32" and noise_var < _FLOAT32_NOISE:
        sentence = f"float32 may not resolve a noise variance of {noise_var:g}: use dtype float64"
        yield Finding("float32", sentence)
    elif converged:
        return
    elif options.step_size is not None:
        yield Finding(
            "fixed_step",
            f"step_size was fixed at {options.step_size:g}: let the run tune it, "
            "before you raise the budget",
        )
    elif options.start == "random":
        yield Finding(
            "random_start",
            "chains from random starts often stay in different modes, however large the budget",
        )
    else:
        yield Finding("budget", f"the budget of {options.budget:,} gradients ran out: raise it")
