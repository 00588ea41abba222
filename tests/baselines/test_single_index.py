"""The estimators of the three single-index studies, against predictions and second implementations."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from baselines import GiantStep, HarmonicRidge, MeanField, SphericalSGD
from bayes_fl import IndexProblem, Problem, exact_error, studies
from bayes_fl.model._expansion import unit_rows
from evaluation import score
from evaluation._analyses._first_hit import FirstHit

HE3 = IndexProblem(d=50, n=200_000, link="hermite:0:0:1")
QUADRATIC = IndexProblem(d=200, n=8000, link="hermite:1:0.70710678", noise_var=0.25)
ZONAL = IndexProblem(d=20, n=4000, link="gegenbauer:0.6:0.45")


@pytest.mark.parametrize("rule", ["online", "alternating", "reuse"])
def test_each_rule_takes_its_two_steps_also_across_batches(rule):
    _, X, y = IndexProblem(d=6, n=700, link="sin").draw()
    model = SphericalSGD(rule, trial_rate=0.3, learning_rate=0.05, activation="sin", init=np.ones(6))
    w = unit_rows(np.ones(6))
    for x, label in zip(X.astype(float), y, strict=True):
        across = x - (w @ x) * w
        readout = 1 + 0.3 * label * np.sin(w @ x) * (rule == "alternating")
        trial = w + 0.3 / 6 * label * np.cos(w @ x) * across * (rule == "reuse")
        w = unit_rows(w + 0.05 * readout * label * np.cos(trial @ x) * across)
    np.testing.assert_allclose(model.partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]).components_[0], w)
    np.testing.assert_allclose(model.fit(X, y).components_[0], w)


@pytest.mark.parametrize(("rule", "rate"), [("online", 0), ("alternating", 1e-3), ("reuse", 1e-3)])
def test_sample_counts_at_a_small_rate(rule, rate):
    runs = [
        FirstHit(rule=rule, trial_rate=rate, learning_rate="scaled").solve(replace(HE3, seed=seed))
        for seed in range(24)
    ]
    assert np.median([run["first_hit"] or np.inf for run in runs]) == pytest.approx(
        runs[0]["details"]["samples"], rel=0.15
    )


def test_a_stream_is_not_held_and_a_run_that_never_arrives_says_so():
    control = FirstHit(learning_rate="scaled", control=True)
    control.solve(replace(HE3, n=10))
    tracemalloc.start()
    found = control.solve(replace(HE3, n=400_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["first_hit"] is None and peak < 400_000 * 50 * 4 / 4


def test_the_giant_step_follows_its_definition():
    _, X, y = replace(QUADRATIC, d=10, n=400).draw()
    before, after = (GiantStep(30, exponent=exponent).fit(X, y).network_ for exponent in ("none", 0.3))
    rng = np.random.default_rng(np.random.RandomState(0).randint(2**31))
    rng.standard_normal((30, 10))
    a, z = rng.standard_normal(30) / np.sqrt(30), X[:200] @ before.rows.T
    mean = 1 / np.sqrt(2 * np.pi)
    residual = y[:200] - (np.maximum(z, 0) - mean) @ a / np.sqrt(30)
    np.testing.assert_allclose(
        after.rows, before.rows + 200**0.3 * a[:, None] * (residual * (z > 0).T) @ X[:200] / 200, atol=1e-5
    )
    F = np.maximum(X[200:] @ after.rows.T, 0) - mean
    np.testing.assert_allclose(after.readouts, np.linalg.solve(F.T @ F + 2 * np.eye(30), F.T @ y[200:]), atol=1e-5)


@pytest.mark.parametrize("seeds", [12, pytest.param(64, marks=pytest.mark.slow)])
def test_ridge_with_explicit_spikes_has_the_limiting_errors(seeds):
    """Random features with the unpenalised columns: none; u; u and u^2; those and 1."""
    measured = []
    for seed in range(seeds):
        _, X, y = replace(QUADRATIC, n=16_000, seed=seed).draw()
        rows = unit_rows(np.random.default_rng(seed + 1000).standard_normal((400, 200)))
        u, F = X[4000:] @ unit_rows(y[:4000] @ X[:4000]), np.maximum(X[4000:] @ rows.T, 0) - 1 / np.sqrt(2 * np.pi)
        F, y, penalty = np.column_stack([F, u, u * u, u**0]), y[4000:], 0.01 * (np.arange(403) < 400)
        gram, moment = F[:4000].T @ F[:4000] / 4000 + np.diag(penalty), y[:4000] @ F[:4000] / 4000
        fits = [np.linalg.solve(gram[:size, :size], moment[:size]) for size in range(400, 404)]
        train = [np.mean(y[:4000] ** 2) - fit @ moment[: fit.size] for fit in fits]
        measured.append([train, [np.mean((F[4000:, : fit.size] @ fit - y[4000:]) ** 2) for fit in fits]])
    plain, free = (
        studies.giant_step_limits(QUADRATIC.link, 4000, 200, 400, noise_var=0.25, intercept=x) for x in (False, True)
    )
    predicted = np.array(
        [[*plain.train_losses, free.train_losses[2]], np.array([*plain.errors, free.errors[2]]) + 0.25]
    )
    ratios = np.array(measured) / predicted
    print("measured / predicted:", ratios.mean(axis=0).round(3), "+-", stats.sem(ratios).max().round(3))
    assert np.all(np.abs(ratios.mean(axis=0) - 1) < (0.03 if seeds > 12 else 4 * stats.sem(ratios)))


def test_a_giant_step_gains_a_second_spike_and_beats_every_linear_predictor():
    teacher, X, y = QUADRATIC.draw()
    none, giant = (GiantStep(exponent=exponent).fit(X, y) for exponent in ("none", 0.35))
    assert exact_error(giant.network_, teacher) < 1 < exact_error(none.network_, teacher)
    assert (none.diagnostics_["spikes"], giant.diagnostics_["spikes"]) == (0, 2)
    assert none.diagnostics_["alignments"][1] < 0.5 < giant.diagnostics_["alignments"][1]


def test_the_network_goes_ten_times_below_the_kernel_which_stays_above_the_floor():
    teacher, X, y = ZONAL.draw()
    network, kernel = (score(estimator.fit(X, y), teacher)["error"] for estimator in (MeanField(), HarmonicRidge()))
    assert 10 * network < kernel and studies.kernel_floor(ZONAL.link, 4000, 20) < kernel


def test_the_kernel_is_exact_once_the_samples_span_all_harmonics():
    teacher, X, y = replace(ZONAL, d=5, n=200).draw()
    assert score(HarmonicRidge().fit(X, y), teacher)["error"] < 1e-10


@pytest.mark.slow
def test_the_trained_network_follows_the_population():
    teacher, X, y = replace(ZONAL, n=60_000).draw()
    model = MeanField(1024, learning_rate=0.02, steps=400).fit(X, y)
    population = studies.population_dynamics(ZONAL.link, 20, 8)
    gaps = np.transpose([function._sums(teacher.rows)[:, 0] - [0.6, 0.45] for function in model.functions_])
    worst = np.abs(gaps - [np.interp(model.times_, population.times, gap) for gap in population.gaps]).max()
    print(f"largest difference in a gap: {worst:.4f}")
    assert worst < 0.03


@pytest.mark.parametrize("estimator", [SphericalSGD("alternating", trial_rate=0.1), GiantStep(100, activation="tanh2")])
def test_they_run_on_the_power_law_teacher(estimator):
    teacher, X, y = Problem(d=30, k=10, n=6000, noise_var=0.01).draw()
    assert score(estimator.fit(X, y), teacher)["error"] < y.var() / 3


def test_for_an_even_link_either_sign_is_a_hit():
    runs = [FirstHit(go_on=True).solve(IndexProblem(d=50, n=6000, seed=seed)) for seed in range(24)]
    assert all(run["first_hit"] for run in runs if run["squared_overlap"] > 0.25)
