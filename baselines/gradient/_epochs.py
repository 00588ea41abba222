"""The compiled training loop. Sizes and rates are arguments, so only a new shape compiles again."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from baselines.gradient._adapters import averaged
from baselines.gradient._optimizers import Optimizer
from bayes_fl.likelihood import CLASS_NOISE, GAUSSIAN, Likelihood, Loss
from bayes_fl.model import Activation, Gradient, Inner, fused_gradient
from bayes_fl.numerics import COMPILER_OPTIONS, Blocks

MAX_EPOCHS = 64  # in one call
_NOISE_RATE = 0.1  # at which the scale of heavy-tailed noise follows the batches
_LEAST_NOISE = 1e-12


class Weights(NamedTuple):
    rows: Any
    readouts: Any
    intercept: Any

    @property
    def inner(self) -> tuple[Any, ...]:
        """Users' optimisers may unpack the three fields, so a deep student has a tuple of its own."""
        return ()


class DeepWeights(NamedTuple):
    rows: Any  # of the last hidden layer
    readouts: Any
    intercept: Any
    inner: tuple[Any, ...]


AnyWeights = Weights | DeepWeights


def weights_of(rows: Any, readouts: Any, intercept: Any, inner: Sequence[Any]) -> AnyWeights:
    return (
        DeepWeights(rows, readouts, intercept, tuple(inner))
        if inner
        else Weights(rows, readouts, intercept)
    )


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
    begun: Any = None  # the share of the schedule that earlier samples of one pass have taken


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
    likelihood: Likelihood = GAUSSIAN


class Training(NamedTuple):
    weights: AnyWeights
    moments: Any
    epoch: Any
    best: AnyWeights  # at the lowest validation loss
    best_loss: Any
    best_epoch: Any
    noise_var: Any  # that the likelihood has


@partial(jax.jit, static_argnames="rules")
def begin(rules: Rules, plan: Plan, weights: AnyWeights) -> Training:
    zero, moments = jnp.int32(0), rules.optimizer(plan.learning_rate, plan.momentum).init(weights)
    noise_var = jnp.float32(CLASS_NOISE if rules.likelihood.has_classes else 1)
    return Training(weights, moments, zero, weights, jnp.finfo(jnp.float32).max, zero, noise_var)


def apply_optimizer(
    optimizer: optax.GradientTransformation,
    moments: Any,
    weights: AnyWeights,
    objective: Callable[[AnyWeights], tuple[Array, AnyWeights]],
    known: tuple[Array, AnyWeights] | None = None,
) -> tuple[Any, Any]:
    """The update and the new moments. `objective` gives the loss and its gradient, which may already be `known`."""

    @jax.custom_vjp
    def value_fn(at: AnyWeights) -> Array:  # for line searches
        return objective(at)[0]

    value_fn.defvjp(objective, lambda gradient, cotangent: (optax.tree.scale(cotangent, gradient),))
    value, gradient = known or objective(weights)
    update: Any = optax.with_extra_args_support(optimizer).update
    # A GPU would give an optimiser's own matrix products, such as Muon's, only three digits.
    with jax.default_matmul_precision("highest"):
        return update(gradient, moments, weights, value=value, grad=gradient, value_fn=value_fn)


def _unit(rows: Array) -> Array:
    return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def _trained(rules: Rules, change: AnyWeights) -> AnyWeights:
    return change._replace(
        readouts=change.readouts * rules.train_readouts,
        intercept=change.intercept * rules.train_intercept,
    )


def _with_layers(change: Callable[..., Array], weights: AnyWeights, *others: Any) -> AnyWeights:
    """The weights with the `change` of each hidden layer, which also gets that layer of the `others`."""
    *inner, rows = map(change, *((*one.inner, one.rows) for one in (weights, *others)))
    return weights_of(rows, weights.readouts, weights.intercept, inner)


def _tangent(gradient: Array, rows: Array) -> Array:
    return gradient - rows * jnp.sum(gradient * rows, axis=1, keepdims=True)


def _objective(
    rules: Rules, at: AnyWeights, fit: Gradient, count: Array, decay: Array
) -> tuple[Array, AnyWeights]:
    """The mean of the squares plus decay |weights|^2, and its gradient."""
    size = sum(jnp.sum(part**2) for part in (*at.inner, at.rows, at.readouts))
    gradient = _with_layers(lambda rows, pull: 2 * (decay * rows - pull / count), at, fit)
    gradient = gradient._replace(
        readouts=2 * (decay * at.readouts - fit.readouts / count),
        intercept=-2 * fit.intercept / count,
    )
    if rules.normalize_rows == "step":
        gradient = _with_layers(_tangent, gradient, at)
    return fit.squares / count + decay * size, _trained(rules, gradient)


