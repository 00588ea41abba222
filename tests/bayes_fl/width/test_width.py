"""The measured width against brute force. Tolerances are 4 standard errors."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from bayes_fl import InputError, Problem, measure_width
from bayes_fl.mcmc import diagnose
from bayes_fl.width import free_overlaps
from bayes_fl.width._dragging import Dragging
from bayes_fl.width._measurements import Coupled, Measurements
from bayes_fl.width._umbrella import GRID, Windows, flat_potential, log_odds


def test_the_coupled_sum_equals_an_enumeration_of_all_sets():
    rng = np.random.default_rng(0)
    coupled = Coupled(n=400, variance=0.2, powers=rng.uniform(0.002, 0.02, 6))
    own = rng.standard_normal(6) - 1100 * coupled.powers
    sets = np.array(list(product((0, 1), repeat=6)))
    weights = softmax(sets @ own - 200 * np.log(0.2 - sets @ coupled.powers))
    np.testing.assert_allclose(expit(coupled.log_odds(own)), weights @ sets, rtol=1e-6)
    given = [
        [np.average(sets.sum(axis=1), weights=weights * (one == s)) for one in sets.T]
        for s in (1, 0)
    ]
    np.testing.assert_allclose(coupled.leverage(own), np.subtract(*given), rtol=1e-6)
    counts = coupled.draw_counts(own, 20_000, rng)
    assert abs(counts.mean() - weights @ sets.sum(axis=1)) < 4 * counts.std() / np.sqrt(counts.size)


def test_windows_recover_a_double_well_from_exact_draws():
    windows, rng = Windows(d=50), np.random.default_rng(0)
    energy = 9 * np.cos(2 * np.pi * (GRID - 0.5) / 0.7) + 4 * GRID
    biased = softmax(
        -energy - windows.stiffness * (GRID - windows.centres[:, None]) ** 2 / 2, axis=1
    )
    estimates = [
        log_odds(windows.log_probabilities(np.array([rng.choice(GRID, 300, p=p) for p in biased])))
        for _ in range(30)
    ]
    exact = logsumexp(-energy[GRID > 0.5]) - logsumexp(-energy[GRID < 0.5])
    assert abs(np.mean(estimates) - exact) < 4 * np.std(estimates) / np.sqrt(30) < 0.3


def test_a_feature_that_favours_the_other_end_than_it_joined_at_is_let_go():
    """It joins held, and turns out to be far from learned."""
    windows, passes = Windows(SEPARATED.d), np.zeros(4, dtype=int)
    measurements = Measurements(SEPARATED, windows)
    schedule = Dragging(
        flat_potential(SEPARATED.teacher(), "float32"),
        windows,
        measurements,
        np.random.default_rng(0),
    )
    for _ in range(8 * len(windows.centres)):
        potential = schedule.potential()
        holds = (
            np.where(potential.stiffness > 0, potential.centres - 0.03, 0.9)
            + np.linspace(-0.04, 0.04, 9)[:, None]
        )
        schedule.record(holds)
        found = measurements.estimates()
        schedule.choose(holds, found, np.array([0, 0, 0, found.trips[3] == 0]), passes)
        if found.trips[3] and not schedule.dragged:
            break
    assert found.log_odds[3] < 0 and found.trips[3] == 1 and not schedule.dragged


def quadrature_free_energy(problem, draws=400_000):
    """For one feature, by weighting draws from the prior with their likelihood; and its standard
    error.
    """
    teacher, X, y = problem.draw()
    rows = np.random.default_rng(0).standard_normal((draws, problem.d)) / np.sqrt(problem.d)
    misfit = [
        np.sum((y - teacher.activation(part @ X.T)) ** 2, axis=1) for part in np.split(rows, 100)
    ]
    weights = softmax(-np.concatenate(misfit) / (2 * problem.noise_var))
    held = rows @ teacher.rows[0] > 0.5 * np.linalg.norm(rows, axis=1)
    states = weights[~held], weights[held]
    return np.log(states[0].sum() / states[1].sum()), np.sqrt(
        sum(w @ w / w.sum() ** 2 for w in states)
    )


@pytest.mark.parametrize("sampler", ["mclmc", pytest.param("hmc", marks=pytest.mark.slow)])
def test_free_energies_agree_with_integration_over_the_prior(sampler):
    gaps, errors = [], []
    for seed in range(4):
        problem = Problem(d=8, k=1, n=60, noise_var=0.6, remove_linear=True, seed=seed)
        exact, se = quadrature_free_energy(problem)
        found = measure_width(problem, sampler=sampler, tolerance=0.01, budget=40_000)
        gaps.append(found.free_energies[0] - exact)
        errors.append(np.hypot(found.free_energies_se[0], se))
        print(
            f"seed {seed}: {found.free_energies[0]:.2f} +- {found.free_energies_se[0]:.2f}; "
            f"exact {exact:.2f}"
        )
    assert np.all(np.abs(gaps) < 4 * np.array(errors))
    assert abs(np.sum(gaps)) < 4 * np.linalg.norm(errors)


@pytest.mark.slow
def test_coupled_features_agree_with_a_long_chain_that_crosses_many_times():
    problem = Problem(d=40, k=12, n=1600, noise_var=0.02, remove_linear=True, rows="orthogonal")
    held = free_overlaps(problem, 60_000) > 0.5
    found, crossings = measure_width(problem, tolerance=0.1), np.diff(held, axis=1).sum(axis=(0, 1))
    marginal = np.flatnonzero(
        np.isfinite(found.free_energies) & (np.abs(held.mean(axis=(0, 1)) - 0.5) < 0.48)
    )
    assert marginal.size >= 2
    for j in marginal:
        share = diagnose(held[..., j].astype(float))
        exact, se = np.log(1 / share.mean - 1), share.se / (share.mean * (1 - share.mean))
        energy, error = found.free_energies[j], found.free_energies_se[j]
        print(
            f"feature {j + 1}: {energy:.2f} +- {error:.2f}; chain {exact:.2f} +- {se:.2f}, "
            f"{crossings[j]} crossings"
        )
        assert abs(energy - exact) < 4 * np.hypot(error, se)


SEPARATED = Problem(
    d=30, k=4, n=1500, noise_var=0.02, remove_linear=True, readout=[1, 0.8, 0.01, 0.01]
)


def test_the_theory_is_not_used(monkeypatch):
    """Two strong features are learned, and two that carry next to nothing are not."""
    monkeypatch.setattr("bayes_fl.theory._solve.Equations", None)
    monkeypatch.setattr("bayes_fl.theory._solve.channel", None)
    found = measure_width(SEPARATED)
    assert found.converged and (found.k_lower, found.k_c, found.k_upper) == (2, 2, 2)
    np.testing.assert_allclose(found.probabilities, [1, 1, 0, 0], atol=0.05)


def test_a_budget_that_is_too_small_is_reported():
    found = measure_width(replace(SEPARATED, k=12, readout="power:1"), budget=1000)
    assert not found.converged and "raise the budget" in found.reasons[0]


def test_the_command(command):
    flags = ["--d", 30, "--k", 2, "--n", 1500, "--noise-var", 0.02, "--budget", 3000]
    found = json.loads(command("width", *flags, "--json").stdout)
    assert (found["k_c"], found["k_c_interval"], found["k_lower"], found["k_upper"]) == (
        2,
        [2, 2],
        2,
        2,
    )


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"activation": "linear", "remove_linear": False}, {}, "no features"),
        ({}, {"dwel": 4}, "dwell"),
        ({}, {"tolerance": 0}, "above 0"),
    ],
)
def test_bad_input(changes, options, message):
    with pytest.raises(InputError, match=message):
        measure_width(replace(SEPARATED, **changes), **options)
