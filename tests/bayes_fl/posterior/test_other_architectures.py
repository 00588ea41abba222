"""Calibration and the Nishimori identities beyond the plain perceptron, at p = 0.001.

Both hold over teachers from the prior if the chains sample the posterior, and fail if they assume
another prior or noise. The chains start in the prior.
"""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import evaluation
from bayes_fl import Posterior, Problem, sample, solve_theory
from bayes_fl.posterior import new_start, resolve_options, sample_instance
from bayes_fl.teacher import Instance

SIZES = {"d": 5, "k": 3, "n": 24, "noise_var": 0.3}
FAMILIES = {
    "attention": Problem(**SIZES, architecture="attention"),
    "gated": Problem(**SIZES, architecture="gated"),
    "outputs": Problem(**SIZES, outputs=3, bias_sd=0.5, rows="gaussian"),
    "softmax": Problem(**SIZES, outputs=3, bias_sd=0.5, rows="gaussian", likelihood="softmax"),
}
# A class says less than a number does, so it takes more teachers to expose a wrong noise.
TEACHERS = {"attention": 60, "gated": 60, "outputs": 60, "softmax": 150}
RANKS = 6


@pytest.fixture
def without_class_scores(monkeypatch):
    """They would take most of the time."""
    monkeypatch.setattr("bayes_fl.posterior._collect.optimal_class_scores", lambda *_: {})


def instance_of(problem, weight_factor, noise_factor):
    """Return the problem's instance, but with weights and noise that are so many times larger."""
    teacher, X, _ = problem.draw()
    model = replace(problem.model, noise_var=noise_factor * problem.noise_var)
    teacher = model.network(weight_factor * model.draw_of(teacher))
    rng = np.random.default_rng(problem.seed)
    return Instance(teacher, X, model.likelihood.draw(teacher.output(X), model.noise_var, rng))


def p_values(family, weight_factor=1, noise_factor=1):
    """Return the least of two Nishimori identities, and the least of three ranks."""
    gaps = []
    ranks = []
    for seed in range(TEACHERS[family]):
        problem = replace(FAMILIES[family], seed=seed)
        model = problem.model
        teacher, X, y = instance = instance_of(problem, weight_factor, noise_factor)
        options = {"sampler": "mclmc", "start": "random", "rtol": 1.0, "budget": 3000}
        posterior = sample_instance(problem, instance, resolve_options(problem, options))
        pooled = np.concatenate(posterior._reservoir)
        chosen = pooled[np.linspace(0, len(pooled) - 1, RANKS - 1).astype(int)]
        draws = np.array([model.draw_of(teacher), *chosen], float)
        outputs = np.array([model.network(draw).output(X) for draw in draws])
        with jax.numpy_rank_promotion("allow"):
            law = model.likelihood.law(outputs, model.noise_var)
            fits = np.asarray(law.log_prob(y.astype(int) if family == "softmax" else y))
        flat = draws.reshape(RANKS, -1)
        quantities = fits.reshape(RANKS, -1).sum(axis=1), flat[:, 0], np.vecdot(flat, flat)
        ranks.append([np.sum(values[1:] < values[0]) for values in quantities])
        true, first, *_, last = outputs  # the two draws are of different chains
        overlaps = np.mean(first * last - true * (first + last) / 2)
        gaps.append([posterior.error - posterior.half_gibbs_error, overlaps])
    counts = [np.bincount(column, minlength=RANKS) for column in np.transpose(ranks)]
    found = stats.ttest_1samp(gaps, 0).pvalue.min(), stats.chisquare(counts, axis=1).pvalue.min()
    print(f"{family}: Nishimori p = {found[0]:.2g}, calibration p = {found[1]:.2g}")
    return found


@pytest.mark.slow
@pytest.mark.usefixtures("without_class_scores")
@pytest.mark.parametrize("family", FAMILIES)
def test_both_hold(family):
    assert min(p_values(family)) > 1e-3


@pytest.mark.slow
@pytest.mark.usefixtures("without_class_scores")
@pytest.mark.parametrize(
    "wrong", [{"weight_factor": 1 / 2}, {"noise_factor": 9}], ids=["prior", "noise"]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_both_fail_for_another_model(family, wrong):
    assert max(p_values(family, **wrong)) < 1e-3


@pytest.mark.parametrize("family", ["attention", "outputs", "softmax"])
def test_a_saved_posterior_predicts_with_the_error_that_it_states(family, tmp_path):
    """The mean of about 500 correlated draws, worth at least 50, adds up to 2% to the error."""
    problem = replace(FAMILIES[family], n=100)
    posterior = sample(problem, sampler="mclmc", rtol=0.02)
    assert posterior.converged
    posterior.save(tmp_path / "run.nc")
    loaded = Posterior.load(tmp_path / "run.nc")
    assert loaded.summary() == posterior.summary()
    teacher, X, _ = replace(problem, n=3100).draw()
    scores = evaluation.score(loaded, teacher, X=X[100:])
    allowed = 4 * np.hypot(scores["error_se"], posterior.error_se) + 0.02 * posterior.error
    assert abs(scores["error"] - posterior.error) < allowed


def test_the_guided_start_has_the_theorys_features_even_if_they_are_not_the_first():
    problem = Problem(d=50, k=10, n=150, noise_var=0.05, outputs=5, readout="power:0.5")
    learned = solve_theory(problem).overlaps > 0.5
    assert not learned[: learned.sum()].all()
    instance = problem.draw()
    start = new_start(problem, instance, resolve_options(problem, {"start": "guided"}))
    np.testing.assert_array_equal((start.draws[0] == instance.teacher.rows).all(axis=1), learned)
