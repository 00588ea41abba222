"""From a problem to the equations that cover it, and from their fixed point to a `Theory`."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_fl.numerics import matrix_denoising
from bayes_fl.teacher import (
    Problem,
    has_real_inputs,
    has_white_inputs,
    input_spectrum,
    most_samples,
    require_network,
    require_white_inputs,
)
from bayes_fl.theory import _accuracy
from bayes_fl.theory._channel import NoTheoryError, channel, has_higher_part, has_quadratic_part
from bayes_fl.theory._crossings import crossing_ratios
from bayes_fl.theory._fixed_point import Equations
from bayes_fl.theory._linear_part import linear_cost
from bayes_fl.theory._quadratic import QuadraticEquations, groups_of, series_of
from bayes_fl.theory._solution import Theory
from bayes_fl.theory._spectrum import WHITE, Spectrum, spectrum_of
from bayes_fl.theory._transitions import learning_ratios
from bayes_fl.utils import InputError, positive


def solve_theory(problem: Problem, *, target_error: float | None = None) -> Theory:
    """The fixed point of highest free entropy.

    With `target_error`, it is at the least n whose `total_error` is no larger, in place of the problem's own n. The
    result's `problem.n` is that number of samples.

    Raises `NoTheoryError` for a linear activation, and for one with c_2 != 0 unless the inputs are white.
    """
    require_theory(problem)
    if target_error is not None:
        return _reaching(problem, positive("target_error", target_error))
    if has_quadratic_part(problem.model.activation):
        return _with_degree_2(problem)
    return _from_degree_3(problem, spectrum_of(input_spectrum(problem)))


def _reaching(problem: Problem, target: float) -> Theory:
    """By bisection, since more samples never raise the optimal error."""

    def at(n: int) -> Theory:
        return solve_theory(replace(problem, n=n))

    most, high = most_samples(problem), 1
    while (error := at(high).total_error) > target:
        if high == most:
            raise InputError(
                f"No n reaches an error of {target:g}: at the most that is possible, {most:,}, it is still {error:.3g}."
            )
        high = min(most, 4 * high)
    return at(bisect_left(range(high), True, max(1, high // 4), key=lambda n: at(n).total_error <= target))


def require_theory(problem: Problem) -> None:
    activation = require_network("This theory", problem).model.activation
    if has_quadratic_part(activation):
        # The prior of sum_i v_i w_i w_i^T, as other inputs see it, is not rotation invariant.
        require_white_inputs(f"The theory for {activation.name!r}, which has c_2 != 0,", problem, NoTheoryError)
    else:
        channel(activation)


def theory_or_none(problem: Problem) -> Theory | None:
    try:
        return solve_theory(problem)
    except NoTheoryError:
        return None


def _from_degree_3(problem: Problem, spectrum: Spectrum) -> Theory:
    equilibrium, metastable = channel(problem.model.activation, spectrum)
    log_weights = _log_weights(problem)
    equations, from_teacher = (
        Equations(branch, log_weights, problem.n / problem.d, problem.noise_var) for branch in (equilibrium, metastable)
    )
    error = max(equations.fixed_points(), key=equations.free_entropy)
    k_c, shares = equations.width(error), equations.errors(error)
    log_snr = np.pad(equations.log_snr(error), (0, problem.k - log_weights.size), constant_values=-np.inf)
    white, dimension = has_white_inputs(problem), problem.d / spectrum.mean_square
    return Theory(
        problem=problem,
        **_errors(problem, float(shares.sum()), equilibrium.gain(log_snr), equilibrium.power, spectrum),
        estimation_error=float(shares[:k_c].sum()),
        unlearned_error=float(shares[k_c:].sum()),
        k_c=k_c,
        k_spinodal=from_teacher.width(from_teacher.fixed_points()[0]),
        overlaps=np.abs(np.expm1(equilibrium.log_gap(log_snr))),
        snr=np.exp(log_snr),
        threshold=equilibrium.onset[0],
        threshold_overlap=equilibrium.onset[1],
        spinodal=metastable.onset[0],
        spinodal_overlap=metastable.onset[1],
        approximate=not white,
        accuracy=_accuracy.EXACT if white else _accuracy.CORRELATED,
        warnings=() if white else tuple(_accuracy.input_warnings(dimension, has_real_inputs(problem))),
        _ratios=partial(learning_ratios, equilibrium, log_weights, problem.noise_var),
    )


def _with_degree_2(problem: Problem) -> Theory:
    activation, readouts, d = problem.model.activation, problem.readouts, problem.d
    groups = groups_of(readouts)
    equations = QuadraticEquations(
        series_of(activation), matrix_denoising(readouts, d), groups, d, problem.n, problem.noise_var
    )
    (best, from_teacher), universal = equations.solve(), equations.state(np.zeros(groups.counts.size)).error
    # For g = 0 the universal error is known to be optimal, and the lower one of these equations is an artefact.
    error = best.error if has_higher_part(activation) else universal
    unlearned = float((groups.weights * groups.counts * best.errors)[~best.learned].sum())
    return Theory(
        problem=problem,
        **_errors(problem, error, np.repeat(best.gains, groups.counts), universal, WHITE),
        estimation_error=error - unlearned,
        unlearned_error=unlearned,
        k_c=int(groups.counts @ best.learned),
        k_c_convention="the features whose overlap is above 0.5; the others can have some overlap too",
        k_spinodal=int(groups.counts @ from_teacher.learned),
        overlaps=np.repeat(best.overlaps, groups.counts),
        snr=problem.n / d * readouts**2 / (problem.noise_var + error),
        approximate=True,
        accuracy=_accuracy.QUADRATIC if has_higher_part(activation) else _accuracy.PURELY_QUADRATIC,
        warnings=() if best.settled else (_accuracy.UNSETTLED,),
        _ratios=partial(crossing_ratios, equations, _log_weights(problem)),
    )


def _errors(problem: Problem, error: float, gains: np.ndarray, universal: float, spectrum: Spectrum) -> dict[str, Any]:
    """The optimal and the universal error, with the cost of the linear part for each."""
    cost = partial(linear_cost, problem.model.activation.hermite[1], problem.n / problem.d, spectrum)
    return {
        "error": error,
        "linear_error": cost(problem.readouts, gains, problem.noise_var + error),
        "universal_error": universal,
        "universal_total_error": universal + cost(np.ones(1), np.zeros(1), problem.noise_var + universal),
    }


def _log_weights(problem: Problem) -> np.ndarray:
    readouts = problem.readouts
    return 2 * np.log(np.abs(readouts[readouts != 0]))
