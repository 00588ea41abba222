"""From the draws of a run to its result: ArviZ's groups, the estimates, and what is in doubt."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from bayes_fl.inference._model import InferOptions
from bayes_fl.inference._pointwise import (
    PRIOR_DRAWS,
    LeaveOneOut,
    label_axes,
    leave_one_out,
    observed_data,
    row_datasets,
    with_integer_labels,
)
from bayes_fl.inference._result import SLASH, Inference
from bayes_fl.inference._sampled import MONITORS, Sampled, split_records
from bayes_fl.inference._verdict import (
    agreement,
    by_output,
    differs_between_chains,
    disagreements,
    modes,
    predictions_converged,
    probed,
)
from bayes_fl.inference._warm_up import SMALL_NOISE, usual_variance
from bayes_fl.inference.tables import Data, suspect_cells
from bayes_fl.mcmc import Draws, RunState, diagnose
from bayes_fl.utils import listed, plain
from bayes_fl.verdict import Finding, Verdict

Groups = dict[str, xr.Dataset]

_ENDS = (0.05, 0.95)


def collect(
    sampled: Sampled,
    data: Data,
    options: InferOptions,
    state: RunState,
    verdict: Verdict,
    label: str,
) -> Inference:
    """Return the result of a run whose parameters have this `verdict`."""
    trace = dict(state.trace.arrays)
    points, _, _ = split_records(trace.pop("weights"), sampled)
    shown, predictor = sampled.name(points)
    unknowns = shown | predictor
    groups = _groups_of_draws(sampled, data, trace, shown, predictor)
    doubts = [*verdict.doubts, *sampled.doubts, *suspect_cells(data)]

    loo = LeaveOneOut()
    with _dispensable("elpd_loo", doubts):
        fits, replicates = row_datasets(sampled.pointwise, unknowns, data.y)
        groups |= {"log_likelihood": fits, "posterior_predictive": replicates}
        loo = leave_one_out(fits["y"].to_numpy(), len(data.y))
    with _dispensable("check of the prior", doubts):
        prior = sampled.prior(PRIOR_DRAWS, np.random.default_rng(options.seed))
        if prior.shown:
            groups["prior"] = _dataset(prior.shown, sampled, data)
            _, replicates = row_datasets(sampled.pointwise, prior.shown | prior.predictor, data.y)
            groups["prior_predictive"] = replicates
    if sampled.has_discrete_labels:
        groups = with_integer_labels(groups)
    if data.labelled is not None:
        groups = _renumbered(groups, data.labelled)
    if sampled.outputs:
        groups = _with_named_outputs(groups, data)

    estimates = _estimates(unknowns, sampled)
    apart = [] if verdict.converged else [*modes(trace, sampled.watched)]
    predict_alike = predictions_converged(trace, verdict)
    disputed = [] if predict_alike else [*disagreements(trace)]
    doubts += loo.doubts
    noise_var = np.inf if estimates["noise_var"] is None else estimates["noise_var"]
    is_noise_small = np.any((noise_var > 0) & (noise_var < SMALL_NOISE * usual_variance(data.y)))
    if options.dtype == "float32" and is_noise_small:
        sentence = "float32 may not resolve so small a noise variance: use dtype float64"
        doubts.append(Finding("float32", sentence))
    elif not verdict.converged:
        doubts.append(_why_it_ended(options, state.gradients, bool(apart), predict_alike))
    if verdict.converged:
        doubts += _unsettled_arrays({name: unknowns[name] for name in sampled.unwatched})

    diagnostics = _diagnostics(trace, sampled.watched)
    diagnostics["loo_rows"] = groups["observed_data"].sizes["row"]
    settings = {"model": sampled.settings(), "data": data.settings(), "options": options.settings()}
    return Inference(
        **estimates,
        elpd_loo=loo.elpd,
        elpd_loo_se=loo.se,
        verdict=Verdict.of([*apart, *verdict.failures, *disputed], doubts),
        predictions_converged=predict_alike,
        diagnostics=plain(diagnostics),
        sampler=options.sampler,
        label=label,
        preparation=tuple(data.preparation()),
        gradients=state.gradients,
        seconds=state.seconds,
        settings=plain(settings),
        _groups=groups,
        _labels=sampled.labels,
    )


def _groups_of_draws(
    sampled: Sampled, data: Data, trace: Draws, shown: Draws, predictor: Draws
) -> Groups:
    """Return the groups that need no further pass over the data."""
    monitors = {name: trace[series] for name, series in MONITORS.items()}
    stats = {name: trace[name] for name in trace if name not in (*sampled.watched, "prediction")}
    drawn = {"posterior": shown | monitors, "sample_stats": stats, "predictor": predictor}
    groups = {name: _dataset(draws, sampled, data) for name, draws in drawn.items() if draws}
    probes = {
        "probe_inputs": (("probe", "input"), data.X[sampled.probes]),
        "probe_labels": (label_axes("probe", data.y), data.y[sampled.probes]),
    }
    return groups | {"observed_data": observed_data(data.y), "constant_data": xr.Dataset(probes)}


def _renumbered(groups: Groups, labelled: np.ndarray) -> Groups:
    """Return the groups with each row numbered by its position in the user's table."""
    positions = np.flatnonzero(labelled)
    return {
        name: group.assign_coords(row=positions[group["row"]]) if "row" in group.dims else group
        for name, group in groups.items()
    }


