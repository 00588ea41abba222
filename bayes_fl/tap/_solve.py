"""From a problem to its TAP solution. The teacher proposes the states and scores the result, and no more."""

import time

from scipy.special import expit
from threadpoolctl import threadpool_limits

from bayes_fl.tap._infer import infer_states
from bayes_fl.tap._requirements import is_linear, require_tap
from bayes_fl.tap._result import Tap
from bayes_fl.tap._score import error_budget, score_error, score_features
from bayes_fl.tap._verdict import cautions, departure_faults, faults
from bayes_fl.teacher import Problem, stream
from bayes_fl.utils import flag, progress_bar
from bayes_fl.verdict import Verdict

_LABEL = "TAP: the teacher proposed the states, and the data weighed them"
_EXACT = "TAP: exact for a linear activation, with no need for the teacher to propose states"


def solve_tap(problem: Problem, *, progress: bool = False) -> Tap:
    """The posterior mean of the problem's instance, its error and its features, without sampling the weights.

    Raises `NoTheoryError` unless the activation has c_2 = 0 and the inputs are white.

    Args:
        problem: Its seed determines the instance.
        progress: Show a progress bar on standard error.
    """
    began = time.monotonic()
    require_tap(problem)
    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with threadpool_limits(1, "blas"), progress_bar("tap", flag("progress", progress)) as report:
        teacher, X, y = problem.draw()
        mixture = infer_states(
            problem.model, X, y, teacher.rows, stream(problem.seed, "method"), report
        )
        error, interval = score_error(mixture, teacher, problem.n)
        features = score_features(mixture, teacher)
    probabilities = expit(features.log_odds)
    failures = *faults(mixture, problem.d, error), *departure_faults(mixture, teacher, problem.n)
    verdict = Verdict.of(failures, tuple(cautions(mixture, problem.d)))
    return Tap(
        error=error,
        error_interval=interval,
        predictor_error=error_budget(mixture, teacher, problem.n).error,
        k_c=features.k_c,
        k_c_mean=float(probabilities.sum()),
        verdict=verdict,
        label=_EXACT if is_linear(problem.model.activation) else _LABEL,
        overlaps=features.overlaps,
        probabilities=probabilities,
        free_energies=-features.log_odds,
        evaluations=sum(phase.evaluations for phase in mixture.phases),
        seconds=time.monotonic() - began,
        settings={"problem": problem.settings()},
        _mixture=mixture,
    )
