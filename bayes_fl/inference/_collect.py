"""From the draws of a run to its result: ArviZ's groups, the estimates, and what they leave in doubt."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from bayes_fl.inference._agreement import agreement, disagreements, predictions_converged
from bayes_fl.inference._loo import LeaveOneOut, leave_one_out
from bayes_fl.inference._observables import differs_between_chains, modes
from bayes_fl.inference._options import Options
from bayes_fl.inference._pointwise import (
    PRIOR_DRAWS,
    observed_data,
    row_datasets,
    with_integer_labels,
)
from bayes_fl.inference._precision import SMALL_NOISE, usual_variance
from bayes_fl.inference._result import SLASH, Inference
from bayes_fl.inference._sampled import MONITORS, PROBES, Sampled, split_records
from bayes_fl.inference.tables import Data, suspect_cells
from bayes_fl.mcmc import Draws, RunState, diagnose
from bayes_fl.utils import listed, plain
from bayes_fl.verdict import Finding, Verdict


def collect(
    sampled: Sampled, data: Data, options: Options, state: RunState, verdict: Verdict, label: str
) -> Inference:
    trace = dict(state.trace.arrays)
    shown, predictor = sampled.name(split_records(trace.pop("weights"), len(sampled.probes))[0])
    unknowns = shown | predictor
    monitors = {name: trace[series] for name, series in MONITORS.items()}
    stats = {
        name: values
        for name, values in trace.items()
        if name not in (*sampled.watched, "prediction")
    }
    drawn = {"posterior": shown | monitors, "sample_stats": stats, "predictor": predictor}
    axes = sampled.axes | {"prediction": ("probe",)}
    groups = {name: _dataset(draws, axes, data.columns) for name, draws in drawn.items() if draws}
    groups["observed_data"] = observed_data(data.y)
    groups["constant_data"] = xr.Dataset(
        {
            "probe_inputs": (("probe", "input"), data.X[sampled.probes]),
            "probe_labels": ("probe", data.y[sampled.probes]),
        }
    )

    doubts = [*verdict.doubts, *sampled.doubts, *suspect_cells(data)]
    loo = LeaveOneOut()
    with _dispensable("elpd_loo", doubts):
        groups["log_likelihood"], groups["posterior_predictive"] = row_datasets(
            sampled.pointwise, unknowns, data.y
        )
        loo = leave_one_out(groups["log_likelihood"]["y"].to_numpy(), len(data.y))
    with _dispensable("check of the prior", doubts):
        prior = sampled.prior(PRIOR_DRAWS, np.random.default_rng(options.seed))
        if prior.shown:
            groups["prior"] = _dataset(prior.shown, axes, data.columns)
            groups["prior_predictive"] = row_datasets(
                sampled.pointwise, prior.shown | prior.predictor, data.y
            )[1]
    if sampled.has_discrete_labels:
        groups = with_integer_labels(groups)
    if data.labelled is not None:
        groups = _renumbered(groups, data.labelled)

    estimates = _estimates(unknowns)
    apart = () if verdict.converged else tuple(modes(trace, sampled.watched))
    predict_alike = predictions_converged(trace, verdict)
    disputed = () if predict_alike else tuple(disagreements(trace))
    doubts += loo.doubts
    if options.dtype == "float32" and (
        estimates["noise_var"] or np.inf
    ) < SMALL_NOISE * usual_variance(data.y):
        doubts.append(
            Finding(
                "float32", "float32 may not resolve so small a noise variance: use dtype float64"
            )
        )
    elif not verdict.converged:
        doubts.append(_why_it_ended(options, state.gradients, bool(apart), predict_alike))
    if verdict.converged:
        doubts += _unsettled_arrays({name: unknowns[name] for name in sampled.unwatched})
    return Inference(
        **estimates,
        elpd_loo=loo.elpd,
        elpd_loo_se=loo.se,
        verdict=Verdict.of((*apart, *verdict.failures, *disputed), doubts),
        predictions_converged=predict_alike,
        diagnostics=plain(
            _diagnostics(trace, sampled.watched)
            | {"loo_rows": groups["observed_data"].sizes["row"]}
        ),
        sampler=options.sampler,
        label=label,
        preparation=tuple(data.preparation()),
        gradients=state.gradients,
        seconds=state.seconds,
        settings=plain(
            {
                "model": sampled.settings(),
                "data": data.settings(),
                "options": options.settings(),
            }
        ),
        _groups=groups,
        _labels=sampled.labels,
    )


def _renumbered(groups: dict[str, xr.Dataset], labelled: np.ndarray) -> dict[str, xr.Dataset]:
    """Return the groups with each row numbered by its position in the user's table."""
    positions = np.flatnonzero(labelled)
    return {
        name: group.assign_coords(row=positions[group["row"]]) if "row" in group.dims else group
        for name, group in groups.items()
    }


