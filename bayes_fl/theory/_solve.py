"""From a problem to the equations that cover it, and from their fixed point to a `Theory`."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.model import Attention
from bayes_fl.teacher import (
    Problem,
    has_white_inputs,
    input_spectrum,
    most_samples,
    require_drawn,
    require_network,
    require_plain,
    require_white_inputs,
)
from bayes_fl.theory import _accuracy
from bayes_fl.theory._channel import (
    WHITE,
    NoTheoryError,
    Spectrum,
    channel,
    has_higher_part,
    has_quadratic_part,
    spectrum_of,
)
from bayes_fl.theory._deep import Landscape, landscape
from bayes_fl.theory._fixed_point import Equations, spinodals, thresholds
from bayes_fl.theory._noise import Noise, OtherNoise, noise_of
from bayes_fl.theory._quadratic import QuadraticEquations, crossings, quadratic_equations
from bayes_fl.theory._result import Theory
from bayes_fl.theory._solve_vectors import of_attention, of_outputs
from bayes_fl.utils import InputError, positive
from bayes_fl.verdict import Finding, Verdict

_ROUGH_TOLERANCE = 1e-4  # of the solutions at other n, which only `relative_sd` uses


def solve_theory(problem: Problem, *, target_error: float | None = None) -> Theory:
    """Return what the asymptotic theory predicts for an average instance of the problem.

    With `target_error`, it solves at the least n whose `error` is no larger, in place of the
    problem's own n. The result's `problem.n` is that number of samples.

    Raises `NoTheoryError` for a linear activation, and for one with c_2 != 0 unless the inputs are
    white. A deep teacher needs c_1 = c_2 = 0 and white inputs. Two classes need outputs that come
    near their boundary. Several outputs need c_2 = 0, and like attention they need white inputs
    and Gaussian noise. Biases and other architectures have no theory.

    For labels without noise, the theory is that of the problem's `assumed_noise_var`, and it warns.

    Args:
        problem: Its seed plays no part.
        target_error: The error to reach.

    Returns:
        The optimum of an average instance, k_c, and each feature's overlap and threshold.
    """
    require_theory(problem)
    if target_error is not None:
        return _reaching(problem, positive("target_error", target_error))
    if not problem.noise_var:
        return _with_assumed_noise(problem)
    if not problem.is_perceptron:
        return of_attention(problem)
    if problem.outputs > 1:
        return of_outputs(problem)
    model = problem.perceptron
    noise = noise_of(model)
    if problem.inner:
        theory = _with_inner_layers(problem, noise)
    elif has_quadratic_part(model.activation):
        theory = _with_degree_2(problem, noise)
    else:
        theory = _from_degree_3(problem, noise)
    if isinstance(noise, OtherNoise) and model.likelihood.has_classes:
        return _for_classes(theory, noise)
    return theory


def theory_or_none(problem: Problem) -> Theory | None:
    """Return `solve_theory(problem)`, or None if no theory covers the problem."""
    try:
        return solve_theory(problem)
    except NoTheoryError:
        return None


def require_theory(problem: Problem) -> None:
    """Raise `NoTheoryError` unless the theory covers the problem, whatever its n."""
    require_drawn("The theory", problem, NoTheoryError)
    if isinstance(problem, Problem) and problem.architecture == Attention.name:
        return _require_gaussians("The theory of attention", problem)
    model = require_network("This theory", problem, NoTheoryError).perceptron
    activation = model.activation
    if problem.bias_sd:
        raise NoTheoryError("The theory needs units without biases. Sampling still works.")
    if problem.outputs > 1:
        what = "The theory of several outputs"
        _require_gaussians(what, problem)
        require_plain(what, replace(problem, outputs=1), NoTheoryError)
        channel(activation)  # which refuses one with c_2 != 0
    if problem.inner:
        require_white_inputs("The theory of a deep teacher", problem, NoTheoryError)
        # With c_1 or c_2, products of the layers' matrices can be learned before any unit is.
        if np.linalg.norm(activation.hermite[1:3]) > 1e-5 * np.sqrt(activation.variance):
            raise NoTheoryError(
                "The theory of a deep teacher needs an activation with no linear or quadratic "
                f"part, such as tanh2 with remove_linear, and {activation.name!r} has one. "
                "Sampling still works."
            )
    if has_quadratic_part(activation):
        # The prior of sum_i v_i w_i w_i^T, as other inputs see it, is not rotation invariant.
        what = f"The theory for {activation.name!r}, which has c_2 != 0,"
        require_white_inputs(what, problem, NoTheoryError)
    else:
        channel(activation)
    noise_of(model)


def _require_gaussians(what: str, problem: Problem) -> None:
    """Raise `NoTheoryError` unless the inputs are white and the noise is Gaussian."""
    require_white_inputs(what, problem, NoTheoryError)
    likelihood = problem.model.likelihood
    if likelihood != GAUSSIAN:
        raise NoTheoryError(
            f"{what} needs Gaussian noise, not the likelihood {likelihood.name!r}. "
            "Sampling still works."
        )


def _with_assumed_noise(problem: Problem) -> Theory:
    """Return the theory of the same teacher with a little noise, since the equations need some."""
    noise_var = problem.assumed_noise_var
    theory = solve_theory(replace(problem, noise_var=noise_var))
    doubt = Finding(
        "assumed_noise",
        f"the labels have no noise, but this theory is for a noise variance of {noise_var:g}, "
        "so the optimum may be lower",
    )
    return replace(theory, verdict=theory.verdict.with_doubts(doubt))


def _reaching(problem: Problem, target: float) -> Theory:
    """Return the theory at the least n that reaches the target. More never raise the error."""

    def at(n: int) -> Theory:
        return solve_theory(replace(problem, n=n))

    most = most_samples(problem)
    high = 1
    while (error := at(high).error) > target:
        if high == most:
            raise InputError(
                f"No n reaches an error of {target:g}: at the most that is possible, {most:,}, "
                f"it is still {error:.3g}."
            )
        high = min(most, 4 * high)
    low = max(1, high // 4)
    return at(bisect_left(range(high), True, low, key=lambda n: at(n).error <= target))


def _from_degree_3(problem: Problem, noise: Noise) -> Theory:
    """Return the theory of one hidden layer whose activation has c_2 = 0."""
    d = problem.d
    spectrum = spectrum_of(input_spectrum(problem))
    branches = channel(problem.perceptron.activation, spectrum)
    equilibrium, metastable = branches
    log_weights = _log_weights(problem)
    equations = Equations(equilibrium, log_weights, problem.n / d, noise)
    from_teacher = replace(equations, branch=metastable)

    error = equations.optimum()
    k_c = equations.width(error)
    shares = equations.errors(error)
    zero_readouts = problem.k - log_weights.size
    log_snr = np.pad(equations.log_snr(error), (0, zero_readouts), constant_values=-np.inf)
    is_white = has_white_inputs(problem)
    doubts = () if is_white else _accuracy.input_warnings(problem, d / spectrum.mean_square)
    return _theory(
        problem,
        noise,
        spectrum,
        estimation_error=float(shares[:k_c].sum()),
        unlearned_error=float(shares[k_c:].sum()),
        universal_nonlinear_error=equilibrium.power,
        gains=equilibrium.gain(log_snr),
        overlaps=np.abs(np.expm1(equilibrium.log_gap(log_snr))),
        k_c=k_c,
        error_at=partial(_degree_3_error_at, equations, d),
        mutual_information=-d * equations.free_entropy(error),
        k_spinodal=from_teacher.width(from_teacher.fixed_points()[0]),
        snr=np.exp(log_snr),
        threshold=equilibrium.first_snr,
        threshold_overlap=equilibrium.first_overlap,
        spinodal=metastable.first_snr,
        spinodal_overlap=metastable.first_overlap,
        approximate=not is_white,
        accuracy=_accuracy.EXACT if is_white else _accuracy.CORRELATED,
        verdict=Verdict.of(doubts=doubts),
        _thresholds=partial(thresholds, branches, log_weights, d, noise),
        _spinodals=partial(spinodals, branches, log_weights, d, noise),
    )


def _with_degree_2(problem: Problem, noise: Noise) -> Theory:
    """Return the theory of one hidden layer whose activation has c_2 != 0."""
    model = problem.perceptron
    d = problem.d
    equations = quadratic_equations(model.activation, model.readouts, d, problem.n, noise)
    counts = equations.counts
    best, from_teacher = equations.solve()
    universal = equations.universal()
    # For g = 0 the universal error is known to be optimal, and a lower one here is an artefact.
    has_features = has_higher_part(model.activation)
    optimal = best if has_features else universal
    unlearned = float((equations.weights * counts * best.deficits)[~best.learned].sum())
    return _theory(
        problem,
        noise,
        WHITE,
        estimation_error=optimal.error - unlearned,
        unlearned_error=unlearned,
        universal_nonlinear_error=universal.error,
        gains=np.repeat(best.gains, counts),
        overlaps=np.repeat(best.overlaps, counts),
        k_c=int(counts @ best.learned),
        error_at=partial(_degree_2_error_at, equations, has_features),
        mutual_information=-d * equations.free_entropy(optimal),
        k_c_convention="the features whose overlap is above 0.5; "
        "the others can have some overlap too",
        k_spinodal=int(counts @ from_teacher.learned),
        snr=problem.n / d * model.readouts**2 / noise(optimal.error),
        approximate=True,
        accuracy=_accuracy.QUADRATIC if has_features else _accuracy.PURELY_QUADRATIC,
        verdict=Verdict.of(doubts=() if best.settled else (_accuracy.UNSETTLED,)),
        _thresholds=partial(crossings, equations, _log_weights(problem)),
        _spinodals=partial(crossings, equations, _log_weights(problem), from_teacher=True),
    )


def _with_inner_layers(problem: Problem, noise: Noise) -> Theory:
    """Return the theory of a deep teacher."""
    model = problem.perceptron
    widths = (problem.d, *problem.inner)
    found = landscape(model.activation, widths, tuple(model.readouts), float(noise(0.0)))
    equations = found.equations
    state = found.solve(problem.n, noise)
    inner_gains, group_gains = np.split(state.gains[0], [equations.depth])
    gains = np.repeat(group_gains, equations.counts)
    overlaps = gains / (1 + gains)
    shares = model.readouts**2 * np.repeat(state.errors[0], equations.counts)
    error = float(shares.sum())
    is_conjecture = equations.counts.size > 1
    return _theory(
        problem,
        noise,
        WHITE,
        estimation_error=float(shares[gains > 0].sum()),
        unlearned_error=float(shares[gains == 0].sum()),
        universal_nonlinear_error=model.power,
        gains=gains,
        overlaps=overlaps,
        k_c=int(np.count_nonzero(gains)),
        error_at=partial(_deep_error_at, found, noise),
        mutual_information=float(problem.n / 2 * noise.entropy(error) + equations.cost(state)[0]),
        k_c_convention="the features of the last hidden layer whose overlap is above 0",
        k_spinodal=int(np.sum(found.spinodals(noise) <= problem.n)),
        layer_overlaps=np.append(inner_gains / (1 + inner_gains), overlaps.mean()),
        snr=problem.n / widths[-1] * model.readouts**2 / noise(error),
        approximate=is_conjecture,
        accuracy=_accuracy.CONJECTURE if is_conjecture else _accuracy.DEEP,
        _thresholds=partial(found.thresholds, noise),
        _spinodals=partial(found.spinodals, noise),
    )


# The nonlinear error at another n. These are no closures, so that a `Theory` can be pickled.
def _degree_3_error_at(equations: Equations, d: int, n: float) -> float:
    return replace(equations, samples_per_dimension=n / d).optimum()


def _degree_2_error_at(equations: QuadraticEquations, has_features: bool, n: float) -> float:
    equations = replace(equations, n=n, tolerance=_ROUGH_TOLERANCE)
    return equations.solve()[0].error if has_features else equations.universal().error


def _deep_error_at(found: Landscape, noise: Noise, n: float) -> float:
    return float(found.equations.error(found.solve(n, noise))[0])


def _log_weights(problem: Problem) -> np.ndarray:
    """Return log v_i^2 of the nonzero readouts."""
    readouts = problem.readouts
    return 2 * np.log(np.abs(readouts[readouts != 0]))


def _theory(
    problem: Problem,
    noise: Noise,
    spectrum: Spectrum,
    gains: np.ndarray,
    error_at: Callable[[float], float],
    **fields: Any,
) -> Theory:
    """Return the `Theory` with a fixed point's `fields`, its linear part's cost and its spread."""
    model = problem.perceptron
    cost = partial(_linear_cost, model.activation.hermite[1], problem.n / problem.d, spectrum)
    nonlinear = fields["estimation_error"] + fields["unlearned_error"]
    linear = cost(model.readouts, gains, noise(nonlinear))
    error = nonlinear + linear
    universal = fields["universal_nonlinear_error"]
    spread = _accuracy.spread_of(
        problem,
        learned_overlaps=fields["overlaps"][: fields["k_c"]],
        error=error,
        linear_error=linear,
        unlearned_error=fields["unlearned_error"],
        noise=noise(error),
        error_at=error_at,
    )
    return Theory(
        problem=problem,
        error=error,
        output_error=error,
        nonlinear_error=nonlinear,
        linear_error=linear,
        universal_error=universal + cost(np.ones(1), np.zeros(1), noise(universal)),
        _spread=spread,
        **fields,
    )


def _linear_cost(
    slope: float,
    n_over_d: float,
    spectrum: Spectrum,
    readouts: np.ndarray,
    gains: np.ndarray,
    noise: float,
) -> float:
    """Return the cost of learning the linear part, which the fixed points leave out.

    That part, of the `slope` c_1, measures u = sum_i v_i w_i as ridge regression does, against
    T = noise + cost. Along an eigenvector of the inputs' covariance with the eigenvalue l, the
    nonlinear part alone leaves row i, of gain h_i, the variance s_i = 1 / (1 + h_i l). So u has
    the variance V = sum_i v_i^2 s_i, of which the share

        rho = 1 / (1 + (n/d) c_1^2 l V / T)

    remains, at the price c_1^2 l V rho. Knowing u also sharpens the learned rows. To first order
    that gives back the share sum_i v_i^2 s_i (1 - s_i) / V of the price, and so all of it once
    every feature is well learned. The derivation is our own.

    The cost lies between 0 and c_1^2. With an unlearned tail and large n it tends to noise d/n.
    """
    from scipy.optimize import brentq

    variances = (1 / (1 + gains * value) for value in spectrum.values)
    moments = np.array([(readouts**2 @ s, readouts**2 @ s**2) for s in variances])
    power, kept = slope**2 * np.array(spectrum.values) * moments.T
    most = kept @ spectrum.shares
    if most < 1e-20 * noise:
        return 0.0

    def surplus(cost: float) -> float:
        return (kept / (1 + n_over_d * power / (noise + cost))) @ spectrum.shares - cost

    return float(brentq(surplus, 0, 2 * most, xtol=1e-300, rtol=1e-13, maxiter=500))


def _for_classes(theory: Theory, noise: OtherNoise) -> Theory:
    """Return the theory with its errors in E[y | x]. The equations give those in the output f."""
    nonlinear = noise.label_error(theory.nonlinear_error)
    whole = max(noise.label_error(theory.error), nonlinear)
    changes = noise.class_scores(theory.error)
    for name in ("estimation_error", "unlearned_error"):
        changes[name] = getattr(theory, name) * nonlinear / theory.nonlinear_error
    for name in ("universal_error", "universal_nonlinear_error"):
        changes[name] = noise.label_error(getattr(theory, name))
    further = f"; {theory.accuracy}" if theory.approximate else ""
    return replace(
        theory,
        **changes,
        error=whole,
        nonlinear_error=nonlinear,
        linear_error=whole - nonlinear,
        approximate=True,
        accuracy=_accuracy.CLASSES + further,
    )
