"""The default optimum.

The default optimum of a sweep is TAP's where that converges, and MCLMC's elsewhere. Each is set
against *free chains* of 200,000 gradients, which start at the teacher and owe nothing to TAP. The
teachers played no part in tuning. Those of the first five families have d = 30 or 40, and the steep
activation is tanh(8z). The others have d = 24, or 16 if they are deep. The steep family has eight
further teachers, because its first eight left the coverage in doubt. The free chains have errors of
their own, which count against the coverage. p is the probability that true 90% intervals would
cover so few teachers, or fewer.
"""

from typing import Any

import pandas as pd
from scipy.stats import binom

from bayes_fl.tap import tap_applies
from scripts.cache import Cache
from scripts.common.free_chains import OTHER_FAMILIES, free_chains, problem_of, reported_seeds
from scripts.common.problems import by_mclmc, by_tap
from scripts.figures import Figures, Row, Table, Target, count


def compare(cache: Cache, family: str, seed: int) -> dict[str, Any]:
    """Return how the default optimum, TAP and the sampler fare on one teacher."""
    problem = problem_of(family, seed)
    exact = free_chains(family, seed)
    sampled = cache(by_mclmc, problem)
    tap = cache(by_tap, problem) if tap_applies(problem) else None
    tap_converged = bool(tap and tap["converged"])
    default = tap if tap and tap_converged else sampled

    def covers(result: dict[str, Any]) -> bool:
        low, high = result["error_interval"]
        return low <= exact["error"] <= high

    low, high = default["error_interval"]
    return {
        "family": family,
        "converged": default["converged"],
        "covered": covers(default),
        "half_width": (high - low) / 2 / default["error"],
        "miss": default["error"] / exact["error"] - 1,
        "has_tap": tap is not None,
        "tap_converged": tap_converged,
        "sampler_covered": covers(sampled),
        "reference_se": exact["se"] / exact["error"],
    }


def summarise(name: str, teachers: pd.DataFrame) -> Row:
    """Return the table's row for these teachers."""
    with_tap = teachers.query("has_tap")
    by_tap_alone = teachers.query("tap_converged")
    return {
        "family": name,
        "converged": count(teachers["converged"]),
        "covered": count(teachers["covered"]),
        "p": f"{binom.cdf(teachers['covered'].sum(), len(teachers), 0.9):.1g}",
        "median half-width": f"{teachers['half_width'].median():.1%}",
        "mean miss": f"{teachers['miss'].mean():+.1%}",
        "TAP converged": count(with_tap["tap_converged"]) if len(with_tap) else None,
        "and covered": count(by_tap_alone["covered"]) if len(by_tap_alone) else None,
        "MCLMC covered": count(teachers["sampler_covered"]),
        "free chains' median error": f"{teachers['reference_se'].median():.1%}",
    }


def measure(cache: Cache) -> Figures:
    table = pd.DataFrame(
        compare(cache, family, seed) for family in OTHER_FAMILIES for seed in reported_seeds(family)
    )
    rows = [
        summarise(str(family), teachers) for family, teachers in table.groupby("family", sort=False)
    ]
    share = Target(
        "The share of teachers that the default optimum covers",
        table["covered"].mean(),
        at_least=0.85,
    )
    return Figures([Table([*rows, summarise("all", table)])], [share])
