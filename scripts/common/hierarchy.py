"""`Model`'s hierarchical prior in plain NumPyro. It checks `infer`, and shares none of its code."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

_Z, _WEIGHTS = np.polynomial.hermite_e.hermegauss(201)
_UNIT_SD = float(np.sqrt(np.tanh(2 * _Z) ** 2 @ _WEIGHTS / _WEIGHTS.sum()))


def hierarchy(X: Any, y: Any = None, *, width: int) -> None:
    """For tanh(2z), white inputs and labels of unit variance."""
    d = X.shape[1]
    beta = numpyro.sample("beta", dist.Gamma(2.0, 2.0))
    mean = numpyro.sample("mean", dist.Normal())
    scatter = numpyro.sample("scatter", dist.LogUniform(0.003, 2.0))
    sizes = jnp.arange(1.0, width + 1) ** -beta
    sizes = sizes / jnp.linalg.norm(sizes) / _UNIT_SD
    readouts = numpyro.sample("readouts", dist.Normal(mean * sizes, scatter * sizes).to_event(1))
    weights = numpyro.sample("weights", dist.Normal(0, d**-0.5).expand((width, d)).to_event(2))
    biases = numpyro.sample("biases", dist.Normal(0, 0.5).expand((width,)).to_event(1))
    intercept = numpyro.sample("intercept", dist.Normal())
    noise_var = numpyro.sample("noise_var", dist.LogNormal(np.log(0.1), 2.5))
    output = jnp.tanh(2 * (X @ weights.T + biases[None])) @ readouts + intercept
    numpyro.sample("y", dist.Normal(output, jnp.sqrt(noise_var)), obs=y)


def standardised(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Data whose own units are those of the prior."""
    X = X - X.mean(axis=0, dtype=float)
    return X @ np.linalg.inv(np.linalg.cholesky(X.T @ X / len(X))).T, (y - y.mean()) / y.std()