def _summed_loss(rules: Rules, fit: Gradient, count: Array, noise_var: Array) -> Array:
    """The squared error, or for another likelihood -log p(y | f)."""
    if rules.likelihood == GAUSSIAN:
        return fit.squares
    return fit.squares / noise_var / 2 - count * rules.likelihood.log_constant(noise_var)


def predicting(rules: Rules, weights: AnyWeights, moments: Any) -> AnyWeights:
    """The weights that are validated and kept: those in training, or the optimiser's average under the same rules."""
    average = averaged(moments, weights)
    if average is weights:
        return weights
    if rules.normalize_rows != "never":
        average = _with_layers(_unit, average)
    return average._replace(
        readouts=average.readouts if rules.train_readouts else weights.readouts,
        intercept=average.intercept if rules.train_intercept else weights.intercept,
    )


def _rate(rules: Rules, plan: Plan, done: Array) -> Array:
    if plan.begun is not None:
        done = jnp.minimum(plan.begun + done, 1)
    factor = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + jnp.cos(jnp.pi * done)) / 2}
    return plan.learning_rate * factor[rules.schedule]


@partial(jax.jit, static_argnames="rules", compiler_options=COMPILER_OPTIONS)
def train(
    rules: Rules, plan: Plan, data: Blocks, state: Training, epochs: Array
) -> tuple[Training, Array]:
    """Run `epochs` epochs. Each fills a row of the table with its mean training and validation losses."""

    def fit_on(weights: AnyWeights, noise_var: Array, first: Array, end: Array) -> Gradient:
        return fused_gradient(
            rules.activation,
            weights.rows,
            weights.readouts,
            data,
            weights.intercept,
            span=(first, end),
            loss=plan.loss or rules.likelihood.loss(noise_var),
            inner=Inner(rules.activation, weights.inner),
        )

    def one_epoch(index: Array, carry: tuple[Training, Array]) -> tuple[Training, Array]:
        state, table = carry
        # Batches keep their samples, which are shuffled once; each epoch begins at a random one.
        key = jax.random.fold_in(jax.random.key(plan.seed), state.epoch)
        shift = jax.random.randint(key, (), 0, plan.batches) if rules.shuffle else 0

        def one_step(
            step: Array, carry: tuple[AnyWeights, Any, Array, Array]
        ) -> tuple[AnyWeights, Any, Array, Array]:
            weights, moments, noise_var, losses = carry
            first = (step + shift) % plan.batches * plan.batch_size
            end = jnp.minimum(first + plan.batch_size, plan.samples)
            fit = fit_on(weights, noise_var, first, end)
            spread = fit.spread / (end - first)
            decay = plan.weight_decay + plan.adaptive_decay * jnp.sqrt(spread)

            def objective(at: AnyWeights) -> tuple[Array, AnyWeights]:
                return _objective(rules, at, fit_on(at, noise_var, first, end), end - first, decay)

            rate = _rate(rules, plan, (state.epoch + step / plan.batches) / plan.epochs)
            optimizer = rules.optimizer(rate, plan.momentum)
            known = _objective(rules, weights, fit, end - first, decay)
            update, moments = apply_optimizer(optimizer, moments, weights, objective, known)
            # An optimiser's own weight decay would move even a weight that has no gradient.
            weights = jax.tree.map(jnp.add, weights, _trained(rules, update))
            if rules.normalize_rows == "step":
                weights = _with_layers(_unit, weights)
            losses += _summed_loss(rules, fit, end - first, noise_var)
            if (
                rules.likelihood.has_outliers
            ):  # only then does the noise's scale matter; this is a step of EM
                noise_var += _NOISE_RATE * (spread + _LEAST_NOISE - noise_var)
            return weights, moments, noise_var, losses

        start = state.weights, state.moments, state.noise_var, jnp.float32(0)
        weights, moments, noise_var, losses = jax.lax.fori_loop(0, plan.batches, one_step, start)
        if rules.normalize_rows == "epoch":
            weights = _with_layers(_unit, weights)
        loss, improved, epoch = jnp.float32(0), jnp.bool_(True), state.epoch + 1
        kept = predicting(rules, weights, moments)
        if rules.validate:
            held = fit_on(kept, noise_var, plan.samples, data.n)
            loss = _summed_loss(rules, held, data.n - plan.samples, noise_var) / (
                data.n - plan.samples
            )
            improved = loss < state.best_loss
        best, best_loss, best_epoch = jax.tree.map(
            partial(jnp.where, improved), (kept, loss, epoch), state[3:6]
        )
        after = Training(weights, moments, epoch, best, best_loss, best_epoch, noise_var)
        return after, table.at[index].set((losses / plan.samples, loss))

    return jax.lax.fori_loop(0, epochs, one_epoch, (state, jnp.zeros((MAX_EPOCHS, 2), jnp.float32)))