@contextmanager
def _dispensable(what: str, doubts: list[Finding]) -> Iterator[None]:
    """The draws are worth more than anything that is computed from them, so a failure becomes a warning."""
    try:
        yield
    except Exception as error:
        doubts.append(
            Finding(
                "incomplete", f"there is no {what}, which raised {type(error).__name__}: {error}"
            )
        )


def _dataset(
    draws: Draws, axes: dict[str, tuple[str, ...]], columns: tuple[str, ...] | None
) -> xr.Dataset:
    """Units and ranks count from 1, as in i^-beta. A NumPyro site's axes are named as ArviZ would name them."""
    dataset = xr.Dataset()
    for site, values in draws.items():
        name = site.replace("/", SLASH)
        own = [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        dataset[name] = ("chain", "draw", *axes.get(name, own)), values
    coords = {
        dim: np.arange(size) + (dim in ("unit", "rank")) for dim, size in dataset.sizes.items()
    }
    return dataset.assign_coords(
        coords | ({"input": list(columns)} if columns and "input" in coords else {})
    )


def _estimates(unknowns: Draws) -> dict[str, Any]:
    estimates: dict[str, Any] = {}
    for name in ("noise_var", "beta", "features"):
        estimates[name] = estimates[f"{name}_interval"] = None
        if name in unknowns and unknowns[name].ndim == 2:
            estimates[name] = float(np.mean(unknowns[name]))
            estimates[f"{name}_interval"] = tuple(
                np.quantile(unknowns[name], [0.05, 0.95]).tolist()
            )
    return estimates


def _diagnostics(trace: Draws, watched: tuple[str, ...]) -> dict[str, Any]:
    found = {name: diagnose(trace[name]) for name in watched}
    probes = [diagnose(trace["prediction"][..., index]) for index in range(PROBES)]
    scatter = agreement(trace["prediction"])
    rhat = {name: one.rhat for name, one in found.items()}
    ess = {name: one.ess for name, one in found.items()}
    return {
        "rhat": rhat | {"prediction": np.fmax.reduce([one.rhat for one in probes])},
        "ess": ess | {"prediction": np.fmin.reduce([one.ess for one in probes])},
        "prediction_sd": np.sqrt(scatter.within),
        "prediction_se": scatter.standard_error,
        "divergences": trace["diverging"].sum(),
        "step_size": trace["step_size"][0, -1],
        "draws": trace["lp"].shape[1],
    }


def _why_it_ended(options: Options, gradients: int, apart: bool, predict_alike: bool) -> Finding:
    """For a run whose parameters have not converged."""
    if apart and predict_alike:
        return Finding(
            "modes",
            "the chains are in different modes but predict alike: quote only the predictions",
        )
    if apart:
        return Finding(
            "modes",
            "predictions average the modes with equal weights, which need not be their posterior weights",
        )
    if gradients < (options.budget or 0):
        return Finding(
            "stopped_early",
            f"the predictions have converged, and the parameters would not within {options.budget:,} gradients: "
            "raise the budget if you need them",
        )
    return Finding("budget", f"the budget of {options.budget:,} gradients ran out: raise it")


def _unsettled_arrays(arrays: Draws) -> Iterator[Finding]:
    """The verdict ignores them, since a network's units can trade places. Whoever reads them should still know."""
    if names := [repr(name) for name, draws in arrays.items() if differs_between_chains(draws)]:
        yield Finding(
            "site_rhat",
            f"the chains disagree on the site {listed(names)}, as when units trade places: do not quote its means",
        )
