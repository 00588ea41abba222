"""From a model and data to their sampled posterior."""

import copy
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.inference._collect import collect
from bayes_fl.inference._model import Model, likelihood_of
from bayes_fl.inference._network import SampledNetwork
from bayes_fl.inference._observables import observables_for
from bayes_fl.inference._options import FREE, Options, checked_options
from bayes_fl.inference._own_model import SampledFunction
from bayes_fl.inference._precision import NeedsFloat64
from bayes_fl.inference._result import Inference
from bayes_fl.inference._sampled import POOLED_PROBES, Sampled
from bayes_fl.inference._scaling import beyond_float32, fit_scaling, for_likelihood
from bayes_fl.inference._stages import run_in_stages
from bayes_fl.inference._warm_up import WarmUp, positions, warm_up
from bayes_fl.inference.numpyro import apart_from_other_precision
from bayes_fl.inference.tables import Data, checked_data
from bayes_fl.mcmc import Checkpoint, RunState, load_checkpoint, run_chains, stored_checkpoint
from bayes_fl.utils import InputError, choice, progress_bar, require_memory, require_writable
from bayes_fl.verdict import Verdict


def infer(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    start: Any = None,
    sampler: str = Options.sampler,
    chains: int | None = None,
    min_ess: float = Options.min_ess,
    max_rhat: float = Options.max_rhat,
    budget: int | None = None,
    dtype: str | None = None,
    max_draws: int = Options.max_draws,
    seed: int = Options.seed,
    progress: bool = False,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Inference:
    """Sample the posterior of a model on your data until the verdict passes, or more draws would not change it.

    Args:
        model: A `Model`, or a NumPyro function `model(X, y=None)` that has one site with `obs=y`.
        X: An array or DataFrame with a row for each label. It may have numbers in any units, categories
            and missing values. The result's `preparation` says what was done about the last two.
        y: The labels. For a `Model` of two classes they are any two names, numbers or truth values.
            A row whose label is missing is left out.
        start: For a `Model`, `search` (default) or `random`. For a NumPyro function, `random` (default), a dict of
            values by site, or an earlier `Inference`, whose last draws start the sites of the same name.
        progress: Show a progress bar on standard error.
        checkpoint: A file that the run is saved to as it goes, once it has warmed up. A later call continues from
            it, also with a larger budget or tighter criteria.
        sampler: `hmc` (default), `nuts` or `mclmc`.
        chains: How many, at least 2; by default 4, or as many as the checkpoint has.
        min_ess: The smallest effective sample size of everything that the verdict watches.
        max_rhat: The largest R-hat of the same. If you tighten this limit or `min_ess`, the run goes on until the
            verdict passes or the budget ends.
        budget: Gradients over all chains, warm-up included. The draw in progress is finished.
        dtype: `float32` or `float64`. By default it is float32, unless the noise or the data need float64.
        max_draws: The draws of a chain are thinned to at most this many.
        seed: Determines the search and the chains.
        options: Any other keyword is refused, with the nearest name.

    Returns:
        The draws, their predictions and the verdict.
    """
    named = {
        name: value for name, value in locals().items() if name in Options.__dataclass_fields__
    }
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
    stored = stored_checkpoint(path)
    earlier = stored.identity if stored else None
    chosen = checked_options(named | options, earlier)
    start = _checked_start(model, start)
    is_own = not isinstance(model, Model)
    data = checked_data(X, y, has_classes=not is_own and likelihood_of(model).has_classes)
    by_digits = earlier is None or bool(earlier.get("by_digits"))

    def fit(chosen: Options) -> Inference:
        with apart_from_other_precision(chosen.dtype) if is_own else nullcontext():
            sampled = (
                SampledFunction(model, data, chosen)
                if is_own
                else _network(model, data, chosen, by_digits)
            )
            # About the same work at every size: a few minutes on a laptop.
            chosen = replace(
                chosen, budget=chosen.budget or int(np.clip(2e12 / sampled.work, 20_000, 400_000))
            )
            identity = (
                Checkpoint(path, _identity(sampled, data, start, chosen, by_digits))
                if path
                else None
            )
            return collect(sampled, data, chosen, *run(sampled, start, chosen, identity, progress))

    if stored or dtype is not None:
        return fit(chosen)
    if not (is_own and beyond_float32(data)):
        with suppress(NeedsFloat64):
            result = fit(replace(chosen, dtype="float32", tries_float32=True))
            if "float32" not in result.warning_codes:
                return result
    if path:
        path.unlink(missing_ok=True)  # only the run in float32 can have written it
    return fit(replace(chosen, dtype="float64"))


def _network(model: Model, data: Data, options: Options, by_digits: bool) -> Sampled:
    (n, d), k = data.X.shape, model.width
    draws = options.chains * options.max_draws
    require_memory(
        "This model", 8.0 * (n * (d + 2) + 4 * d * d + 6 * draws * k * (d + 3) + 400 * k * k)
    )
    scaling = for_likelihood(fit_scaling(data, by_digits), model, data)
    return SampledNetwork(model, data, scaling, options.dtype, options.probes)


def _identity(
    sampled: Sampled, data: Data, start: Any, options: Options, by_digits: bool
) -> dict[str, Any]:
    fixed = {name: value for name, value in options.settings().items() if name not in FREE}
    # No start of `sample` has this name, so neither takes the other's checkpoint.
    begun = f"infer {start if isinstance(start, str) else 'given'}"
    rules = {"pooled": options.probes == POOLED_PROBES, "by_digits": by_digits}
    return {"model": sampled.settings(), "data": data.fingerprint(), "start": begun} | fixed | rules


def run(
    sampled: Sampled,
    start: Any,
    options: Options,
    checkpoint: Checkpoint | None = None,
    progress: bool = False,
) -> tuple[RunState, Verdict, str]:
    """Start, warm up and sample. Returns the start's label too."""
    began, (starting, warming, running) = (
        time.monotonic(),
        np.random.default_rng(options.seed).spawn(3),
    )
    if (
        checkpoint
        and load_checkpoint(checkpoint)
        and (stored := stored_checkpoint(checkpoint.path))
    ):
        warm, label = WarmUp.from_arrays(stored.extras), str(stored.extras["label"])
    else:
        with progress_bar(options.sampler, progress) as report:
            report(0, "searching for features" if start == "search" else "starting")
            points, label = sampled.start(start, options.chains, starting)
            warm = warm_up(sampled, points, options, warming, report)
    earlier, target = time.monotonic() - began, sampled.target(warm.coordinates)
    observables = observables_for(sampled, options, warm.stretch)
    begun = positions(target, warm.points, options.dtype)
    left = replace(options, budget=max(1, (options.budget or 0) - warm.gradients))
    if checkpoint:
        checkpoint = checkpoint._replace(extras=warm.arrays() | {"label": np.array(label)})

    def stage(budget: int, resumed: RunState | None) -> tuple[RunState, Verdict]:
        return run_chains(
            target,
            begun,
            observables,
            replace(left, budget=budget),
            copy.deepcopy(running),
            stretch=warm.stretch,
            checkpoint=checkpoint,
            progress=progress,
            resumed=resumed,
        )

    state, verdict = run_in_stages(stage, sampled.watched, left)
    return (
        replace(state, gradients=state.gradients + warm.gradients, seconds=state.seconds + earlier),
        verdict,
        label,
    )


def _checked_start(model: Any, start: Any) -> Any:
    """A name, or a list of values by site."""
    if isinstance(model, Model):
        return choice(
            "start for a Model", "search" if start is None else start, ("search", "random")
        )
    if not callable(model) or isinstance(model, type):
        raise InputError(
            f"The model must be a Model, such as Model(width=8), or a NumPyro function; not {model!r}."
        )
    if isinstance(start, Inference):
        draws = start.draws
        return [
            {name: values[chain, -1] for name, values in draws.items()}
            for chain in range(len(draws["prediction"]))
        ]
    if isinstance(start, Mapping):
        return [start]
    advice = "Or give a dict of values by site, or an earlier Inference."
    return choice(
        "start for a NumPyro function", "random" if start is None else start, ("random",), advice
    )
