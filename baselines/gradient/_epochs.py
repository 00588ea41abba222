"""The compiled training loop. Sizes and rates are arguments, so only a new shape compiles again."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from baselines.gradient._adapters import averaged
from baselines.gradient._optimizers import Optimizer
from bayes_fl.model import Activation, Gradient, Loss, fused_gradient
from bayes_fl.numerics import COMPILER_OPTIONS, Blocks

MAX_EPOCHS = 64  # in one call


class Weights(NamedTuple):
    rows: Any
    readouts: Any
    intercept: Any


class Plan(NamedTuple):
    """The first `samples` of the data are for training, in `batches` fixed batches; the rest validate."""

    samples: Any
    batch_size: Any
    batches: Any
    epochs: Any
    learning_rate: Any
    momentum: Any
    weight_decay: Any
    adaptive_decay: Any
    seed: Any
    loss: Loss | None = None  # in place of the square; its numbers are arguments too


class Rules(NamedTuple):
    """The choices that shape the compiled code."""

    optimizer: Optimizer
    activation: Activation
    schedule: str
    normalize_rows: str
    train_readouts: bool
    train_intercept: bool
    shuffle: bool
    validate: bool


class Training(NamedTuple):
    weights: Weights
    moments: Any
    epoch: Any
    best: Weights  # at the lowest validation loss
    best_loss: Any
    best_epoch: Any


@partial(jax.jit, static_argnames="rules")
def begin(rules: Rules, plan: Plan, weights: Weights) -> Training:
    zero, moments = jnp.int32(0), rules.optimizer(plan.learning_rate, plan.momentum).init(weights)
    return Training(weights, moments, zero, weights, jnp.finfo(jnp.float32).max, zero)


def apply_optimizer(
    optimizer: optax.GradientTransformation,
    moments: Any,
    weights: Weights,
    objective: Callable[[Weights], tuple[Array, Weights]],
    known: tuple[Array, Weights] | None = None,
) -> tuple[Any, Any]:
    """The update and the new moments. `objective` gives the loss and its gradient, which may already be `known`."""

    @jax.custom_vjp
    def value_fn(at: Weights) -> Array:  # for line searches
        return objective(at)[0]

    value_fn.defvjp(objective, lambda gradient, cotangent: (optax.tree.scale(cotangent, gradient),))
    value, gradient = known or objective(weights)
    update: Any = optax.with_extra_args_support(optimizer).update
    return update(gradient, moments, weights, value=value, grad=gradient, value_fn=value_fn)


def _unit(rows: Array) -> Array:
    return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def _trained(rules: Rules, change: Weights) -> Weights:
    return Weights(change.rows, change.readouts * rules.train_readouts, change.intercept * rules.train_intercept)


def predicting(rules: Rules, weights: Weights, moments: Any) -> Weights:
    """The weights that are validated and kept: those in training, or the optimiser's average under the same rules."""
    average = averaged(moments, weights)
    if average is weights:
        return weights
    return Weights(
        average.rows if rules.normalize_rows == "never" else _unit(average.rows),
        average.readouts if rules.train_readouts else weights.readouts,
        average.intercept if rules.train_intercept else weights.intercept,
    )


def _rate(rules: Rules, plan: Plan, done: Array) -> Array:
    factor = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + jnp.cos(jnp.pi * done)) / 2}
    return plan.learning_rate * factor[rules.schedule]


@partial(jax.jit, static_argnames="rules", compiler_options=COMPILER_OPTIONS)
def train(rules: Rules, plan: Plan, data: Blocks, state: Training, epochs: Array) -> tuple[Training, Array]:
    """Run `epochs` epochs. Each fills a row of the table with its mean training and validation losses."""

    def fit_on(weights: Weights, first: Array, end: Array) -> Gradient:
        rows, readouts, intercept = weights
        return fused_gradient(rules.activation, rows, readouts, data, intercept, span=(first, end), loss=plan.loss)

    def one_epoch(index: Array, carry: tuple[Training, Array]) -> tuple[Training, Array]:
        state, table = carry
        # Batches keep their samples, which are shuffled once; each epoch begins at a random one.
        key = jax.random.fold_in(jax.random.key(plan.seed), state.epoch)
        shift = jax.random.randint(key, (), 0, plan.batches) if rules.shuffle else 0

        def one_step(step: Array, carry: tuple[Weights, Any, Array]) -> tuple[Weights, Any, Array]:
            weights, moments, squares = carry
            first = (step + shift) % plan.batches * plan.batch_size
            end = jnp.minimum(first + plan.batch_size, plan.samples)
            fit = fit_on(weights, first, end)
            # The loss is mean residual^2 + decay |weights|^2.
            decay = plan.weight_decay + plan.adaptive_decay * jnp.sqrt(fit.squares / (end - first))

            def objective(at: Weights, fit: Gradient | None = None) -> tuple[Array, Weights]:
                fit = fit or fit_on(at, first, end)
                value = fit.squares / (end - first) + decay * (jnp.sum(at.rows**2) + jnp.sum(at.readouts**2))
                rows = 2 * (decay * at.rows - fit.rows / (end - first))
                readouts = 2 * (decay * at.readouts - fit.readouts / (end - first))
                if rules.normalize_rows == "step":
                    rows -= at.rows * jnp.sum(rows * at.rows, axis=1, keepdims=True)
                return value, _trained(rules, Weights(rows, readouts, -2 * fit.intercept / (end - first)))

            rate = _rate(rules, plan, (state.epoch + step / plan.batches) / plan.epochs)
            optimizer = rules.optimizer(rate, plan.momentum)
            update, moments = apply_optimizer(optimizer, moments, weights, objective, objective(weights, fit))
            # An optimiser's own weight decay would move even a weight that has no gradient.
            weights = jax.tree.map(jnp.add, weights, _trained(rules, update))
            if rules.normalize_rows == "step":
                weights = weights._replace(rows=_unit(weights.rows))
            return weights, moments, squares + fit.squares

        start = state.weights, state.moments, jnp.float32(0)
        weights, moments, squares = jax.lax.fori_loop(0, plan.batches, one_step, start)
        if rules.normalize_rows == "epoch":
            weights = weights._replace(rows=_unit(weights.rows))
        loss, improved, epoch = jnp.float32(0), jnp.bool_(True), state.epoch + 1
        kept = predicting(rules, weights, moments)
        if rules.validate:
            held = fit_on(kept, plan.samples, data.n)
            loss = held.squares / (data.n - plan.samples)
            improved = loss < state.best_loss
        best = jax.tree.map(partial(jnp.where, improved), (kept, loss, epoch), state[3:])
        return Training(weights, moments, epoch, *best), table.at[index].set((squares / plan.samples, loss))

    return jax.lax.fori_loop(0, epochs, one_epoch, (state, jnp.zeros((MAX_EPOCHS, 2), jnp.float32)))
