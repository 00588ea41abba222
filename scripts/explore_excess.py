"""How many more features than the theory's k_c a dense teacher's posterior holds, as d grows at a fixed n/d^2."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_fl import Problem, solve_tap, solve_theory
from scripts._cache import cached
from scripts._measure import describe_machine
from scripts.compare_width import CASES, resized

# What `compare_width dense` measures over 8 teachers: d, the mean count and its standard error.
WIDTH = np.array([(36, 10.6, 0.3), (50, 14.5, 0.4), (100, 20.0, 0.6)])


def solve(problem: Problem) -> dict[str, Any]:
    return solve_tap(problem).summary()


def measure(d: int, teachers: int, cache: Path | None) -> tuple[float, float, float, float]:
    """d, the theory's k_c, and TAP's mean count with its standard error. Unconverged runs count too."""
    problem = resized(CASES["dense"], d)
    instances = [replace(problem, seed=seed) for seed in range(teachers)]
    runs = [cached(cache, {"tap": each.settings()}, partial(solve, each)) for each in instances]
    counts, errors = (np.array([run[name] for run in runs]) for name in ("k_c_mean", "error"))
    theory = solve_theory(problem)
    se, error_se = (np.std(x, ddof=1) / teachers**0.5 for x in (counts, errors / theory.error))
    print(
        f"d={d}: {counts.mean():.1f} +- {se:.1f} features, theory {theory.k_c}; "
        f"excess {counts.mean() / theory.k_c - 1:.1%} +- {se / theory.k_c:.1%}; "
        f"error {errors.mean() / theory.error:.3f} +- {error_se:.3f} of the theory's; "
        f"{sum(run['converged'] for run in runs)} of {teachers} converged",
        flush=True,
    )
    return d, theory.k_c, counts.mean(), se


def fit(d: np.ndarray, excess: np.ndarray, se: np.ndarray) -> tuple[float, float]:
    """The power law's amplitude and exponent. Also prints where a constant plus a 1/d term would end."""
    from scipy.optimize import curve_fit

    (size, power), covariance = curve_fit(lambda d, a, b: a * (d / 100) ** b, d, excess, (0.3, -1), se, True)
    misfit = np.sum(((size * (d / 100) ** power - excess) / se) ** 2)
    print(f"excess = {size:.2f} (d/100)^({power:.2f} +- {covariance[1, 1] ** 0.5:.2f}), chi^2 {misfit:.1f}")
    (limit, _), covariance = curve_fit(lambda d, a, b: a + b / d, d, excess, (0, 30), se, True)
    print(f"as a + b/d, the limit a is {limit:.1%} +- {covariance[0, 0] ** 0.5:.1%}")
    return size, power


def draw(table: np.ndarray, size: float, power: float, path: Path) -> None:
    d, k_c, count, se = table.T
    theirs = np.array([solve_theory(resized(CASES["dense"], int(each))).k_c for each in WIDTH[:, 0]])
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    relative, absolute = figure.subplots(1, 2)
    for ax, scale, other in ((relative, 100 / k_c, 100 / theirs), (absolute, 1, 1)):
        ax.errorbar(d, scale * (count - k_c), scale * se, fmt="o", capsize=3, label="TAP")
        excess = other * (WIDTH[:, 1] - theirs)
        ax.errorbar(WIDTH[:, 0], excess, other * WIDTH[:, 2], fmt="s", mfc="none", capsize=3, label="umbrella sampling")
        ax.set(xscale="log", xlabel="input dimension $d$")
        ticks = np.union1d(d, WIDTH[:, 0]).astype(int)
        ax.set_xticks(ticks, map(str, ticks))
        ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    relative.plot(d[1:], 100 * size * (d[1:] / 100) ** power, color="grey", zorder=0, label=f"fit: $d^{{{power:.2f}}}$")
    relative.set(yscale="log", ylabel="excess over the theory's $k_c$ (%)")
    relative.set_yticks([5, 10, 20, 50, 100], ["5", "10", "20", "50", "100"])
    absolute.set(ylabel="excess (features)", ylim=(0, None))
    relative.legend(loc="lower left")
    figure.suptitle(
        "Dense readouts: $\\beta = 0.3$, $k = d/2$, $n = 1.05\\,d^2$; means over teachers, with standard errors"
    )
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d", type=int, nargs="+", default=[50, 100, 200, 400])
    parser.add_argument("--teachers", type=int, nargs="+", default=[24, 24, 16, 6], help="for each d; at least 2")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep each solve here")
    parser.add_argument("--figure", type=Path, metavar="FILE.png")
    given = parser.parse_args()
    if len(given.d) != len(given.teachers) or min(given.teachers) < 2 or len(given.d) < 4:
        parser.error("give four or more d, and for each a number of teachers of at least 2")
    print(describe_machine())
    table = np.array([measure(*size, given.cache) for size in zip(given.d, given.teachers, strict=True)])
    d, k_c, count, se = table.T
    for first in (0, 1):  # the smallest size may not follow the law yet
        print(f"from d = {d[first]:.0f}:")
        law = fit(d[first:], (count / k_c - 1)[first:], (se / k_c)[first:])
    if given.figure:
        draw(table, *law, given.figure)


if __name__ == "__main__":
    main()
