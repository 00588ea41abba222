"""The compiled training loop. Sizes and rates are arguments, so only a new shape compiles again."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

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

    optimizer: str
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


def _direction(rules: Rules, momentum: Any) -> optax.GradientTransformation:
    return optax.scale_by_adam(b1=momentum) if rules.optimizer == "adam" else optax.ema(momentum)


@partial(jax.jit, static_argnames="rules")
def begin(rules: Rules, weights: Weights) -> Training:
    zero = jnp.int32(0)
    return Training(weights, _direction(rules, 0.9).init(weights), zero, weights, jnp.finfo(jnp.float32).max, zero)


def _unit(rows: Array) -> Array:
    return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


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
            rows = 2 * (decay * weights.rows - fit.rows / (end - first))
            readouts = 2 * (decay * weights.readouts - fit.readouts / (end - first))
            if rules.normalize_rows == "step":
                rows -= weights.rows * jnp.sum(rows * weights.rows, axis=1, keepdims=True)
            intercept = -2 * fit.intercept / (end - first)
            gradient = Weights(rows, readouts * rules.train_readouts, intercept * rules.train_intercept)
            update: Any
            update, moments = _direction(rules, plan.momentum).update(gradient, moments)
            rate = _rate(rules, plan, (state.epoch + step / plan.batches) / plan.epochs)
            weights = jax.tree.map(lambda value, change: value - rate * change, weights, update)
            if rules.normalize_rows == "step":
                weights = weights._replace(rows=_unit(weights.rows))
            return weights, moments, squares + fit.squares

        start = state.weights, state.moments, jnp.float32(0)
        weights, moments, squares = jax.lax.fori_loop(0, plan.batches, one_step, start)
        if rules.normalize_rows == "epoch":
            weights = weights._replace(rows=_unit(weights.rows))
        loss, improved, epoch = jnp.float32(0), jnp.bool_(True), state.epoch + 1
        if rules.validate:
            held = fit_on(weights, plan.samples, data.n)
            loss = held.squares / (data.n - plan.samples)
            improved = loss < state.best_loss
        best = jax.tree.map(partial(jnp.where, improved), (weights, loss, epoch), state[3:])
        return Training(weights, moments, epoch, *best), table.at[index].set((squares / plan.samples, loss))

    return jax.lax.fori_loop(0, epochs, one_epoch, (state, jnp.zeros((MAX_EPOCHS, 2), jnp.float32)))
