"""The excess of features over the theory.

TAP counts the features of dense teachers with n = 1.05 d^2.
"""

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

from bayes_fl import solve_theory
from scripts.cache import Cache
from scripts.common.problems import DENSE, by_tap, resized, teachers
from scripts.figures import Figures, Table, count, mean

_TEACHERS = {50: 16, 100: 16, 200: 8, 400: 4}


def measure(cache: Cache) -> Figures:
    rows, excesses = [], []
    for d, number in _TEACHERS.items():
        theory = solve_theory(problem := resized(DENSE, d))
        runs = pd.DataFrame(cache(by_tap, one) for one in teachers(problem, number))
        excesses.append(mean(runs["k_c_mean"] / theory.k_c - 1))
        rows.append(
            {
                "d": d,
                "mean count": mean(runs["k_c_mean"]),
                "theory's k_c": theory.k_c,
                "error over the theory's": mean(runs["error"] / theory.error),
                "converged": count(runs["converged"]),
            }
        )
    excess, se = np.transpose(excesses[1:])
    (_, power), covariance = curve_fit(
        lambda d, a, b: a * (d / 100) ** b, [*_TEACHERS][1:], excess, (0.3, -1), se, True
    )
    caption = (
        "From d = 100 the relative excess falls as the power "
        f"{power:.2f} ± {covariance[1, 1] ** 0.5:.2f} of d."
    )
    return Figures([Table(rows, caption)])
