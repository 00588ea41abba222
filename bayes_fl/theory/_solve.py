"""From a problem to the equations that cover it, and from their fixed point to a `Theory`."""

from bisect import bisect_left
from collections.abc import Callable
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
from bayes_fl.theory._deep import Landscape, landscape
from bayes_fl.theory._fixed_point import Equations
from bayes_fl.theory._linear_part import linear_cost
from bayes_fl.theory._noise import Noise, noise_of
from bayes_fl.theory._quadratic import QuadraticEquations, groups_of, series_of
from bayes_fl.theory._solution import Theory
from bayes_fl.theory._spectrum import WHITE, Spectrum, spectrum_of
from bayes_fl.theory._spread import spread_of
from bayes_fl.theory._transitions import learning_ratios, spinodal_ratios
from bayes_fl.utils import InputError, positive
from bayes_fl.verdict import Verdict

_ROUGH_TOLERANCE = 1e-4  # of the solutions at other n, which only `relative_sd` uses


def solve_theory(problem: Problem, *, target_error: float | None = None) -> Theory:
    """The fixed point of highest free entropy.

    With `target_error`, it is at the least n whose `error` is no larger, in place of the problem's own n. The
    result's `problem.n` is that number of samples.

    Raises `NoTheoryError` for a linear activation, and for one with c_2 != 0 unless the inputs are white. A deep
    teacher needs c_1 = c_2 = 0 and white inputs. Two classes need outputs that come near their boundary.

    Args:
        problem: Its seed plays no part.
        target_error: The error to reach.
    """
    require_theory(problem)
    if target_error is not None:
        return _reaching(problem, positive("target_error", target_error))
    noise = noise_of(problem.model)
    if problem.inner:
        theory = _with_inner_layers(problem, noise)
    elif has_quadratic_part(problem.model.activation):
        theory = _with_degree_2(problem, noise)
    else:
        theory = _from_degree_3(problem, noise, spectrum_of(input_spectrum(problem)))
    return _for_labels(theory, noise)


