"""TAP's constants.

[The calibrated constants](methods/tap.md#what-is-calibrated) are fitted again to the free chains of
24 other teachers, with standard errors from the bootstrap.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayes_fl.tap import LEANING, MISSED, error_budget, infer_states, score_features
from bayes_fl.teacher import stream
from scripts.cache import Cache
from scripts.common.free_chains import REPORTED_SEEDS, free_chains, problem_of
from scripts.figures import Figures, Table

_FAMILIES = "sparse", "dense", "few"
_TRIED = np.array([-0.5, 0.5, 1.5])  # values of MISSED, between which all else is interpolated
_RESAMPLES = 400


class Residuals(NamedTuple):
    """Of TAP from the free chains."""

    features: float
    error: float  # relative, before the correction for rows that hold nothing
    leaning: float  # that correction, for LEANING = 1
    variance: float  # that TAP claims for the relative error
    chains_variance: float


def residuals(family: str, seed: int, missed: float) -> Residuals:
    problem, exact = problem_of(family, seed), free_chains(family, seed)
    teacher, X, y = problem.draw()
    mixture = infer_states(
        problem.perceptron, X, y, teacher.rows, stream(seed, "method"), missed=missed
    )
    budget = error_budget(mixture, teacher, problem.n)
    return Residuals(
        features=expit(score_features(mixture, teacher).log_odds).sum() - exact["count"],
        error=np.log(budget.error * (1 - budget.corrections.strays) / exact["error"]),
        leaning=budget.corrections.leaning / LEANING,
        variance=budget.between_states + budget.within_states,
        chains_variance=(exact["se"] / exact["error"]) ** 2,
    )


def fit(table: np.ndarray) -> tuple[float, float, float]:
    """`table` has the shape (teacher, value tried, field of `Residuals`).

    `MISSED` makes the mean count of features the chains'. `LEANING` is then fitted to the errors by
    weighted least squares, and one factor on the standard errors so that the residuals have the
    variance 1.
    """
    counts = table[:, :, 0].mean(axis=0)
    slope, intercept = np.polyfit(_TRIED, counts, 1)
    missed = -intercept / slope
    shares = [np.interp(missed, _TRIED, one_hot) for one_hot in np.eye(_TRIED.size)]
    _, errors, leanings, variances, chains_variances = np.einsum("tvf,v->ft", table, shares)

    weights = 1 / (variances + chains_variances)
    leaning = np.sum(weights * leanings * errors) / np.sum(weights * leanings**2)
    squares = (errors - leaning * leanings) ** 2

    def excess(factor: float) -> float:
        return np.mean(squares / (factor**2 * variances + chains_variances)) - 1

    return missed, leaning, brentq(excess, 0, 100) if excess(0) > 0 else 0.0


def measure(cache: Cache) -> Figures:
    teachers = [(family, seed) for family in _FAMILIES for seed in REPORTED_SEEDS]
    table = np.array(
        [[cache(residuals, *teacher, float(missed)) for missed in _TRIED] for teacher in teachers]
    )
    rng = np.random.default_rng(0)
    ses = np.std([fit(rng.choice(table, len(table))) for _ in range(_RESAMPLES)], axis=0)
    in_use = {
        "Nats added to a candidate": MISSED,
        "Share for leaning rows": LEANING,
        "Factor on the interval": 1.0,
    }
    rows = [
        {"constant": name, "in use": f"{used:g}", "fitted again": [value, se]}
        for (name, used), value, se in zip(in_use.items(), fit(table), ses, strict=True)
    ]
    return Figures([Table(rows)])
