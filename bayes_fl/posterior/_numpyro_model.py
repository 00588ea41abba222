"""The perceptron in plain NumPyro: a check of the fast path, and a start for other priors."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr

from bayes_fl.likelihood import get_likelihood
from bayes_fl.model import ActivationLike, canonical_inner, get_activation


def numpyro_model(
    X: Any,
    y: Any = None,
    *,
    readouts: Any,
    activation: ActivationLike,
    noise_var: float,
    likelihood: str = "gaussian",
    inner: Sequence[int] = (),
) -> None:
    """Declare the model of `sample` to NumPyro, with its labels at the site `y`.

    The rows are from N(0, I / their length), at the sites `inner_1`, `inner_2` and `weights`. Two
    classes are given as -1 and 1, and the site has them as 0 and 1.

    Args:
        X: The inputs, of shape (n, d).
        y: Their labels, or None to draw them.
        readouts: One for each row of the last hidden layer.
        activation, noise_var, likelihood, inner: As for a `Problem`.
    """
    function = get_activation(activation)
    mean = float(function.hermite[0])
    hidden = jnp.asarray(X)
    for number, width in enumerate(canonical_inner("inner", inner), start=1):
        rows = _rows(f"inner_{number}", width, hidden)
        hidden = (function(hidden @ rows.T) - mean) / function.variance**0.5
    f = function(hidden @ _rows("weights", len(readouts), hidden).T) @ readouts

    name, _, degrees = get_likelihood(likelihood).name.partition(":")
    scale = jnp.sqrt(noise_var)
    if name in ("sign", "logistic"):
        margin = (f - mean * jnp.sum(readouts)) / scale
        law = dist.Bernoulli(
            logits=log_ndtr(margin) - log_ndtr(-margin) if name == "sign" else margin
        )
        y = None if y is None else (y + 1) / 2
    elif name == "student-t":
        law = dist.StudentT(float(degrees), f, scale)
    elif name == "gaussian":
        law = dist.Normal(f, scale)
    else:
        law = get_likelihood(likelihood).law(f, noise_var)
    with numpyro.plate("sample", len(X)):
        numpyro.sample("y", law, obs=y)


def _rows(site: str, units: int, inputs: Any) -> Any:
    length = inputs.shape[1]
    return numpyro.sample(site, dist.Normal(0, length**-0.5).expand([units, length]).to_event(2))