def _reaching(problem: Problem, target: float) -> Theory:
    """By bisection, since more samples never raise the optimal error."""

    def at(n: int) -> Theory:
        return solve_theory(replace(problem, n=n))

    most, high = most_samples(problem), 1
    while (error := at(high).error) > target:
        if high == most:
            raise InputError(
                f"No n reaches an error of {target:g}: at the most that is possible, {most:,}, it is still {error:.3g}."
            )
        high = min(most, 4 * high)
    return at(
        bisect_left(range(high), True, max(1, high // 4), key=lambda n: at(n).error <= target)
    )


def require_theory(problem: Problem) -> None:
    """Raises `NoTheoryError` unless the theory covers the problem, which does not depend on its n."""
    activation = require_network("This theory", problem).model.activation
    if problem.inner:
        _require_deep_theory(problem)
    if has_quadratic_part(activation):
        # The prior of sum_i v_i w_i w_i^T, as other inputs see it, is not rotation invariant.
        require_white_inputs(
            f"The theory for {activation.name!r}, which has c_2 != 0,", problem, NoTheoryError
        )
    else:
        channel(activation)
    noise_of(problem.model)


def _require_deep_theory(problem: Problem) -> None:
    """With c_1 or c_2, products of the layers' matrices can be learned before any unit is."""
    require_white_inputs("The theory of a deep teacher", problem, NoTheoryError)
    activation = problem.model.activation
    if np.linalg.norm(activation.hermite[1:3]) > 1e-5 * np.sqrt(activation.variance):
        raise NoTheoryError(
            f"The theory of a deep teacher needs an activation with no linear or quadratic part, such as tanh2 with "
            f"remove_linear, and {activation.name!r} has one. Sampling still works."
        )


def theory_or_none(problem: Problem) -> Theory | None:
    try:
        return solve_theory(problem)
    except NoTheoryError:
        return None


def _from_degree_3(problem: Problem, noise: Noise, spectrum: Spectrum) -> Theory:
    equilibrium, metastable = branches = channel(problem.model.activation, spectrum)
    log_weights = _log_weights(problem)
    equations, from_teacher = (
        Equations(branch, log_weights, problem.n / problem.d, noise)
        for branch in (equilibrium, metastable)
    )
    error = equations.optimum()
    k_c, shares = equations.width(error), equations.errors(error)
    log_snr = np.pad(
        equations.log_snr(error), (0, problem.k - log_weights.size), constant_values=-np.inf
    )
    overlaps = np.abs(np.expm1(equilibrium.log_gap(log_snr)))
    white, dimension = has_white_inputs(problem), problem.d / spectrum.mean_square
    return Theory(
        problem=problem,
        **_errors(
            problem,
            noise,
            spectrum,
            estimation=float(shares[:k_c].sum()),
            unlearned=float(shares[k_c:].sum()),
            universal=equilibrium.power,
            gains=equilibrium.gain(log_snr),
            learned_overlaps=overlaps[:k_c],
            error_at=partial(_degree_3_error_at, equations, problem.d),
        ),
        mutual_information=-problem.d * equations.free_entropy(error),
        k_c=k_c,
        k_spinodal=from_teacher.width(from_teacher.fixed_points()[0]),
        overlaps=overlaps,
        snr=np.exp(log_snr),
        threshold=equilibrium.onset[0],
        threshold_overlap=equilibrium.onset[1],
        spinodal=metastable.onset[0],
        spinodal_overlap=metastable.onset[1],
        approximate=not white,
        accuracy=_accuracy.EXACT if white else _accuracy.CORRELATED,
        verdict=Verdict.of(
            doubts=() if white else _accuracy.input_warnings(dimension, has_real_inputs(problem))
        ),
        _ratios=partial(learning_ratios, branches, log_weights, noise),
        _spinodal_ratios=partial(spinodal_ratios, branches, log_weights, noise),
    )


def _with_degree_2(problem: Problem, noise: Noise) -> Theory:
    activation, readouts, d = problem.model.activation, problem.readouts, problem.d
    groups = groups_of(readouts)
    equations = QuadraticEquations(
        series_of(activation), matrix_denoising(readouts, d), groups, d, problem.n, noise
    )
    best, from_teacher = equations.solve()
    universal = equations.state(np.zeros(groups.counts.size))
    # For g = 0 the universal error is known to be optimal, and the lower one of these equations is an artefact.
    optimal = best if has_higher_part(activation) else universal
    error = optimal.error
    k_c = int(groups.counts @ best.learned)
    overlaps = np.repeat(best.overlaps, groups.counts)
    unlearned = float((groups.weights * groups.counts * best.errors)[~best.learned].sum())
    return Theory(
        problem=problem,
        **_errors(
            problem,
            noise,
            WHITE,
            estimation=error - unlearned,
            unlearned=unlearned,
            universal=universal.error,
            gains=np.repeat(best.gains, groups.counts),
            learned_overlaps=overlaps[:k_c],
            error_at=partial(_degree_2_error_at, equations, has_higher_part(activation)),
        ),
        mutual_information=-d * equations.free_entropy(optimal),
        k_c=k_c,
        k_c_convention="the features whose overlap is above 0.5; the others can have some overlap too",
        k_spinodal=int(groups.counts @ from_teacher.learned),
        overlaps=overlaps,
        snr=problem.n / d * readouts**2 / noise(error),
        approximate=True,
        accuracy=_accuracy.QUADRATIC if has_higher_part(activation) else _accuracy.PURELY_QUADRATIC,
        verdict=Verdict.of(doubts=() if best.settled else (_accuracy.UNSETTLED,)),
        _ratios=partial(crossing_ratios, equations, _log_weights(problem)),
        _spinodal_ratios=partial(
            crossing_ratios, equations, _log_weights(problem), from_teacher=True
        ),
    )


def _with_inner_layers(problem: Problem, noise: Noise) -> Theory:
    readouts = problem.readouts
    found = landscape(
        problem.model.activation, (problem.d, *problem.inner), tuple(readouts), float(noise(0.0))
    )
    equations, state = found.equations, found.solve(problem.n, noise)
    overlaps = state.gains[0] / (1 + state.gains[0])
    last = np.repeat(overlaps[equations.depth :], equations.counts)
    shares = readouts**2 * np.repeat(state.errors[0], equations.counts)
    error = float(shares.sum())
    k_c = int(np.count_nonzero(last))
    is_conjecture = equations.counts.size > 1
    return Theory(
        problem=problem,
        **_errors(
            problem,
            noise,
            WHITE,
            estimation=float(shares[last > 0].sum()),
            unlearned=float(shares[last == 0].sum()),
            universal=problem.model.power,
            gains=np.repeat(state.gains[0, equations.depth :], equations.counts),
            learned_overlaps=last[:k_c],
            error_at=partial(_deep_error_at, found, noise),
        ),
        mutual_information=float(problem.n / 2 * noise.entropy(error) + equations.cost(state)[0]),
        k_c=k_c,
        k_c_convention="the features of the last hidden layer whose overlap is above 0",
        k_spinodal=int(np.sum(found.spinodals(noise) <= problem.n)),
        overlaps=last,
        layer_overlaps=np.append(overlaps[: equations.depth], last.mean()),
        snr=problem.n / problem.inner[-1] * readouts**2 / noise(error),
        approximate=is_conjecture,
        accuracy=_accuracy.CONJECTURE if is_conjecture else _accuracy.DEEP,
        _ratios=partial(found.learning_ratios, noise),
        _spinodal_ratios=partial(found.spinodal_ratios, noise),
    )


def _degree_3_error_at(equations: Equations, d: int, n: float) -> float:
    return replace(equations, samples_per_dimension=n / d).optimum()


def _degree_2_error_at(equations: QuadraticEquations, has_features: bool, n: float) -> float:
    equations = replace(equations, n=n, tolerance=_ROUGH_TOLERANCE)
    if has_features:
        return equations.solve()[0].error
    return equations.state(np.zeros(equations.groups.counts.size)).error


def _deep_error_at(found: Landscape, noise: Noise, n: float) -> float:
    return float(found.equations.error(found.solve(n, noise))[0])


def _for_labels(theory: Theory, noise: Noise) -> Theory:
    """The theory with its errors in E[y | x]. The equations give those in f, which differ for two classes."""
    theory = replace(theory, output_error=theory.error)
    if not theory.problem.model.likelihood.has_classes:
        return theory
    nonlinear = noise.label_error(theory.nonlinear_error)
    whole = max(noise.label_error(theory.error), nonlinear)
    changes: dict[str, Any] = noise.class_scores(theory.error)
    for name in ("estimation_error", "unlearned_error"):
        changes[name] = getattr(theory, name) * nonlinear / theory.nonlinear_error
    for name in ("universal_error", "universal_nonlinear_error"):
        changes[name] = noise.label_error(getattr(theory, name))
    return replace(
        theory,
        **changes,
        error=whole,
        nonlinear_error=nonlinear,
        linear_error=whole - nonlinear,
        approximate=True,
        accuracy="; ".join([_accuracy.CLASSES, *([theory.accuracy] if theory.approximate else [])]),
    )


def _errors(
    problem: Problem,
    noise: Noise,
    spectrum: Spectrum,
    *,
    estimation: float,
    unlearned: float,
    universal: float,
    gains: np.ndarray,
    learned_overlaps: np.ndarray,
    error_at: Callable[[float], float],
) -> dict[str, Any]:
    """The fields of a `Theory` that hold its errors and their spread, from a fixed point's nonlinear errors."""
    slope = problem.model.activation.hermite[1]
    cost = partial(linear_cost, slope, problem.n / problem.d, spectrum)
    nonlinear = estimation + unlearned
    linear = cost(problem.readouts, gains, noise(nonlinear))
    error = nonlinear + linear
    spread = spread_of(
        problem,
        learned_overlaps=learned_overlaps,
        error=error,
        linear_error=linear,
        unlearned_error=unlearned,
        noise=noise(error),
        error_at=error_at,
    )
    return {
        "error": error,
        "nonlinear_error": nonlinear,
        "linear_error": linear,
        "estimation_error": estimation,
        "unlearned_error": unlearned,
        "universal_error": universal + cost(np.ones(1), np.zeros(1), noise(universal)),
        "universal_nonlinear_error": universal,
        "_spread": spread,
    }


def _log_weights(problem: Problem) -> np.ndarray:
    readouts = problem.readouts
    return 2 * np.log(np.abs(readouts[readouts != 0]))
