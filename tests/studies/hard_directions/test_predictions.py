"""The theory of hard directions against closed forms and published values."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special

from bayes_fl import InputError, studies
from bayes_fl.studies.hard_directions import extrapolate
from bayes_fl.studies.hard_directions._descent import _sensitivities
from bayes_fl.studies.hard_directions._spectral import lowest_eigenpair


def test_weak_recovery_thresholds():
    def bessel(y):
        """The density of y = z1 z2 at y and -y, times (E[(z1 + z2)^2 / 2 | y] - 1)^2."""
        ratio = y * special.k1e(y) / special.k0e(y)
        return special.k0(y) / np.pi * ((ratio + y - 1) ** 2 + (ratio - y - 1) ** 2)

    exact = {
        "phase-retrieval": 0.5,
        "sign-product": np.pi**2 / 4,
        "product": 1 / integrate.quad(bessel, 0, 60)[0],
    }
    for link, threshold in exact.items():
        assert studies.weak_recovery_threshold(link) == pytest.approx(threshold, rel=5e-4)
    assert studies.weak_recovery_threshold("easy-hard") == 0
    assert studies.weak_recovery_threshold(lambda z: z * z * np.exp(-z * z)) == np.inf


def test_subspaces():
    easy, hard = studies.subspaces("easy-hard")
    np.testing.assert_allclose([easy, hard], [[[1, 0]], [[0, 1]]], atol=1e-6)
    np.testing.assert_allclose(studies.subspaces("product").hard, np.eye(2), atol=1e-6)
    easy, hard = studies.subspaces(lambda a, b: (a + b) + (a - b) ** 2)
    np.testing.assert_allclose(np.abs([easy @ [1, -1], hard @ [1, 1]]), 0, atol=1e-3)


@pytest.mark.parametrize("delta", [0.6, 2, 6])
def test_the_best_spectral_overlap_solves_the_equation_of_luo_alghamdi_and_lu(delta):
    a = 1 - studies.spectral_overlap("phase-retrieval", delta)[0]
    mean = integrate.quad(
        lambda z: 2 * a * (1 - z * z) ** 2 / (a + (1 - a) * z * z) * np.exp(-z * z / 2), 0, 12
    )[0]
    assert delta * mean / np.sqrt(2 * np.pi) == pytest.approx(1, abs=2e-3)
    assert studies.spectral_overlap("phase-retrieval", delta, preprocessing=np.tanh)[0] < 1 - a


def test_constant_weights_give_the_marchenko_pastur_edge():
    pair = lowest_eigenpair([0.5, 1.5], [-1, -1], 4.0)
    assert pair.edge == pytest.approx(-(1.5**2))
    assert pair.squared_overlap == 0


def test_state_evolution_gives_the_values_of_maillard_and_others():
    """From the data released with arXiv:2006.05228."""
    evolution = studies.state_evolution("phase-retrieval")
    assert 1.1270 < evolution.algorithmic_threshold < 1.1285
    assert evolution.weak_threshold == pytest.approx(0.5, abs=1e-3)
    assert evolution.information_threshold == pytest.approx(1, abs=1e-3)
    errors = [1 - evolution.gamp_overlap(delta) for delta in (0.4, 0.745, 0.97, 1.105, 1.2)]
    np.testing.assert_allclose(errors, [1, 0.8369, 0.5716, 0.2932, 0], atol=5e-4)
    assert evolution.optimal_overlap(1.105) == 1


def test_state_evolution_of_a_linear_link_is_that_of_ridge_regression():
    evolution = studies.state_evolution("linear", 0.5)
    delta = 2.0
    noise_var = 0.5
    error = np.roots([1, noise_var + delta - 1, -noise_var]).max()
    assert 1 - evolution.optimal_overlap(delta) == pytest.approx(error, abs=1e-3)
    assert evolution.algorithmic_threshold is None
    assert evolution.weak_threshold == 0


def test_the_blocked_recursion_is_a_triangular_solve():
    rng = np.random.default_rng(0)
    g = rng.standard_normal((30, 3))
    coupling = np.tril(rng.standard_normal((31, 31)), -1) / 10
    for path, result in zip(g.T, _sensitivities(g, coupling).T, strict=True):
        exact = np.linalg.solve(
            np.eye(30) - path[:, None] * coupling[:30, :30].T, path * np.eye(30)[-1]
        )
        np.testing.assert_allclose(result, exact, atol=1e-12)


def test_an_outlier_exists_just_above_the_threshold_and_not_below():
    found = studies.descent_threshold(8, deltas=(1.5, 2.5, 4, 6, 8), paths=10_000)
    for step in (0, 8):
        below, above = (
            studies.descent_dynamics(found.thresholds[step] * factor, 8, seed=9).margin[step]
            for factor in (0.8, 1.2)
        )
        assert below < 0 < above
    assert extrapolate(7 - 3 / np.arange(1e-9, 50))["linear in 1/t"] == pytest.approx(7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: studies.descent_dynamics(5, link="tanh"), "is easy"),
        (lambda: studies.descent_dynamics(5, activation="square", loss="square"), "diverges"),
        (lambda: studies.state_evolution("product", 0.1), "one index"),
        (lambda: studies.state_evolution("he4"), "noise_var above"),
        (lambda: studies.subspaces("gegenbauer:1:1"), "on the sphere"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_threshold_and_its_limit_follow_from_the_margins(monkeypatch):
    """With margins that cross 0 at delta = 9 - 6/t, whose limit the two fits in 1/t must give."""
    t = np.arange(41).clip(1)

    def dynamics(delta, steps, seed):
        return SimpleNamespace(
            margin=np.sqrt(delta) - np.sqrt(9 - 6 / t), eigenvalue=-np.ones(41), growth=np.ones(41)
        )

    monkeypatch.setattr("bayes_fl.studies.hard_directions._descent.descent_dynamics", dynamics)
    found = studies.descent_threshold(40)
    np.testing.assert_allclose(found.thresholds, 9 - 6 / t)
    np.testing.assert_allclose([found.fits["linear in 1/t"], found.fits["quadratic in 1/t"]], 9)
    assert 0 < abs(found.limit - 9) < found.limit_uncertainty