def _with_named_outputs(groups: Groups, data: Data) -> Groups:
    """Return the groups with each output named after its target or its class."""
    names = list(data.targets or map(str, data.classes or ()))
    return {
        name: group.assign_coords(output=names) if "output" in group.dims else group
        for name, group in groups.items()
    }


@contextmanager
def _dispensable(what: str, doubts: list[Finding]) -> Iterator[None]:
    """Turn a failure into a doubt, since the draws are worth more than what is made of them."""
    try:
        yield
    except Exception as error:
        sentence = f"there is no {what}, which raised {type(error).__name__}: {error}"
        doubts.append(Finding("incomplete", sentence))


def _dataset(draws: Draws, sampled: Sampled, data: Data) -> xr.Dataset:
    """Return the draws with named axes. Those of a NumPyro site are named as ArviZ would."""
    axes = sampled.axes | {"prediction": ("probe", "output")[: 1 + len(sampled.outputs)]}
    dataset = xr.Dataset()
    for site, values in draws.items():
        name = site.replace("/", SLASH)
        own = [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        dataset[name] = ("chain", "draw", *axes.get(name, own)), values
    first = {"unit": 1, "rank": 1}  # they count from 1, as in i^-beta
    coords: dict[Any, Any] = {
        dim: np.arange(size) + first.get(str(dim), 0) for dim, size in dataset.sizes.items()
    }
    if data.columns and "input" in coords:
        coords["input"] = list(data.columns)
    return dataset.assign_coords(coords)


def _estimates(unknowns: Draws, sampled: Sampled) -> dict[str, Any]:
    """Return the mean and the 90% interval of each quantity that a result has an attribute for."""
    estimates: dict[str, Any] = {}
    for name in ("noise_var", "beta", "features"):
        estimates[name] = estimates[f"{name}_interval"] = None
        if name not in unknowns:
            continue
        draws = unknowns[name]
        if draws.ndim == 2:
            estimates[name] = float(np.mean(draws))
            estimates[f"{name}_interval"] = tuple(np.quantile(draws, _ENDS).tolist())
        elif sampled.outputs:
            estimates[name] = draws.mean(axis=(0, 1))
            estimates[f"{name}_interval"] = tuple(np.quantile(draws, _ENDS, axis=(0, 1)))
    return estimates


def _diagnostics(trace: Draws, watched: tuple[str, ...]) -> dict[str, Any]:
    found = {name: diagnose(trace[name]) for name in watched}
    probes = [diagnose(series) for series in probed(trace).values()]
    scatters = [agreement(series) for series in by_output(trace["prediction"])]
    outputs = trace["prediction"].shape[3:]
    rhat = {name: one.rhat for name, one in found.items()}
    ess = {name: one.ess for name, one in found.items()}
    return {
        "rhat": rhat | {"prediction": np.fmax.reduce([one.rhat for one in probes])},
        "ess": ess | {"prediction": np.fmin.reduce([one.ess for one in probes])},
        "prediction_sd": np.sqrt([one.within for one in scatters]).reshape(outputs),
        "prediction_se": np.reshape([one.standard_error for one in scatters], outputs),
        "divergences": trace["diverging"].sum(),
        "step_size": trace["step_size"][0, -1],
        "draws": trace["lp"].shape[1],
    }


def _why_it_ended(
    options: InferOptions, gradients: int, are_apart: bool, predict_alike: bool
) -> Finding:
    """Return what to make of a run whose parameters have not converged."""
    if are_apart and predict_alike:
        sentence = "the chains are in different modes but predict alike: quote only the predictions"
        return Finding("modes", sentence)
    if are_apart:
        return Finding(
            "modes",
            "predictions average the modes with equal weights, "
            "which need not be their posterior weights",
        )
    if gradients < (options.budget or 0) and options.goal == "predictions":
        sentence = "the run ended once its predictions had converged: give a budget to go on"
        return Finding("stopped_early", sentence)
    if gradients < (options.budget or 0):
        return Finding(
            "stopped_early",
            "the predictions have converged, and the parameters would not within "
            f"{options.budget:,} gradients: raise the budget if you need them",
        )
    return Finding("budget", f"the budget of {options.budget:,} gradients ran out: raise it")


def _unsettled_arrays(arrays: Draws) -> Iterator[Finding]:
    """Yield a doubt about arrays, which the verdict ignores because units can trade places."""
    names = [repr(name) for name, draws in arrays.items() if differs_between_chains(draws)]
    if names:
        yield Finding(
            "site_rhat",
            f"the chains disagree on the site {listed(names)}, as when units trade places: "
            "do not quote its means",
        )
