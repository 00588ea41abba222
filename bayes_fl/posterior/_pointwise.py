"""ArviZ's groups for model comparison and predictive checks, which `sample` makes on request."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import xarray as xr

from bayes_fl.inference import PRIOR_DRAWS, pointwise_groups
from bayes_fl.likelihood import Likelihood
from bayes_fl.model import Inner, KnownModel, Units, split_layers
from bayes_fl.posterior._observables import observables_for
from bayes_fl.teacher import Instance


@dataclass(frozen=True)
class _Labels:
    units: Units
    likelihood: Likelihood
    inner: tuple[int, ...]

    def __call__(self, draw: dict[str, Any], X: Any) -> dist.Distribution:
        *inner, rows = split_layers(draw["rows"], self.inner, len(draw["readouts"]))
        hidden = Inner(self.units.activation, inner).forward(X.T)[0][-1]
        return self.likelihood.law(
            draw["readouts"] @ self.units(rows @ hidden) + draw["intercept"], draw["noise_var"]
        )


def workflow_groups(
    model: KnownModel, instance: Instance, rows: np.ndarray, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """For draws of the `rows` of shape (chain, draw, ...)."""
    teacher, X, y = instance
    if model.likelihood.has_classes:
        y = (y + 1) / 2

    fixed = {
        name: np.asarray(getattr(model, name)) for name in ("readouts", "intercept", "noise_var")
    }

    def draws(rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"rows": rows} | {
            name: np.broadcast_to(x, (*rows.shape[:2], *x.shape)) for name, x in fixed.items()
        }

    prior = np.array([[model.draw_prior(X.shape[1], rng) for _ in range(PRIOR_DRAWS)]])
    groups = pointwise_groups(
        _Labels(model.units, model.likelihood, model.inner), draws(rows), draws(prior), X, y
    )
    with jax.enable_x64(True):
        scores = observables_for(model, teacher).observe(
            prior.reshape(2, -1, *prior.shape[2:])
        )  # it takes two chains
    coords = {
        "chain": [0],
        "draw": np.arange(PRIOR_DRAWS),
        "feature": np.arange(len(teacher.readouts)) + 1,
    }
    groups["prior"] = xr.Dataset(coords=coords)
    for name in ("half_gibbs_error", "overlap", "matched_overlap"):
        values = scores[name].reshape(1, PRIOR_DRAWS, *scores[name].shape[2:])
        groups["prior"][name] = tuple(coords)[: values.ndim], values
    return groups
