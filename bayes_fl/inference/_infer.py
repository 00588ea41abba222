"""From a model and data to their sampled posterior."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.formats import stored_inputs
from bayes_fl.inference._collect import collect
from bayes_fl.inference._layers import SampledLayers
from bayes_fl.inference._model import (
    FREE,
    InferOptions,
    Model,
    checked_options,
    is_layered,
    likelihood_of,
    outputs_of,
)
from bayes_fl.inference._network import SampledNetwork
from bayes_fl.inference._own_model import SampledFunction
from bayes_fl.inference._pointwise import MAX_DRAWS, MAX_ROWS
from bayes_fl.inference._result import Inference
from bayes_fl.inference._run import run
from bayes_fl.inference._sampled import Sampled, SharedTarget
from bayes_fl.inference._scaling import Scaling, beyond_float32, fit_scaling, for_likelihood
from bayes_fl.inference._warm_up import NeedsFloat64
from bayes_fl.inference.numpyro import apart_from_other_precision
from bayes_fl.inference.tables import Data, checked_data
from bayes_fl.mcmc import (
    Checkpoint,
    stored_checkpoint,
)
from bayes_fl.model import weight_count
from bayes_fl.utils import InputError, choice, require_memory, require_writable, shows_progress

_MOST_GRADIENTS = 400_000  # in a default budget
_MOST_OF_LAYERS = 200_000


def infer(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    start: Any = None,
    sampler: str | None = None,
    chains: int | None = None,
    min_ess: float = InferOptions.min_ess,
    max_rhat: float = InferOptions.max_rhat,
    budget: int | None = None,
    dtype: str | None = None,
    max_draws: int = InferOptions.max_draws,
    seed: int = InferOptions.seed,
    progress: bool | None = None,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Inference:
    """Sample a model's posterior on your data, until more draws would not change the verdict.

    A gap in X is an empty cell, None, NaN, pandas' `NA`, or a mark such as `NA`, `N/A`, `#N/A`,
    `NULL`, `?` or `.`. The word `None` is a gap only among numbers, and otherwise a category. A few
    numbers with a frequent word, such as 2, 3, 4 and `5more`, are categories.

    In a NumPyro function, a latent site that is discrete or has a value for each row is refused, as
    is one joint law for all rows. If a row's law depends on the other rows, only the fitted rows
    can be predicted. A law with no mean predicts its median, and masked rows are left out of
    `elpd_loo`. Column i of the function's X stands for column i of your table. Further inputs for
    categories and gaps follow, as the result's `settings["data"]["encoding"]["inputs"]` lists them.

    Args:
        model: A `Model`, or a NumPyro function `model(X, y=None)` that has one site with `obs=y`.
        X: An array or DataFrame with a row for each label. It may have numbers in any units,
            categories and missing values. The result's `preparation` says what was done about them.
        y: The labels. For a `Model` of classes they are any names, numbers or truth values. For
            another `Model` they may be a table with a column for each target. A row that lacks its
            label, or any one of its targets, is left out.
        start: For a `Model`, `search` (default) or `random`. For a NumPyro function, `random`
            (default), a dict of values by site, or an earlier `Inference`, whose last draws start
            the sites of the same name.
        progress: Whether to show progress. By default it is shown in a terminal or a notebook.
        checkpoint: A file that the run is saved to as it goes, once it has warmed up. A later call
            continues from it, also with a larger budget or tighter criteria.
        sampler: `hmc`, `nuts` or `mclmc`. The default is `hmc`. A `Model` with inner layers or a
            varying noise takes only `mclmc`.
        chains: How many, at least 2. By default there are 4, or as many as the checkpoint has.
        min_ess: The smallest effective sample size of everything that the verdict watches.
        max_rhat: The largest R-hat of the same. If you tighten this limit or `min_ess`, the run
            goes on until the verdict passes or the budget ends.
        budget: Gradients over all chains, warm-up included. The draw in progress is finished.
        dtype: `float32` or `float64`. By default it is float32, unless the noise or the data need
            float64.
        max_draws: The draws of a chain are thinned to at most this many.
        seed: Determines the search and the chains.
        options: Any other keyword is refused, with the nearest name.

    Returns:
        The draws, their predictions and the verdict.
    """
    progress = shows_progress(progress)
    arguments = locals().copy()
    named = {name: arguments[name] for name in InferOptions().settings()}
    if isinstance(model, Model) and is_layered(model):
        advice = "A Model with inner layers or a varying noise takes no other."
        choice("sampler", sampler or "mclmc", ["mclmc"], advice)
        named["sampler"] = "mclmc"
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
    stored = stored_checkpoint(path)
    chosen = checked_options(named | options, stored.identity if stored else None)
    start = _checked_start(model, start)
    is_function = not isinstance(model, Model)
    data = checked_data(X, y, has_classes=not is_function and likelihood_of(model).has_classes)
    if is_function and data.targets:
        raise InputError(
            f"For a NumPyro function y must be one column, but has {len(data.targets):,}. Fit each "
            "target by itself, or give a Model, which takes several."
        )

    def fit(chosen: InferOptions) -> Inference:
        with apart_from_other_precision(chosen.dtype) if is_function else nullcontext():
            return _fit(model, data, start, chosen, path, progress)

    if stored or dtype is not None:
        return fit(chosen)
    if not (is_function and beyond_float32(data)):
        with suppress(NeedsFloat64):
            result = fit(replace(chosen, dtype="float32", tries_float32=True))
            if "float32" not in result.warning_codes:
                return result
    if path:
        path.unlink(missing_ok=True)  # only the run in float32 can have written it
    return fit(replace(chosen, dtype="float64"))


def _fit(
    model: Any, data: Data, start: Any, options: InferOptions, path: Path | None, progress: bool
) -> Inference:
    """Return the result in the precision that the options name."""
    sampled: SharedTarget | SampledLayers
    extras = {}
    if isinstance(model, Model):
        _require_room(model, data, options)
        scaling = _scaling(model, data, stored_checkpoint(path))
        if is_layered(model):
            sampled = SampledLayers(model, data, scaling, options.dtype, options.probes)
        else:
            sampled = SampledNetwork(model, data, scaling, options.dtype, options.probes)
        extras = {"projection": scaling.projection, "input_sds": scaling.input_sds}
    else:
        sampled = SampledFunction(model, data, options)
    options = _with_budget(options, sampled)
    checkpoint = None
    if path:
        checkpoint = Checkpoint(path, _identity(sampled, data, start, options), extras=extras)
    return collect(sampled, data, options, *run(sampled, start, options, checkpoint, progress))


def _with_budget(options: InferOptions, sampled: Sampled) -> InferOptions:
    """Return the options with a budget, and with what the run is to spend it on."""
    # About the same work at every size, which is a few minutes on a laptop.
    usual = int(np.clip(2e12 / sampled.work, 20_000, _MOST_GRADIENTS))
    if not isinstance(sampled, SampledLayers):
        return replace(options, budget=options.budget or usual)
    if options.budget:
        return replace(options, goal="whole budget")
    # The parameters of a deep network seldom converge, so it does not wait for them.
    return replace(options, budget=min(usual, _MOST_OF_LAYERS), goal="predictions")


def _require_room(model: Model, data: Data, options: InferOptions) -> None:
    n, d = data.X.shape
    k = model.width
    draws = options.chains * options.max_draws
    if is_layered(model):
        weights = weight_count(d + 1, model.inner, k) + 2 * k * data.y[0].size
        require_memory("This model", 8.0 * (3 * n * d + 6 * draws * weights))
        return
    numbers = n * (d + 2) + 4 * d * d + 6 * draws * k * (d + 3) + 400 * k * k
    for m in outputs_of(model, data):
        of_draws = 6 * draws * m * (k + options.probes)
        of_curvature = 24 * ((k + 1) * (m + 1)) ** 2
        of_replicates = 2 * MAX_DRAWS * min(n, MAX_ROWS) * len(data.targets or ())
        numbers += n * m + of_draws + of_curvature + of_replicates
    require_memory("This model", 8.0 * numbers)


def _scaling(model: Model, data: Data, stored: Checkpoint | None) -> Scaling:
    """Return the scaling of the data. A checkpoint keeps the one in which it holds its chains."""
    scaling = for_likelihood(fit_scaling(data), model, data)
    if stored is None or stored.identity.get("data") != data.fingerprint():
        return scaling
    projection, input_sds = stored_inputs(stored.extras, data.X, scaling.to_white)
    return scaling._replace(projection=projection, input_sds=input_sds)


def _identity(sampled: Sampled, data: Data, start: Any, options: InferOptions) -> dict[str, Any]:
    """Return what must be equal for a later run to continue this one."""
    return {
        "model": sampled.settings(),
        "data": data.fingerprint(),
        # No start of `sample` has such a name, so neither takes the other's checkpoint.
        "start": f"infer {start if isinstance(start, str) else 'given'}",
        "probes": options.probes,
        **{name: value for name, value in options.settings().items() if name not in FREE},
    }


def _checked_start(model: Any, start: Any) -> Any:
    """Return the start as a name, or as a list of values by site."""
    if isinstance(model, Model):
        return choice(
            "start for a Model", "search" if start is None else start, ("search", "random")
        )
    if not callable(model) or isinstance(model, type):
        raise InputError(
            "The model must be a Model, such as Model(width=8), or a NumPyro function; "
            f"not {model!r}."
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
