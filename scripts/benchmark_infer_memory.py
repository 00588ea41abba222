"""The peak memory of `infer`, with saving its result and predicting every row, as the rows grow. Linux only."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bayes_fl import Model, Problem, infer
from scripts._measure import describe_machine


def measure(problem: Problem, budget: int) -> str:
    _, X, y = problem.draw()
    result = infer(Model(problem.k), X, y, budget=budget, sampler="mclmc")
    result.predict(X)
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder, "fit.nc"))
        size = path.stat().st_size / 1e6
    peak, data = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, (X.nbytes + y.nbytes) / 1e6
    copy = 4 * problem.n * (problem.d + 2) / 1e6  # whitened, in float32, with the label and a 1 for the biases
    return (
        f"n = {problem.n:,}: peak {peak:.0f} MB, of which data {data:.0f}, their working copy {copy:.0f} and the rest "
        f"{peak - data - copy:.0f}; file {size:.0f} MB; noise variance {result.noise_var:.4g}; "
        f"{time.process_time():.0f} CPU seconds"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, nargs="+", default=[60_000, 200_000, 600_000])
    parser.add_argument("--d", type=int, default=50)
    parser.add_argument("--k", type=int, default=5)
    parser.add_argument("--budget", type=int, default=2000)
    given = parser.parse_args()
    print(describe_machine())
    for n in given.n:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            problem = Problem(d=given.d, k=given.k, n=n, noise_var=0.01)
            print(fresh.submit(measure, problem, given.budget).result(), flush=True)


if __name__ == "__main__":
    main()
