"""What the NumPyro distribution of a user's labels says of each row."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

_WRAPPERS = (dist.Independent, dist.MaskedDistribution, dist.ExpandedDistribution)
_CATEGORICAL = (dist.CategoricalLogits, dist.CategoricalProbs)


def bare(law: Any) -> Any:
    """Without its plates, masks and events, which say how the rows count and not what their labels are."""
    while isinstance(law, _WRAPPERS):
        law = law.base_dist
    return law


def log_likelihoods(law: Any, y: Any) -> Array:
    """As NumPyro's `log_likelihood`, so 0 for a masked row; but row by row even after `to_event`."""
    while isinstance(law, dist.Independent):
        law = law.base_dist
    return law.log_prob(y)


def fresh_labels(law: Any, key: Array, shape: tuple[int, ...]) -> Array:
    """The last axis is the rows'."""
    return bare(law).expand(shape[-1:]).sample(key, shape[:-1])


def has_unordered_classes(law: Any) -> bool:
    return type(bare(law)) in _CATEGORICAL


def centres(law: Any, rows: int) -> Array:
    """Each label's mean, or the centre of a symmetric law that may have none.

    It is NaN where NumPyro has no formula for the mean, and infinite where the law has no mean.
    """
    law = bare(law)
    if isinstance(law, dist.Cauchy | dist.StudentT):
        centre = law.loc
    elif isinstance(law, _CATEGORICAL):
        centre = law.probs @ jnp.arange(law.probs.shape[-1])
    else:
        try:
            centre = jnp.where(jnp.isfinite(law.mean), law.mean, jnp.inf)
        except NotImplementedError:
            centre = jnp.nan
    return jnp.broadcast_to(centre, (rows,)).astype(jax.dtypes.canonicalize_dtype(float))


def watched_predictions(law: Any, y: Any) -> Array:
    """The centres. Where there is none, the log density of the label stands for it."""
    centre = centres(law, len(y))
    return jnp.where(jnp.isfinite(centre), centre, bare(law).log_prob(y))
