"""ArviZ's groups for model comparison and predictive checks, which `sample` makes on request."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import xarray as xr

from bayes_fl.inference import PRIOR_DRAWS, pointwise_groups, row_law
from bayes_fl.likelihood import TwoClasses
from bayes_fl.model import KnownModel
from bayes_fl.posterior._observables import observables_for
from bayes_fl.teacher import Instance


@dataclass(frozen=True)
class _Labels:
    """The NumPyro distribution of the labels of some inputs, given one draw."""

    model: KnownModel

    def __call__(self, draw: dict[str, Any], X: Any) -> Any:
        f = self.model.architecture.forward(self.model.weights(draw["weights"]), X)
        return row_law(self.model.likelihood.law(f, self.model.noise_var))


def workflow_groups(
    model: KnownModel, instance: Instance, draws: np.ndarray, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Return the groups for these draws, which have the shape (chain, draw, ...)."""
    teacher, X, y = instance
    if isinstance(model.likelihood, TwoClasses):
        y = (y + 1) / 2
    prior = np.array([model.draw_prior(rng) for _ in range(PRIOR_DRAWS)])
    groups = pointwise_groups(_Labels(model), {"weights": draws}, {"weights": prior[None]}, X, y)

    as_two_chains = prior.reshape(2, -1, *prior.shape[1:])  # the scores need a pair
    with jax.enable_x64(True):
        scores = observables_for(model, teacher).observe(as_two_chains)
    of_prior = xr.Dataset(coords={"chain": [0], "draw": np.arange(PRIOR_DRAWS)})
    of_prior["half_gibbs_error"] = ("chain", "draw"), scores["half_gibbs_error"].reshape(1, -1)
    for name in filter(scores.__contains__, ("overlap", "matched_overlap")):
        of_prior[name] = ("chain", "draw", "feature"), scores[name].reshape(1, PRIOR_DRAWS, -1)
        of_prior.coords["feature"] = np.arange(scores[name].shape[-1]) + 1
    return groups | {"prior": of_prior}
