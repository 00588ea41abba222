"""From the equations of a teacher with several outputs, or of attention, to a `Theory`."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayes_fl.model import strengths
from bayes_fl.numerics import matrix_denoising
from bayes_fl.teacher import Problem
from bayes_fl.theory import _accuracy
from bayes_fl.theory._attention import MatrixSensing
from bayes_fl.theory._outputs import OutputEquations, OutputStates, output_equations, transitions
from bayes_fl.theory._result import Theory
from bayes_fl.verdict import Verdict


def of_outputs(problem: Problem) -> Theory:
    """Return the theory of a perceptron with several outputs."""
    model = problem.perceptron
    d = problem.d
    outputs = problem.outputs
    equations = output_equations(model.activation, model.readouts, problem.noise_var, problem.n / d)
    best = equations.optimum()
    universal = equations.universal()
    learned = best.learned
    linear = float(best.linear_error) / outputs
    estimation = float(best.errors[learned].sum()) / outputs
    unlearned = float(best.errors[~learned].sum()) / outputs
    error = linear + estimation + unlearned
    looseness = _accuracy.looseness(1 - best.gaps[learned], strengths(model.readouts)[learned])
    spread = _accuracy.spread_of_sum(
        problem,
        shares=best.errors,
        finite_size_share=(unlearned + looseness * estimation) / error,
        further_sd=estimation / error * _accuracy.uneven_samples(problem, int(learned.sum())),
        error=error,
        error_at=partial(_error_at, equations, d, outputs),
    )
    return Theory(
        problem=problem,
        error=error,
        output_error=error,
        nonlinear_error=estimation + unlearned,
        estimation_error=estimation,
        unlearned_error=unlearned,
        linear_error=linear,
        universal_error=_total(universal) / outputs,
        universal_nonlinear_error=float(universal.errors.sum()) / outputs,
        mutual_information=float(-d * equations.free_entropy(best)),
        k_c=int(learned.sum()),
        k_c_convention="the features whose overlap is above 0.5, which need not be the strongest",
        k_spinodal=int(equations.from_teacher().learned.sum()),
        overlaps=1 - best.gaps,
        snr=equations.snr(best),
        approximate=True,
        accuracy=_accuracy.OUTPUTS,
        verdict=Verdict.of(doubts=() if best.settled else (_accuracy.UNSETTLED,)),
        _spread=spread,
        _thresholds=partial(_transitions, equations, d, from_teacher=False),
        _spinodals=partial(_transitions, equations, d, from_teacher=True),
    )


def _total(state: OutputStates) -> float:
    return float(state.linear_error + state.errors.sum())


# These are no closures, so that a `Theory` can be pickled.
def _error_at(equations: OutputEquations, d: int, outputs: int, n: float) -> float:
    return _total(replace(equations, samples_per_dimension=n / d).optimum()) / outputs


def _transitions(equations: OutputEquations, d: int, from_teacher: bool) -> np.ndarray:
    solve = OutputEquations.from_teacher if from_teacher else OutputEquations.optimum
    return d * transitions(equations, solve)


def of_attention(problem: Problem) -> Theory:
    """Return the theory of attention, in which the effective rank stands for k_c."""
    readouts = problem.readouts
    d = problem.d
    denoising = matrix_denoising(readouts, d)
    sensing = MatrixSensing(denoising, readouts, d, problem.model.outputs, problem.noise_var)
    t = sensing.snr(problem.n)
    error = float(denoising.error(t))
    rank = min(round(sensing.rank(t)), int(np.count_nonzero(readouts)))
    snr = t * d * readouts**2
    shares = readouts**2 / (1 + snr)  # roughly what each direction adds to the error
    spread = _accuracy.spread_of_sum(
        problem, shares=shares, finite_size_share=0.5, error=error, error_at=sensing.error
    )
    return Theory(
        problem=problem,
        error=error,
        output_error=error,
        nonlinear_error=error,
        estimation_error=error,
        unlearned_error=0.0,
        universal_error=error,
        universal_nonlinear_error=error,
        mutual_information=sensing.information(problem.n),
        k_c=rank,
        k_c_convention="the effective rank: the eigenvalues that have left the noise's bulk",
        k_spinodal=rank,
        overlaps=np.empty(0),
        snr=snr,
        accuracy=_accuracy.ATTENTION,
        _spread=spread,
        _thresholds=sensing.thresholds,
        _spinodals=sensing.thresholds,
    )
