"""From the draws of a run to its result: ArviZ's groups, the estimates, and what they leave in doubt."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayes_fl.inference._data import Data
from bayes_fl.inference._observables import modes
from bayes_fl.inference._options import Options
from bayes_fl.inference._pointwise import PRIOR_DRAWS, pointwise_groups
from bayes_fl.inference._result import SLASH, Inference
from bayes_fl.inference._sampled import MONITORS, Sampled, probe_rows, split_records
from bayes_fl.mcmc import Draws, RunState, diagnose
from bayes_fl.search import MIN_NOISE
from bayes_fl.utils import plain
from bayes_fl.verdict import Finding, Verdict

_MAX_PARETO = 0.7  # ArviZ's limit for the shape of a row's importance weights
_MIN_LOO_DRAWS = 32


def collect(sampled: Sampled, data: Data, options: Options, state: RunState, verdict: Verdict, label: str) -> Inference:
    trace, n = dict(state.trace.arrays), len(data.y)
    (shown, predictor), watched = sampled.name(split_records(trace.pop("weights"))[0]), sampled.watched
    prior = sampled.prior(PRIOR_DRAWS, np.random.default_rng(options.seed))
    groups = pointwise_groups(sampled.labels, shown | predictor, prior.shown | prior.predictor, data.X, data.y)
    monitors = {name: trace[series] for name, series in MONITORS.items()}
    stats = {name: values for name, values in trace.items() if name not in (*watched, "prediction")}
    drawn = {"posterior": shown | monitors, "sample_stats": stats, "predictor": predictor, "prior": prior.shown}
    axes = sampled.axes | {"prediction": ("probe",)}
    groups |= {name: _dataset(draws, axes, data.columns) for name, draws in drawn.items() if draws}
    groups["constant_data"] = xr.Dataset({"probe_inputs": (("probe", "input"), data.X[probe_rows(n)])})

    estimates: dict[str, Any] = {}
    for name in ("noise_var", "beta", "features"):
        values = (shown | predictor).get(name)
        known = values is not None and values.ndim == 2
        estimates[name] = float(np.mean(values)) if known else None  # type: ignore[arg-type]
        estimates[f"{name}_interval"] = tuple(np.quantile(values, [0.05, 0.95]).tolist()) if known else None  # type: ignore[arg-type]
    elpd, se, unreliable = _leave_one_out(groups["log_likelihood"]["y"].to_numpy(), n)
    found = {name: diagnose(trace[name]) for name in watched}
    predictions = [diagnose(series) for series in np.moveaxis(trace["prediction"], -1, 0)]
    apart = () if verdict.converged else tuple(modes(trace, watched))
    rounded = options.dtype == "float32" and (estimates["noise_var"] or np.inf) < 10 * MIN_NOISE * data.y.var()
    doubts = (*verdict.doubts, *_remarks(options, verdict, bool(apart), rounded, unreliable))
    return Inference(
        **estimates,
        elpd_loo=elpd,
        elpd_loo_se=se,
        **Verdict((*apart, *verdict.failures), doubts).fields(),
        diagnostics=plain(
            {
                kind: {name: getattr(one, kind) for name, one in found.items()}
                | {"prediction": worst.reduce([getattr(one, kind) for one in predictions])}
                for kind, worst in (("rhat", np.fmax), ("ess", np.fmin))
            }
            | {"divergences": trace["diverging"].sum(), "step_size": trace["step_size"][0, -1]}
            | {"draws": trace["lp"].shape[1], "loo_rows": groups["observed_data"].sizes["row"]}
        ),
        sampler=options.sampler,
        label=label,
        gradients=state.gradients,
        seconds=state.seconds,
        settings=plain(
            {
                "model": sampled.settings(),
                "data": {"n": n, "d": data.X.shape[1], "columns": data.columns},
                "options": options.settings(),
            }
        ),
        _groups=groups,
        _labels=sampled.labels,
    )


def _dataset(draws: Draws, axes: dict[str, tuple[str, ...]], columns: tuple[str, ...] | None) -> xr.Dataset:
    """Units and ranks count from 1, as in i^-beta. A NumPyro site's axes are named as ArviZ would name them."""
    dataset = xr.Dataset()
    for site, values in draws.items():
        name = site.replace("/", SLASH)
        own = [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        dataset[name] = ("chain", "draw", *axes.get(name, own)), values
    coords = {dim: np.arange(size) + (dim in ("unit", "rank")) for dim, size in dataset.sizes.items()}
    return dataset.assign_coords(coords | ({"input": list(columns)} if columns and "input" in coords else {}))


def _leave_one_out(log_likelihood: np.ndarray, n: int) -> tuple[float | None, float | None, float]:
    """The sum over all n rows, estimated from those at hand; its standard error; the share of unreliable rows."""
    if log_likelihood[..., 0].size < _MIN_LOO_DRAWS:
        return None, None, 0.0
    with np.errstate(all="ignore"):
        parts = [
            array_stats.loo(part.astype(float), chain_axis=0, draw_axis=1)[:2]
            for part in np.array_split(log_likelihood, -(-log_likelihood.shape[2] // 1024), axis=2)
        ]
    pointwise, shapes = np.hstack(parts)
    return (
        n * float(pointwise.mean()),
        n * float(pointwise.std() / np.sqrt(pointwise.size)),
        float(np.mean(shapes > _MAX_PARETO)),
    )


def _remarks(options: Options, verdict: Verdict, apart: bool, rounded: bool, unreliable: float) -> Iterator[Finding]:
    if unreliable > 0.01:
        yield Finding(
            "pareto", f"elpd_loo may be too high: {unreliable:.0%} of the rows have a Pareto shape above {_MAX_PARETO}"
        )
    if rounded:
        yield Finding("float32", "float32 may not resolve so small a noise variance: use dtype float64")
    elif apart:
        yield Finding(
            "modes", "predictions average the modes with equal weights, which need not be their posterior weights"
        )
    elif not verdict.converged:
        yield Finding("budget", f"the budget of {options.budget:,} gradients ran out: raise it")
