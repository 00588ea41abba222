"""What the NumPyro distribution of a user's labels says of each row."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

_WRAPPERS = (dist.Independent, dist.MaskedDistribution, dist.ExpandedDistribution)
_CATEGORICAL = (dist.CategoricalLogits, dist.CategoricalProbs)


def bare(law: Any) -> Any:
    """Return the law without its plates, masks and events, which only say how the rows count."""
    while isinstance(law, _WRAPPERS):
        law = law.base_dist
    return law


def log_likelihoods(law: Any, y: Any) -> Array:
    """Return each row's log likelihood, even after `to_event`. It is 0 for a masked row."""
    while isinstance(law, dist.Independent):
        law = law.base_dist
    return law.log_prob(y)


def fresh_labels(law: Any, key: Array, shape: tuple[int, ...]) -> Array:
    """Return labels of this shape that are drawn from the law. The rows are on the last axis."""
    return bare(law).expand(shape[-1:]).sample(key, shape[:-1])


def has_unordered_classes(law: Any) -> bool:
    """Return whether the law is categorical. `OrderedLogistic`, which is a subclass, is not."""
    return type(bare(law)) in _CATEGORICAL


def centres(law: Any, rows: int) -> Array:
    """Return each label's mean, or the centre of a symmetric law that may have none.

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
    """Return each row's centre or, where it has none, the log density of its label."""
    centre = centres(law, len(y))
    return jnp.where(jnp.isfinite(centre), centre, bare(law).log_prob(y))
