"""`infer` against stock NumPyro NUTS on the same hierarchical model: their answers, and their ESS a CPU second.

NUTS starts at draws of `infer`, so it is spared the search for features. The ESS is the smallest bulk ESS of the log
likelihood, the noise variance, beta and 16 predictions.
"""

import argparse
import time
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import unconstrain_fn

from bayes_fl import Inference, Model, Problem, infer
from bayes_fl.mcmc import diagnose
from scripts._hierarchy import hierarchy, standardised
from scripts._measure import describe_machine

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
        units = {name: (signs * draw[name].T).T[order] for name in ("weights", "biases", "readouts")}
        starts.append(units | {name: draw[name] for name in ("beta", "scatter", "intercept", "noise_var")})
    return [start | {"mean": np.array(1.0)} for start in starts]


def stock_nuts(result: Inference, X: np.ndarray, y: np.ndarray, warmup: int, draws: int) -> tuple[Draws, dict]:
    """Its draws, and what they cost. It has NumPyro's default settings."""
    model, data = partial(hierarchy, width=result.settings["model"]["width"]), (X.astype("f"), y.astype("f"))
    starts = [unconstrain_fn(model, data, {}, jax.device_put(start)) for start in last_draws(result)]
    chains, cost = [], dict.fromkeys(("seconds", "warm-up seconds", "gradients after it", "divergences"), 0.0)
    mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, progress_bar=False, jit_model_args=True)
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


def describe(name: str, series: Draws, seconds: float) -> float:
    """Returns the ESS."""
    found = {key: diagnose(values) for key, values in series.items()}
    slowest, rhat = min(found, key=lambda key: found[key].ess), max(one.rhat for one in found.values())
    ess = found[slowest].ess
    means = ", ".join(f"{key} {found[key].mean:.5g} +- {found[key].se:.1g}" for key in list(found)[:3])
    print(f"{name}: ESS {ess:.0f} ({slowest}) in {seconds:.0f} s, {ess / seconds:.2f} a second; R-hat {rhat:.3f}")
    print(f"  {means}", flush=True)
    return ess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=3, default=[50, 10, 5000], metavar=("D", "K", "N"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--warmup", type=int, default=300, help="NUTS's draws of warm-up, for each of two chains")
    parser.add_argument("--draws", type=int, default=500, help="and its draws after that")
    parser.add_argument("--min-ess", type=float, default=400, help="at which infer stops")
    given = parser.parse_args()
    print(describe_machine())
    d, k, n = given.size
    X, y = standardised(*Problem(d=d, k=k, n=n, noise_var=0.01, seed=given.seed).draw()[1:])

    began = time.process_time()
    result = infer(Model(k), X, y, min_ess=given.min_ess, max_draws=max(500, int(4 * given.min_ess)))
    seconds, ours = time.process_time() - began, invariants(result.draws, X, y)
    rate = describe("infer", ours, seconds) / seconds
    print(f"  {result.gradients:,} gradients, converged: {result.converged}", *result.reasons, flush=True)

    draws, cost = stock_nuts(result, X, y, given.warmup, given.draws)
    theirs = invariants(draws, X, y)
    ess = describe("stock NUTS", theirs, cost["seconds"])
    print("  " + ", ".join(f"{name} {value:,.0f}" for name, value in cost.items()))
    print(f"Ratio of ESS a second: {rate * cost['seconds'] / ess:.1f}, with all that each run spends")
    print(f"  or {rate * (cost['seconds'] - cost['warm-up seconds']) / ess:.1f} if only NUTS gets its warm-up free")
    found = gaps(ours, theirs)
    worst = max(found, key=lambda name: abs(found[name]))
    print(f"Largest of {len(found)} differences: {found[worst]:+.1f} standard errors, in the {worst}")


if __name__ == "__main__":
    main()
