"""The theory of deep teachers against the curves of Barbier et al. (arXiv:2510.24616), and that of other labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bayes_fl import NoTheoryError, Problem, solve_theory
from bayes_fl.theory._deep import landscape
from bayes_fl.theory._noise import noise_of

WIDTH, POWER = 1000, 0.103124
SHALLOW = Problem(d=50, k=10, n=6000, noise_var=0.01, readout="power:1", remove_linear=True)


def published(layers, alpha):
    sizes = {"d": WIDTH, "k": WIDTH, "n": round(alpha * WIDTH**2), "inner": [WIDTH] * (layers - 1)}
    return Problem(**sizes, noise_var=POWER / 10, readout="constant", remove_linear=True)


@pytest.mark.parametrize(
    ("layers", "spinodal", "transition"), [(1, 1.473442, 1.602196), (2, 3.309830, 4.976561), (3, 5.082646, 9.305770)]
)
def test_the_thresholds_are_the_published_ones(layers, spinodal, transition):
    problem = published(layers, 1)
    noise, widths = noise_of(problem.model), (WIDTH,) * layers
    found = landscape(problem.model.activation, widths, tuple(problem.readouts), problem.noise_var)
    assert found.spinodals(noise) / WIDTH**2 == pytest.approx(spinodal, abs=1e-4)
    assert found.learning_ratios(noise) / WIDTH == pytest.approx(transition, abs=1e-4)
    below, above = (solve_theory(published(layers, transition + step)) for step in (-1e-4, 1e-4))
    assert (below.k_c, below.k_spinodal, above.k_c) == (0, WIDTH, WIDTH)


@pytest.mark.parametrize(("layers", "alpha", "error"), [(2, 6.8, 0.043468), (2, 10, 0.025552), (3, 10.2, 0.043654)])
def test_the_errors_are_the_published_ones(layers, alpha, error):
    assert solve_theory(published(layers, alpha)).error / POWER == pytest.approx(error, rel=1e-4)


def test_a_deep_teacher_with_a_linear_part_is_refused():
    with pytest.raises(NoTheoryError, match="no linear or quadratic part"):
        solve_theory(Problem(d=9, k=3, n=99, inner=[5]))


def test_light_tails_give_the_gaussian_theory():
    gaussian, light = (
        solve_theory(replace(SHALLOW, n=1500, likelihood=name)) for name in ("gaussian", "student-t:1e5")
    )
    assert light.error == pytest.approx(gaussian.error, rel=1e-3) and 0 < light.k_c == gaussian.k_c < SHALLOW.k


def test_many_equal_features_give_the_closed_forms_of_a_gaussian_output():
    problem = Problem(d=400, k=400, n=2_000_000, noise_var=0.01, readout="constant", remove_linear=True)
    theory = solve_theory(replace(problem, likelihood="sign"))
    r, e, D = POWER, theory.output_error, problem.noise_var
    assert theory.misclassification == pytest.approx(np.arccos(np.sqrt((r - e) / (r + D))) / np.pi, rel=0.01)
    assert theory.error == pytest.approx(2 / np.pi * (np.arcsin(r / (r + D)) - np.arcsin((r - e) / (r + D))), rel=0.01)

    u = np.sqrt((r - e) / (D + e)) * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    information = np.mean(np.exp(2 * stats.norm.logpdf(u) - stats.norm.logcdf(u) - stats.norm.logsf(u))) / (D + e)
    assert solve_theory(replace(problem, noise_var=1 / information - e)).error == pytest.approx(e, rel=0.01)
