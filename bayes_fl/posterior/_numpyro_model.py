"""The same model in plain NumPyro: the independent check of the fast path, and a start for other priors."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayes_fl.model import ActivationLike, get_activation


def numpyro_model(X: Any, y: Any = None, *, readouts: Any, activation: ActivationLike, noise_var: float) -> None:
    """w_i ~ N(0, I/d) at the site `weights`, and y ~ N(sum_i v_i s(w_i . x), noise_var) at the site `y`."""
    n, d = X.shape
    weights = numpyro.sample("weights", dist.Normal(0, d**-0.5).expand([len(readouts), d]).to_event(2))
    mean = get_activation(activation)(jnp.asarray(X) @ weights.T) @ readouts
    with numpyro.plate("sample", n):
        numpyro.sample("y", dist.Normal(mean, jnp.sqrt(noise_var)), obs=y)
