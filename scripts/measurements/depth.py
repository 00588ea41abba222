"""Deep teachers.

Four teachers of each kind are sampled from the teacher. They have no linear part, and L hidden
layers.
"""

from dataclasses import replace

import pandas as pd

from bayes_fl import solve_theory
from scripts.cache import Cache
from scripts.common.problems import SPARSE, by_mclmc, teachers
from scripts.figures import Figures, Table, count, mean

_BASE = replace(SPARSE, k=20, remove_linear=True, rows="gaussian")
_POWER = 0.103124  # of tanh(2z) without its linear part, which is the unit of the published errors
_PUBLISHED = {
    (2, 5.333): [0.06573, 0.00081 / 3],
    (2, 8): [0.03455, 0.00046 / 3],
    (3, 10): [0.04657, 0.00042 / 3],
}


def measure(cache: Cache) -> Figures:
    published, conjectured = [], []
    for (layers, alpha), theirs in _PUBLISHED.items():
        problem = replace(_BASE, d=50, k=50, inner=[50] * (layers - 1), n=round(alpha * 50**2))
        problem = replace(problem, noise_var=_POWER / 10, readout="constant")
        runs = pd.DataFrame(
            cache(by_mclmc, one, start="teacher", budget=4000) for one in teachers(problem, 4)
        )
        published.append(
            {
                "L, n/d^2": f"{layers}, {alpha}",
                "ours": mean(runs["half_gibbs_error"] / _POWER),
                "published": theirs,
                "theory": solve_theory(problem).error / _POWER,
                "converged": count(runs["converged"]),
            }
        )
    for d, n in ((40, 6000), (40, 20_000), (80, 20_000)):
        theory = solve_theory(problem := replace(_BASE, d=d, inner=[d], n=n))
        runs = pd.DataFrame(
            cache(by_mclmc, one, start="teacher", rtol=0.02, budget=4000)
            for one in teachers(problem, 4)
        )
        conjectured.append(
            {
                "d, n": f"{d}, {n:,}",
                "error over the theory's": mean(runs["error"] / theory.error),
                "features found": runs["features_found"].mean(),
                "k_c": theory.k_c,
                "converged": count(runs["converged"]),
            }
        )
    first = (
        "These are half Gibbs errors over the variance of f, for equal readouts and all widths 50, "
        "beside the means of nine runs of Barbier, Camilli, Nguyen, Pastore and Skerk "
        "(arXiv:2510.24616)."
    )
    second = (
        "These test our conjecture, with an inner layer of width d "
        "and 20 features with sparse readouts."
    )
    return Figures([Table(published, first), Table(conjectured, second)])
