from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.exceptions import NotFittedError

from baselines import SGD, Adam, DivergenceError
from baselines.gradient._student import Student
from bayes_fl import InputError, Problem, exact_error, features_found

PROBLEM = Problem(d=10, k=3, n=1500, noise_var=0.01)
TEACHER, X, Y = PROBLEM.draw()


def plain_training(optimizer, weights, batches, epochs, decay=0.0, normalize=False):
    """Autodiff and Optax with nothing fused."""

    @jax.jit
    def step(weights, state, x, y):
        def loss(w):
            return jnp.mean((jnp.tanh(2 * x @ w[0].T) @ w[1] - y) ** 2) + decay * (
                jnp.sum(w[0] ** 2) + jnp.sum(w[1] ** 2)
            )

        update, state = optimizer.update(jax.grad(loss)(weights), state, weights)
        return optax.apply_updates(weights, update), state

    state = optimizer.init(weights)
    for _ in range(epochs):
        for x, y in zip(np.split(X, batches), np.split(Y, batches), strict=True):
            weights, state = step(weights, state, x, y)
        if normalize:
            weights = weights[0] / jnp.linalg.norm(weights[0], axis=1, keepdims=True), weights[1]
    return weights


@pytest.fixture
def start(monkeypatch):
    """The weights that the next fit starts from."""
    seen = []
    initial_weights = Student.initial_weights

    def recording(*arguments):
        seen.extend(weights := initial_weights(*arguments))
        return weights

    monkeypatch.setattr(Student, "initial_weights", recording)
    return seen


def test_the_papers_protocol_equals_plain_adam(start):
    fitted = Adam(5, protocol="paper", epochs=30).fit(X, Y)
    assert 0.08 < np.abs(start[0]).max() <= 1 / 10 and not start[1].any()
    rows, readouts = plain_training(optax.adam(0.003), tuple(start[:2]), 3, 30, normalize=True)
    np.testing.assert_allclose(fitted.network_.rows, rows, atol=1e-4)
    np.testing.assert_allclose(fitted.network_.readouts, readouts, atol=1e-4)


def test_full_batch_sgd_with_decay_and_a_schedule_equals_plain_sgd(start):
    settings = {
        "learning_rate": 0.2,
        "momentum": 0,
        "weight_decay": 0.01,
        "schedule": "cosine",
        "normalize_rows": "never",
    }
    fitted = SGD(5, protocol="paper", epochs=30, batch_size="full", **settings).fit(X, Y)
    rows, _ = plain_training(
        optax.sgd(optax.cosine_decay_schedule(0.2, 30)), tuple(start[:2]), 1, 30, decay=0.01
    )
    np.testing.assert_allclose(fitted.network_.rows, rows, atol=1e-5)


def test_first_layer_only_on_the_sphere():
    settings = {
        "train_readouts": False,
        "normalize_rows": "step",
        "standardize": False,
        "schedule": "linear",
    }
    fitted = Adam(16, epochs=30, batch_size=50, **settings).fit(X, Y)
    np.testing.assert_array_equal(fitted.network_.readouts, 0.25)
    np.testing.assert_allclose(np.linalg.norm(fitted.network_.rows, axis=1), 1, atol=1e-6)
    assert fitted.history_["train_loss"][-1] < fitted.history_["train_loss"][0] / 2


def test_early_stopping_keeps_the_best_epoch():
    settings = {
        "adaptive_decay": 0,
        "schedule": "constant",
        "validation_fraction": 0.3,
        "shuffle": False,
    }
    fitted = Adam(40, epochs=5000, patience=25, **settings).fit(X[:100], Y[:100])
    held = fitted.history_["validation_loss"]
    assert len(held) == fitted.best_epoch_ + 25 < 5000
    assert fitted.best_epoch_ == held.argmin() + 1
    assert np.mean((fitted.predict(X[70:100]) - Y[70:100]) ** 2) == pytest.approx(
        held.min(), rel=1e-4
    )


@pytest.mark.parametrize(
    ("student", "activation"), [(Adam, "tanh2"), (SGD, "tanh2"), (Adam, "relu"), (SGD, "he3")]
)
def test_defaults_come_near_the_optimum_on_an_easy_problem(student, activation):
    """Spare units avoid local minima.

    Once every feature is learned, the optimal error is k d noise_var / n.
    """
    teacher, X, y = replace(PROBLEM, activation=activation).draw()
    fitted = student(12, activation=activation).fit(X, y)
    assert features_found(fitted.components_, teacher) == 3
    assert exact_error(fitted.network_, teacher) < 5 * (3 * 10 * 0.01 / 1500)


def test_divergence_is_raised_and_leaves_no_model():
    student = SGD(6, epochs=60).fit(X, Y).set_params(learning_rate=1e4)
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        student.fit(X, Y)
    with pytest.raises(NotFittedError):
        student.predict(X)


def test_other_sizes_and_rates_do_not_compile_again(compilations):
    Adam(7, epochs=3).fit(X, Y)
    assert compilations
    compilations.clear()
    Adam(7, epochs=9, learning_rate=0.1, batch_size=100, random_state=4).fit(X[:700], Y[:700])
    assert not compilations


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 0},
        {"epochs": 1.5},
        {"schedule": "cos"},
        {"validation_fraction": 1},
        {"batch_size": -1},
        {"protocol": "papers"},
    ],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Adam(**settings).fit(X, Y)


def test_momentum_and_decay_relate_to_optaxs_as_the_docstring_says(start):
    settings = {
        "protocol": "paper",
        "epochs": 300,
        "batch_size": "full",
        "normalize_rows": "never",
        "readout_init": "equal",
    }
    fitted = SGD(
        5, learning_rate=0.001 / (1 - 0.5), momentum=0.5, weight_decay=0.1, **settings
    ).fit(X, Y)
    optimizer = optax.chain(optax.add_decayed_weights(2 * 0.1), optax.sgd(0.001, momentum=0.5))
    rows, _ = plain_training(optimizer, tuple(start[:2]), 1, 300)
    # Our mean is corrected for its start at 0, which is worth about one step of the 300.
    assert np.linalg.norm(fitted.network_.rows - rows) < 3 / 300 * np.linalg.norm(rows - start[0])


def test_a_student_with_two_inner_layers_beats_the_best_line():
    inputs = np.random.default_rng(0).standard_normal((2000, 5))
    labels = np.tanh(2 * inputs[:, 0])
    fitted = Adam(3, inner=(6, 4), epochs=60).fit(inputs[:1000], labels[:1000])
    assert fitted.score(inputs[1000:], labels[1000:]) > np.corrcoef(inputs[:, 0], labels)[0, 1] ** 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.longdouble])
def test_a_setting_may_be_any_of_numpys_floats(kind):
    assert Adam(learning_rate=kind(0.25)).check_settings().learning_rate == 0.25
    with pytest.raises(InputError, match="finite"):
        Adam(learning_rate=kind("inf")).check_settings()


def test_the_default_rate_suits_batches_of_one_sample():
    student = SGD(6, batch_size=1, epochs=5).fit(X, Y)
    assert exact_error(student.network_, TEACHER) < 0.1 * Y.var()
    assert SGD(6, batch_size=16, epochs=1).fit(X, Y).protocol_.learning_rate == pytest.approx(
        16 * student.protocol_.learning_rate
    )
