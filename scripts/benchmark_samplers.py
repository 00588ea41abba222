"""Time to a converged error, warm-up and compilation included: our samplers against the stock ones.

Every run has a fresh process, the same posterior, the same guided start and the same verdict. A stock
sampler gets the shortest warm-up on its ladder that passes. Runs are cut off at --limit
seconds, or at --ratio times our fastest if that is sooner.
"""

import argparse
import multiprocessing
import time
from dataclasses import replace
from multiprocessing.connection import Connection

import numpy as np
from threadpoolctl import threadpool_limits

from bayes_fl import Problem, sample, solve_theory
from bayes_fl.mcmc import BURN_IN, SAMPLERS, Trace, judge
from bayes_fl.posterior import Options, observables_for, start_rows
from bayes_fl.teacher import stream
from scripts._measure import PAPER, describe_machine
from scripts._stock import blackjax_mclmc, numpyro_nuts

CASES = {
    "dense": replace(PAPER, d=100, k=50, n=15_000),
    "sparse": Problem(d=100, k=50, n=20_000, noise_var=0.01, readout="power:1", rows="orthogonal"),
}
STOCK = {"stock-mclmc": (blackjax_mclmc, (10, 40, 150, 600)), "stock-nuts": (numpyro_nuts, (10, 40, 150))}


def stock_error(name: str, problem: Problem, warmup: int) -> float:
    instance, model = problem.draw(), problem.model
    planted, rngs = solve_theory(problem).k_c, stream(problem.seed, "method").spawn(2)
    starts = np.array([start_rows(model, instance.teacher, planted, rng) for rng in rngs], "float32")
    observables, trace, draws = observables_for(model, instance.teacher), Trace(Options.max_draws), 0
    for rows, diverging in STOCK[name][0](problem, instance, starts, warmup):
        if count := rows.shape[1]:
            stats = {"diverging": diverging, "step_size": np.ones(diverging.shape)}
            trace.extend(draws + np.arange(count), observables.observe(rows) | stats)
            draws += count
            trace.discard_before(int(BURN_IN * draws))
            if judge(trace.arrays, observables, Options(), problem.d * problem.k).converged:
                break
    return float(trace.arrays["error"].mean())


def child(pipe: Connection, name: str, problem: Problem, warmup: int) -> None:
    threadpool_limits(1, "blas")
    pipe.send("imported")
    if name in STOCK:
        pipe.send(stock_error(name, problem, warmup))
    else:
        pipe.send(sample(problem, sampler=name, start="guided", budget=10**9).error)


def measure(name: str, problem: Problem, warmup: int, limit: float) -> tuple[float, float] | None:
    """Seconds and the error, or None if the verdict had not passed by the limit."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(theirs, name, problem, warmup))
    process.start()
    theirs.close()
    try:
        ours.recv()
        began = time.perf_counter()
        return (time.perf_counter() - began, ours.recv()) if ours.poll(limit) else None
    finally:
        process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--samplers", nargs="+", default=["mclmc", "hmc", "nuts", *STOCK], choices=[*SAMPLERS, *STOCK])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--limit", type=float, default=100)
    parser.add_argument("--ratio", type=float, default=12)
    arguments = parser.parse_args()
    print(describe_machine())
    for case in arguments.cases:
        for seed in arguments.seeds:
            fastest = np.inf
            for name in arguments.samplers:
                for warmup in STOCK[name][1] if name in STOCK else (0,):
                    limit = min(arguments.limit, arguments.ratio * fastest)
                    found = measure(name, replace(CASES[case], seed=seed), warmup, limit)
                    seconds = found[0] if found else limit
                    if found and name in SAMPLERS:
                        fastest = min(fastest, seconds)
                    over, result = ("", f"error {found[1]:.5g}") if found else ("over ", "not converged")
                    ratio = f", {over}{seconds / fastest:.1f} times our fastest" if np.isfinite(fastest) else ""
                    label = name + f", warm-up {warmup}" * bool(warmup)
                    print(f"{case}, seed {seed}, {label}: {over}{seconds:.1f} s{ratio}, {result}", flush=True)
                    if found:
                        break


if __name__ == "__main__":
    main()
