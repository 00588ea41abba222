"""Against stock NUTS.

`infer` and NumPyro's NUTS sample the same hierarchical model, at d = 50, k = 10 and n = 5,000. NUTS
starts at our draws, so it is spared the search. We compare the means and variances of what the
verdict watches, and its least ESS.
"""

import time
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import unconstrain_fn

from bayes_fl import Inference, Model, Problem, infer
from bayes_fl.mcmc import diagnose
from scripts.cache import Cache
from scripts.common.hierarchy import hierarchy, standardised
from scripts.figures import Figures, Table

Draws = dict[str, np.ndarray]


def invariants(draws: Draws, X: np.ndarray, y: np.ndarray) -> Draws:
    """Series of shape (chain, draw) that no symmetry of the network changes."""
    shape = draws["beta"].shape
    squares, predictions = np.empty(shape), np.empty((16, *shape))
    for at in np.ndindex(shape):
        hidden = np.tanh(2 * (X @ draws["weights"][at].T + draws["biases"][at]))
        output = hidden @ draws["readouts"][at] + draws["intercept"][at]
        squares[at], predictions[:, *at] = np.sum((y - output) ** 2), output[:16]
    noise_var = draws["noise_var"].astype(float)
    log_likelihood = -(squares / noise_var + len(y) * np.log(2 * np.pi * noise_var)) / 2
    named = {"log likelihood": log_likelihood, "noise_var": noise_var, "beta": draws["beta"]}
    return named | {f"prediction {index + 1}": series for index, series in enumerate(predictions)}


def last_draws(result: Inference) -> list[dict[str, Any]]:
    """Each chain's, with the units in the order and signs of the NumPyro model."""
    starts = []
    for chain in range(2):
        draw = {name: values[chain, -1] for name, values in result.draws.items()}
        order, signs = np.argsort(-np.abs(draw["readouts"])), np.sign(draw["readouts"])
        units = {
            name: (signs * draw[name].T).T[order] for name in ("weights", "biases", "readouts")
        }
        starts.append(
            units | {name: draw[name] for name in ("beta", "scatter", "intercept", "noise_var")}
        )
    return [start | {"mean": np.array(1.0)} for start in starts]


def stock_nuts(
    result: Inference, X: np.ndarray, y: np.ndarray, warmup: int, draws: int
) -> tuple[Draws, dict]:
    """Its draws, and what they cost. It has NumPyro's default settings."""
    model, data = (
        partial(hierarchy, width=result.settings["model"]["width"]),
        (X.astype("f"), y.astype("f")),
    )
    starts = [
        unconstrain_fn(model, data, {}, jax.device_put(start)) for start in last_draws(result)
    ]
    chains, cost = (
        [],
        dict.fromkeys(("seconds", "warm-up seconds", "gradients after it", "divergences"), 0.0),
    )
    mcmc = MCMC(
        NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False, jit_model_args=True
    )
    for chain, start in enumerate(starts):
        began, keys = time.process_time(), jax.random.split(jax.random.key(chain))
        mcmc.warmup(keys[0], *data, init_params=start)
        jax.block_until_ready(mcmc.post_warmup_state)
        cost["warm-up seconds"] += time.process_time() - began
        mcmc.run(keys[1], *data, extra_fields=("num_steps",))
        chains.append(jax.device_get(mcmc.get_samples()))
        cost["seconds"] += time.process_time() - began
        cost["gradients after it"] += int(mcmc.get_extra_fields()["num_steps"].sum())
        cost["divergences"] += int(mcmc.get_extra_fields()["diverging"].sum())
    return {name: np.array([chain[name] for chain in chains]) for name in chains[0]}, cost


def gaps(ours: Draws, theirs: Draws) -> dict[str, float]:
    """The differences of the means and of the variances, in standard errors."""
    found = {}
    for name in ours:
        centre = (ours[name].mean() + theirs[name].mean()) / 2
        for power, moment in ((1, "mean"), (2, "variance")):
            a, b = (diagnose((draws[name] - centre) ** power) for draws in (ours, theirs))
            found[f"{moment} of {name}"] = (a.mean - b.mean) / np.hypot(a.se, b.se)
    return found


def least_ess(series: Draws) -> float:
    return min(diagnose(values).ess for values in series.values())


def race() -> dict[str, float]:
    X, y = standardised(*Problem(d=50, k=10, n=5000, noise_var=0.01).draw()[1:])
    began = time.process_time()
    result = infer(Model(10), X, y, min_ess=400, max_draws=1600)
    seconds = time.process_time() - began
    draws, cost = stock_nuts(result, X, y, warmup=300, draws=500)
    ours, theirs = invariants(result.draws, X, y), invariants(draws, X, y)
    gain = least_ess(ours) / seconds / least_ess(theirs)
    return {
        "our ESS a second over NUTS's": gain * cost["seconds"],
        "without NUTS's warm-up": gain * (cost["seconds"] - cost["warm-up seconds"]),
        "largest of 38 differences, in standard errors": max(map(abs, gaps(ours, theirs).values())),
    }


def measure(cache: Cache) -> Figures:
    return Figures([Table([cache(race)])])
