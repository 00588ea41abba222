from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from baselines import Adam, Optax
from bayes_fl import InputError, Problem, exact_error

TEACHER, X, Y = Problem(d=10, k=3, n=1500, noise_var=0.01).draw()
PLAIN = {
    "protocol": "paper",
    "normalize_rows": "never",
    "row_init": "sphere",
    "readout_init": "equal",
    "epochs": 8,
}
SCHEDULE = optax.cosine_decay_schedule(0.02, 8 * 3)


def by_autodiff(optimizer, batches=3):
    """The rows after 8 epochs of a loop that has nothing of ours but the start."""
    start = Adam(5, **PLAIN | {"epochs": 1, "learning_rate": 1e-30}).fit(X, Y).network_

    @jax.jit
    def step(weights, state, x, y):
        def loss(w):
            return jnp.mean((jnp.tanh(2 * x @ w[0].T) @ w[1] - y) ** 2)

        value, grad = jax.value_and_grad(loss)(weights)
        update, state = optax.with_extra_args_support(optimizer).update(
            grad, state, weights, value=value, grad=grad, value_fn=loss
        )
        return optax.apply_updates(weights, update), state

    state = optimizer.init(weights := (jnp.float32(start.rows), jnp.float32(start.readouts)))
    for x, y in list(zip(np.split(X, batches), np.split(Y, batches), strict=True)) * 8:
        weights, state = step(weights, state, x, y)
    assert np.abs(weights[0] - start.rows).max() > 0.01
    return weights[0]


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        (
            {"optimizer": "Muon", "options": {"beta": 0.8}, "learning_rate": 0.02},
            optax.contrib.muon(SCHEDULE, beta=0.8),
        ),
        (
            {"optimizer": optax.adamw(0.02, weight_decay=1.0)},
            optax.adamw(SCHEDULE, weight_decay=1.0),
        ),
    ],
    ids=["a name", "an object"],
)
def test_it_equals_a_plain_optax_loop(settings, reference):
    fitted = Optax(5, schedule="cosine", **PLAIN, **settings).fit(X, Y)
    np.testing.assert_allclose(fitted.network_.rows, by_autodiff(reference), atol=1e-4)


@pytest.mark.slow
def test_a_line_search_gets_the_batchs_loss():
    fitted = Optax(5, optimizer=optax.lbfgs(), batch_size="full", **PLAIN).fit(X, Y)
    np.testing.assert_allclose(
        fitted.network_.rows, by_autodiff(optax.lbfgs(), batches=1), atol=1e-3
    )


def test_optaxs_adam_is_ours_and_another_rate_does_not_compile(compilations):
    Optax(6, epochs=2, learning_rate=0.5).fit(X, Y)
    compilations.clear()
    theirs = Optax(6, optimizer="optax:adam", epochs=20).fit(X, Y)
    assert not compilations
    np.testing.assert_allclose(
        theirs.predict(X), Adam(6, epochs=20).fit(X, Y).predict(X), atol=1e-4
    )


def test_an_optimisers_own_decay_leaves_fixed_readouts_alone():
    settings = {"options": {"weight_decay": 1.0}, "train_readouts": False, "standardize": False}
    np.testing.assert_array_equal(
        Optax(4, optimizer="lion", epochs=5, **settings).fit(X, Y).network_.readouts, 0.5
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["sgd", "adafactor", "lbfgs", "polyak_sgd", "prodigy", "dog", "sm3", "schedule_free_adamw"],
)
def test_optimisers_of_other_kinds_learn_the_teacher_at_their_default_rate(name):
    """A linear fit leaves about a sixth of the labels' variance."""
    assert exact_error(Optax(6, optimizer=name).fit(X, Y).network_, TEACHER) < 0.05 * Y.var()


@pytest.mark.parametrize(
    ("optimizer", "rate", "schedule"),
    [
        ("dog", 1, "cosine"),
        (partial(optax.adam, learning_rate=0.3), 0.3, "cosine"),
        (partial(optax.adam, learning_rate=SCHEDULE), 1, "cosine"),
        (partial(optax.adafactor, momentum=0.9), 0.01, "cosine"),
        (optax.inject_hyperparams(optax.adadelta), 1, "cosine"),
        (optax.inject_hyperparams(optax.rprop), 0.01, "constant"),
        (optax.contrib.schedule_free_sgd(0.1), 1, "constant"),
    ],
)
def test_the_defaults_are_the_optimisers_own(optimizer, rate, schedule):
    protocol = Optax(optimizer=optimizer).check_settings()
    assert (protocol.learning_rate, protocol.schedule) == (rate, schedule)


def test_patience_with_nothing_held_out_gives_a_warning():
    with pytest.warns(UserWarning, match="patience has no effect"):
        Adam(5, patience=3, **PLAIN).fit(X, Y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "lyon"}, "Did you mean 'lion'"),
        ({"optimizer": 3}, "must be a name"),
        ({"optimizer": lambda learning_rate: None}, "returned NoneType"),
        (
            {"optimizer": optax.contrib.hutchinson_estimator_diag_hessian},
            "cannot take a step.*obj_fn",
        ),
        ({"optimizer": "rprop", "schedule": "cosine"}, "schedule 'cosine' would have no effect"),
        (
            {"optimizer": lambda learning_rate: optax.sgd(0.1), "learning_rate": 1},
            "learning_rate would have no effect",
        ),
        ({"optimizer": "sgd", "options": {"nesterov": True}}, "nesterov has no effect"),
        (
            {"optimizer": optax.contrib.schedule_free_sgd(), "schedule": "linear"},
            "lose track of its average",
        ),
        ({"options": {"beta": 1}}, "Unknown option 'beta'"),
        ({"options": {"learning_rate": 1}}, "as the setting learning_rate"),
        ({"options": 0.9}, "must be a table"),
        ({"optimizer": optax.adam(0.1), "options": {"b1": 0.5}}, "takes no options"),
        ({"momentum": 0.5}, "b1"),
    ],
)
def test_bad_settings_are_refused_before_any_data(settings, message):
    with pytest.raises(InputError, match=message):
        Optax(**settings).check_settings()
