"""Each optimiser that is offered by name, against a loop that has nothing of ours but the start."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from baselines import Adam, Optax
from baselines.gradient._optimizers import _named
from bayes_fl import Problem

pytestmark = pytest.mark.filterwarnings(
    "ignore:`optimistic_adam` is deprecated", "ignore:Specifying a key"
)

_, X, Y = Problem(d=10, k=3, n=1500, noise_var=0.01).draw()
X, Y = X / np.sqrt(np.mean(X**2)), (Y - Y.mean()) / Y.std()  # so that standardising changes nothing
EPOCHS, BATCHES = 4, 3
PLAIN = {
    "protocol": "paper",
    "normalize_rows": "never",
    "row_init": "sphere",
    "readout_init": "equal",
}
PLAIN |= {"standardize": True, "epochs": EPOCHS}
QUICK = ("rprop", "sm3", "schedule_free_adamw")
CONSTANT = (
    "rprop",
    "schedule_free_adamw",
    "schedule_free_sgd",
)  # Optax documents that their rate does not decay
TAKE_NO_SCHEDULE = ("sm3", "optimistic_adam")
# From their default first step of 1e-6, these would hardly move in so few steps.
OPTIONS = {
    "prodigy": {"estim_lr0": 0.01},
    "dadapt_adamw": {"estim_lr0": 0.01},
    "dog": {"init_step": ("distance", 0.05)},
    "dowg": {"init_estim_sq_dist": 0.01},
}
# Where Optax has no default. Its None means a factor of 1, which Adafactor does not survive.
RATES = {"sgd": 0.1, "sm3": 0.1, "lion": 0.003, "adadelta": 1.0, "lbfgs": 1.0, "adafactor": 0.003}


def flat(rows, readouts, intercept):
    return np.concatenate([np.ravel(rows), readouts, np.ravel(intercept)])


def plain_loop(optimizer_at, name=""):
    """The first and the last weights. `optimizer_at` gives the transformation for a step."""
    start = Adam(5, **PLAIN | {"epochs": 1, "learning_rate": 1e-30}).fit(X, Y).network_
    weights = (
        jnp.float32(start.rows),
        jnp.float32(start.readouts),
        jnp.zeros((1,) if name == "sm3" else ()),
    )
    first = flat(*weights)

    @jax.jit
    def step(count, weights, state, x, y):
        def loss(w):
            return jnp.mean((jnp.tanh(2 * x @ w[0].T) @ w[1] + w[2] - y) ** 2)

        value, grad = jax.value_and_grad(loss)(weights)
        extra = (
            {"obj_fn": loss}
            if name == "sophia"
            else {"value": value, "grad": grad, "value_fn": loss}
        )
        update, state = optax.with_extra_args_support(optimizer_at(count)).update(
            grad, state, weights, **extra
        )
        return optax.apply_updates(weights, update), state

    state = jax.jit(optimizer_at(0).init)(weights)
    batches = list(zip(np.split(X, BATCHES), np.split(Y, BATCHES), strict=True))
    for count, (x, y) in enumerate(batches * EPOCHS):
        weights, state = step(count, weights, state, x, y)
    if name.startswith("schedule_free"):
        weights = optax.contrib.schedule_free_eval_params(state, weights)
    return first, flat(*weights)


def assert_same_path(fitted, first, last):
    """To a hundredth of the way that the weights went, so that an optimiser that stands still
    cannot pass.
    """
    network = fitted.network_
    moved = np.linalg.norm(last - first)
    assert moved > 1e-4
    assert (
        np.linalg.norm(flat(network.rows, network.readouts, network.intercept) - last)
        < 0.01 * moved
    )


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in _named()],
)
def test_with_no_rate_given_it_equals_a_plain_loop(name):
    function = getattr(optax, name, None) or getattr(optax.contrib, name)
    default = next(iter(inspect.signature(function).parameters.values())).default
    rate = (
        default if isinstance(default, float) else RATES.get(name, 0.003)
    )  # the last is the protocol's
    schedule, options = optax.cosine_decay_schedule(rate, EPOCHS * BATCHES), OPTIONS.get(name, {})

    def optimizer_at(count):
        if name in CONSTANT:
            return function(rate, **options)
        return function(
            schedule(count) if name in (*TAKE_NO_SCHEDULE, "polyak_sgd") else schedule, **options
        )

    decay = {} if name in CONSTANT else {"schedule": "cosine"}
    fitted = Optax(5, optimizer=name, options=options, **PLAIN, **decay).fit(X, Y)
    assert fitted.protocol_.learning_rate == rate
    assert_same_path(fitted, *plain_loop(optimizer_at, name))


def test_the_schedule_reaches_a_rate_that_is_kept_in_the_state():
    def injected(learning_rate):
        return optax.chain(optax.clip(0.1), optax.inject_hyperparams(optax.adam)(2 * learning_rate))

    reference = optax.chain(
        optax.clip(0.1), optax.adam(optax.linear_schedule(0.02, 0, EPOCHS * BATCHES))
    )
    fitted = Optax(5, optimizer=injected, learning_rate=0.01, schedule="linear", **PLAIN).fit(X, Y)
    assert_same_path(fitted, *plain_loop(lambda _: reference))
