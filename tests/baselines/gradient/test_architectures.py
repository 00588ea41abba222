"""The gradient methods with biases, several outputs, many classes and any architecture."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression

import evaluation
from baselines import GAMPRIE, SGD, Adam, Optax
from bayes_fl import Architecture, InputError, Problem, solve_theory

PROBLEM = Problem(d=8, k=3, n=2000, noise_var=0.01, outputs=3, bias_sd=0.7)
PLAIN = {
    "batch_size": "full",
    "schedule": "constant",
    "adaptive_decay": 0,
    "validation_fraction": 0,
    "learning_rate": 0.02,
}


def pooled(weights, X):
    return jnp.tanh(X @ weights["rows"]).mean(axis=1) @ weights["readouts"]


POOLED = Architecture(pooled, {"rows": np.full((8, 3), 0.4), "readouts": np.ones((3, 2))}, (4, 8))


def test_any_architecture_takes_the_steps_of_plain_optax():
    _, X, y = Problem(architecture=POOLED, n=300, noise_var=0.01).draw()
    settings = PLAIN | {"architecture": POOLED, "weight_decay": 0.003}
    untrained = Adam(epochs=1, **settings | {"learning_rate": 1e-20}).fit(X, y)
    weights = jax.tree.map(np.float32, untrained.network_.weights)

    def loss(weights):
        size = sum(jnp.sum(part**2) for part in weights.values())
        return jnp.mean((pooled(weights, X) - y) ** 2) + 0.003 * size

    optimizer = optax.adam(0.02)

    @jax.jit
    def step(weights, state):
        updates, state = optimizer.update(jax.grad(loss)(weights), state)
        return optax.apply_updates(weights, updates), state

    state = optimizer.init(weights)
    for _ in range(20):
        weights, state = step(weights, state)
    for estimator in (Adam(epochs=20, **settings), Optax(epochs=20, **settings)):
        np.testing.assert_allclose(estimator.fit(X, y).predict(X), pooled(weights, X), atol=1e-4)


def test_biases_and_outputs_are_learned_in_any_units():
    """Least squares on the 39 weights of the teacher's shape would leave 39 D / (3 n)."""
    teacher, X, y = PROBLEM.draw()
    fitted = Adam(6, biases=True).fit(X, y)
    scores = evaluation.score(fitted, teacher)
    assert scores["features_found"] == 3 and scores["error"] < 10 * 39 * 0.01 / 6000
    assert evaluation.score(Adam(6).fit(X, y), teacher)["error"] > 10 * scores["error"]
    offsets = np.array([1000, 0, -50])
    moved = Adam(6, biases=True).fit(X, 7 * y + offsets)
    np.testing.assert_allclose((moved.predict(X) - offsets) / 7, fitted.predict(X), atol=0.05)


def test_a_linear_softmax_student_is_multinomial_regression():
    _, X, y = replace(PROBLEM, likelihood="softmax", noise_var=0.5).draw()
    names = np.array(["oak", "ash", "elm"])[y.astype(int)]
    settings = PLAIN | {"schedule": "cosine", "epochs": 600}  # at a constant rate Adam never rests
    fitted = Adam(3, activation="linear", likelihood="softmax", **settings).fit(X, names)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(X, names)
    assert fitted.classes_.tolist() == expected.classes_.tolist()
    np.testing.assert_allclose(fitted.predict_proba(X), expected.predict_proba(X), atol=2e-3)
    assert np.mean(fitted.predict(X) == expected.predict(X)) > 0.995


def test_a_classifier_that_lacks_a_class_is_scored_in_the_teachers_columns():
    teacher, X, y = replace(PROBLEM, likelihood="softmax").draw()
    fitted = LogisticRegression().fit(X[y > 0], y[y > 0])
    chances = np.column_stack([np.zeros(len(X)), fitted.predict_proba(X)])
    true = teacher.predict(X)
    scores = evaluation.score(fitted, teacher, X=X)
    assert scores["error"] == pytest.approx(np.mean((chances - true) ** 2))
    right = true[np.arange(len(X)), fitted.predict(X).astype(int)]
    assert scores["misclassification"] == pytest.approx(1 - right.mean())


def test_a_pass_with_several_outputs_goes_on_from_its_arrays():
    _, X, y = PROBLEM.draw()
    first = SGD(6, biases=True).partial_fit(X[:1000], y[:1000])
    second = SGD(6, biases=True)
    second._restore_pass(first._pass_arrays(), X[:1], y[:1], None)
    for estimator in (first, second):
        estimator.partial_fit(X[1000:], y[1000:])
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_message_passing_has_the_error_and_the_rank_of_the_theory_of_attention():
    problem = Problem(architecture="attention", d=60, k=30, n=500, tokens=3, noise_var=0.05)
    errors = []
    ranks = []
    for seed in range(6):
        teacher, X, y = replace(problem, seed=seed).draw()
        fitted = GAMPRIE(problem.readouts, architecture="attention").fit(X, y)
        errors.append(evaluation.score(fitted, teacher)["error"])
        ranks.append(fitted.rank_)
    theory = solve_theory(problem)
    assert abs(np.log(np.mean(errors) / theory.error)) < 2 * theory.relative_sd
    assert abs(np.mean(ranks) - theory.k_c) < 0.5 + 4 / 6**0.5


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({"architecture": POOLED, "inner": [4]}, (4, 8), "inner is a setting of the perceptron"),
        ({"architecture": POOLED, "standardize": True}, (4, 8), "standardize is a setting"),
        ({"architecture": POOLED}, (8,), r"takes samples of shape \(4, 8\)"),
        ({"architecture": "attention"}, (4, 8), "has 9 outputs, but these labels need 2"),
    ],
)
def test_what_does_not_fit_is_refused(settings, shape, message):
    with pytest.raises(InputError, match=message):
        Adam(**settings).fit(np.ones((20, *shape)), np.ones((20, 2)))


def test_fixed_readouts_tell_the_outputs_apart():
    _, X, y = PROBLEM.draw()
    fitted = Adam(6, train_readouts=False, epochs=2).fit(X, y)
    assert np.linalg.matrix_rank(fitted.network_.readouts) == 3
