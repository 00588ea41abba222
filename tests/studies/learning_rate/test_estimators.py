"""Spherical SGD against its predictions and a second implementation."""

import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from baselines import SphericalSGD
from bayes_fl import IndexProblem, Problem
from bayes_fl.numerics import unit_rows
from evaluation import score
from evaluation.studies.learning_rate._first_hit import FirstHit

HE3 = IndexProblem(d=50, n=200_000, link="hermite:0:0:1")


@pytest.mark.parametrize("rule", ["online", "alternating", "reuse"])
def test_each_rule_takes_its_two_steps_also_across_batches(rule):
    _, X, y = IndexProblem(d=6, n=700, link="sin").draw()
    model = SphericalSGD(
        rule, trial_rate=0.3, learning_rate=0.05, activation="sin", init=np.ones(6)
    )
    w = unit_rows(np.ones(6))
    for x, label in zip(X.astype(float), y, strict=True):
        across = x - (w @ x) * w
        readout = 1 + 0.3 * label * np.sin(w @ x) * (rule == "alternating")
        trial = w + 0.3 / 6 * label * np.cos(w @ x) * across * (rule == "reuse")
        w = unit_rows(w + 0.05 * readout * label * np.cos(trial @ x) * across)
    np.testing.assert_allclose(
        model.partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]).components_[0], w
    )
    np.testing.assert_allclose(model.fit(X, y).components_[0], w)


@pytest.mark.slow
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
    assert found["first_hit"] is None
    assert peak < 400_000 * 50 * 4 / 4


def test_for_an_even_link_either_sign_is_a_hit():
    runs = [FirstHit(go_on=True).solve(IndexProblem(d=50, n=6000, seed=seed)) for seed in range(24)]
    arrived = [run["first_hit"] for run in runs if run["squared_overlap"] > 0.25]
    assert len(arrived) > len(runs) / 2
    assert all(arrived)


def test_a_run_that_ends_on_the_opposite_direction_has_hit(monkeypatch):
    problem = IndexProblem(d=50, n=10)
    opposite = SimpleNamespace(path_=np.tile(-problem.teacher().rows, (10, 1)))
    monkeypatch.setattr(SphericalSGD, "partial_fit", lambda self, X, y: opposite)
    assert FirstHit().solve(problem)["first_hit"] == 1
    assert FirstHit().solve(replace(problem, link="tanh"))["first_hit"] is None


def test_it_runs_on_the_power_law_teacher():
    teacher, X, y = Problem(d=30, k=10, n=6000, noise_var=0.01).draw()
    assert (
        score(SphericalSGD("alternating", trial_rate=0.1).fit(X, y), teacher)["error"] < y.var() / 3
    )
