"""The recipes' parts, each against an independent computation, and what the whole ones find."""

import jax
import numpy as np
import pytest
from scipy import optimize

import evaluation
from baselines import AdamEnsemble, GaussNewton
from baselines.recipes._least_squares import most_probable
from baselines.recipes._pruning import pruned
from bayes_fl import InputError, Problem
from bayes_fl.likelihood import get_likelihood
from bayes_fl.model import Perceptron, Weights, get_activation

PERCEPTRON = Perceptron(get_activation("tanh2"))
FIXED = {"learning_rate": 0.05, "adaptive_decay": 0.06, "epochs": 150}


@pytest.mark.parametrize("name", ["gaussian", "student-t:3", "logistic"])
def test_the_steps_end_at_the_mode_that_bfgs_finds(name):
    problem = Problem(d=4, k=2, n=300, noise_var=0.05, likelihood=name)
    teacher, X, y = problem.draw()
    likelihood = get_likelihood(name)
    start = teacher.weights._replace(intercept=np.zeros(()))
    prior_sd = Weights(rows=0.5, readouts=0.3, intercept=np.inf)
    found = most_probable(PERCEPTRON, likelihood, 0.05, start, prior_sd, X, y, steps=60)

    def energy(flat):
        rows, readouts, intercept = flat[:8].reshape(2, 4), flat[8:10], flat[10]
        f = jax.numpy.tanh(2 * X @ rows.T) @ readouts + intercept
        misfit = likelihood.misfit(y, f, 0.05).squares.sum() / 0.05
        return (misfit + (rows**2).sum() / 0.5**2 + (readouts**2).sum() / 0.3**2) / 2

    def flat(weights):
        return np.concatenate([np.ravel(array) for array in weights[:3]])

    with jax.enable_x64(True):
        best = optimize.minimize(jax.jit(jax.value_and_grad(energy)), flat(start), jac=True)
        assert energy(flat(start)) - best.fun > 1 > 0.05 > abs(energy(flat(found)) - best.fun)


@pytest.mark.parametrize("inner", [(), (5,)])
@pytest.mark.parametrize("outputs", [1, 3])
def test_pruning_joins_twins_and_drops_silent_units_in_every_layer(inner, outputs):
    problem = Problem(d=6, k=3, n=500, noise_var=0.01, inner=inner, outputs=outputs, bias_sd=0.3)
    teacher, X, _ = problem.draw()
    true = teacher.weights
    rng = np.random.default_rng(0)
    layers = []
    biases = []
    for place, (rows, bias) in enumerate(zip(true.layers, true.biases, strict=True)):
        if place:
            rows = np.hstack([rows / 2, rows / 2, np.zeros((len(rows), 1))])
        layers.append(np.vstack([rows, rows, rng.normal(size=(1, rows.shape[1]))]))
        biases.append(np.r_[bias, bias, 0.1])
    readouts = np.concatenate([true.readouts / 2, true.readouts / 2, 0 * true.readouts[:1]])
    wide = true.with_layers(layers)._replace(readouts=readouts, biases=tuple(biases))

    narrow = pruned(PERCEPTRON, wide, X, price=1e-7)
    assert [len(rows) for rows in narrow.layers] == [*inner, 3]
    np.testing.assert_allclose(PERCEPTRON.output(narrow, X), teacher.output(X), atol=1e-3)


def test_gauss_newton_reaches_the_error_of_an_efficient_estimator():
    """With many samples that is the noise times the weights over n, which scatters like chi²."""
    teacher, X, y = Problem(d=20, k=3, n=4000, noise_var=0.01, readout="constant").draw()
    fit = GaussNewton(12, **FIXED).fit(X, y)
    weights = 3 * 21 + 1
    efficient = 0.01 * weights / 4000
    assert evaluation.score(fit, teacher)["error"] < efficient * (1 + 4 * np.sqrt(2 / weights))
    assert fit.components_.shape == (3, 20)


def test_an_ensemble_is_the_mean_of_its_members_and_restarts_keep_the_best():
    _, X, y = Problem(d=10, k=4, n=600, noise_var=0.01).draw()
    every = AdamEnsemble(2, starts=5, keep=5, **FIXED | {"epochs": 10}).fit(X, y)
    each = np.array([member.predict(X) for member in every.members_])
    np.testing.assert_allclose(every.predict(X), each.mean(axis=0), atol=1e-12)
    losses = np.mean((each - y) ** 2, axis=1)
    best = AdamEnsemble(2, starts=5, keep=1, **FIXED | {"epochs": 10}).fit(X, y)
    assert np.mean((best.predict(X) - y) ** 2) == pytest.approx(losses.min(), rel=0.01)
    assert losses.max() > 1.05 * losses.min()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [AdamEnsemble, GaussNewton])
@pytest.mark.parametrize(
    "settings",
    [
        {"outputs": 3, "likelihood": "softmax"},
        {"likelihood": "sign"},
        {"inner": [4], "bias_sd": 0.3, "outputs": 2},
        {"architecture": "attention"},
        {"architecture": "gated"},
    ],
    ids=str,
)
def test_they_learn_every_kind_of_teacher(recipe, settings):
    problem = Problem(d=8, k=3, n=2000, noise_var=0.01, **settings)
    teacher, X, y = problem.draw()
    told = {"architecture": problem.architecture, "likelihood": problem.likelihood}
    fit = recipe(8, starts=2, inner=problem.inner, biases=bool(problem.bias_sd), **told).fit(X, y)
    assert evaluation.score(fit, teacher)["error"] < 0.1 * teacher.predict(X).var(axis=0).mean()


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (AdamEnsemble(keep=7), "keep"),
        (AdamEnsemble(starts=0), "starts"),
        (AdamEnsemble(layers=3, inner=[4]), "inner gives 2"),
        (GaussNewton(threshold=-1), "threshold"),
        (GaussNewton(architecture="gated", layers=2), "setting of the perceptron"),
    ],
)
def test_bad_settings_are_refused(estimator, words):
    with pytest.raises(InputError, match=words):
        estimator.check_settings()


def test_a_missing_optimistix_is_named_before_any_training(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[gauss-newton\]'"):
        GaussNewton().check_settings()
