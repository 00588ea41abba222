"""The compiled training loop. Sizes and rates are arguments, so only a new shape compiles again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from baselines.base import DivergenceError
from baselines.gradient._optimizers import Optimizer, apply_optimizer, averaged, sgd
from bayes_fl.likelihood import CLASS_NOISE, GAUSSIAN, Likelihood, Loss
from bayes_fl.model import Gradient, Misfits, Network, Weights
from bayes_fl.numerics import COMPILER_OPTIONS, Blocks, block_size, to_blocks

MAX_EPOCHS = 64  # in one call
_NOISE_RATE = 0.1  # at which the scale of heavy-tailed noise follows the batches
_LEAST_NOISE = 1e-12


class Plan(NamedTuple):
    """The numbers of a training, as int32 and float32 scalars.

    Attributes:
        samples: The first so many of the data are for training, and the rest validate.
        loss: One in place of the likelihood's. Its numbers are arguments too.
        begun: The share of the schedule that earlier samples of one pass have taken.
    """

    samples: Any
    batch_size: Any
    batches: Any
    epochs: Any
    learning_rate: Any
    momentum: Any = np.float32(0)
    weight_decay: Any = np.float32(0)
    adaptive_decay: Any = np.float32(0)
    seed: Any = np.int32(0)
    loss: Loss | None = None
    begun: Any = None


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The choices that shape the compiled code. The estimators document them."""

    architecture: Any
    optimizer: Optimizer
    likelihood: Likelihood = GAUSSIAN
    schedule: str = "constant"
    normalize_rows: str = "never"
    train_readouts: bool = True
    train_intercept: bool = True
    shuffle: bool = False
    validate: bool = False


class Training(NamedTuple):
    """All that changes during training. The order of its leaves is part of a stored format."""

    weights: Any
    moments: Any  # the optimiser's state
    epoch: Any
    best: Any  # the weights at the lowest validation loss
    best_loss: Any
    best_epoch: Any
    noise_var: Any  # that the likelihood has


@partial(jax.jit, static_argnames="rules")
def begin(rules: Rules, plan: Plan, weights: Any) -> Training:
    """Return the state before the first step."""
    return Training(
        weights=weights,
        moments=rules.optimizer(plan.learning_rate, plan.momentum).init(weights),
        epoch=jnp.int32(0),
        best=weights,
        best_loss=jnp.finfo(jnp.float32).max,
        best_epoch=jnp.int32(0),
        noise_var=jnp.float32(CLASS_NOISE if rules.likelihood.has_classes else 1),
    )


@partial(jax.jit, static_argnames="rules", compiler_options=COMPILER_OPTIONS)
def train(
    rules: Rules, plan: Plan, data: Blocks, state: Training, epochs: Array
) -> tuple[Training, Array]:
    """Return the state after the epochs, and a table of their training and validation losses."""

    values = data.y[0, ..., 0].size  # of one label; losses are means over them

    def fit_on(weights: Any, noise_var: Array, span: tuple[Array, Array]) -> Gradient:
        loss = plan.loss or rules.likelihood.loss(noise_var)
        with jax.default_matmul_precision("highest"):
            return rules.architecture.gradient(weights, Misfits(data, loss, span=span))

    def one_step(shift: Any, step: Array, carry: tuple[Training, Array]) -> tuple[Training, Array]:
        state, losses = carry
        first = (step + shift) % plan.batches * plan.batch_size
        end = jnp.minimum(first + plan.batch_size, plan.samples)
        count = (end - first) * values
        fit = fit_on(state.weights, state.noise_var, (first, end))
        spread = fit.spread / count
        decay = plan.weight_decay + plan.adaptive_decay * jnp.sqrt(spread) / values

        def objective(at: Any) -> tuple[Array, Any]:
            return _objective(rules, at, fit_on(at, state.noise_var, (first, end)), count, decay)

        rate = _rate(rules, plan, done=(state.epoch + step / plan.batches) / plan.epochs)
        optimizer = rules.optimizer(rate, plan.momentum)
        known = _objective(rules, state.weights, fit, count, decay)
        update, moments = apply_optimizer(optimizer, state.moments, state.weights, objective, known)
        # An optimiser's own weight decay would move even a weight that has no gradient.
        weights = jax.tree.map(jnp.add, state.weights, _trained_part(rules, update))
        if rules.normalize_rows == "step":
            weights = _with_unit_rows(weights)

        losses += _summed_loss(rules, fit, count, state.noise_var)
        noise_var = state.noise_var
        if rules.likelihood.has_outliers:  # only then does its scale matter; this is a step of EM
            noise_var += _NOISE_RATE * (spread + _LEAST_NOISE - noise_var)
        return state._replace(weights=weights, moments=moments, noise_var=noise_var), losses

    def one_epoch(index: Array, carry: tuple[Training, Array]) -> tuple[Training, Array]:
        state, table = carry
        # Batches keep their samples, which are shuffled once. Each epoch begins at a random one.
        key = jax.random.fold_in(jax.random.key(plan.seed), state.epoch)
        shift = jax.random.randint(key, (), 0, plan.batches) if rules.shuffle else 0
        steps = partial(one_step, shift)
        state, losses = jax.lax.fori_loop(0, plan.batches, steps, (state, jnp.float32(0)))
        state = state._replace(epoch=state.epoch + 1)
        if rules.normalize_rows == "epoch":
            state = state._replace(weights=_with_unit_rows(state.weights))

        kept = predicting(rules, state)
        loss = jnp.float32(0)
        if rules.validate:
            held_out = (data.n - plan.samples) * values
            fit = fit_on(kept, state.noise_var, (plan.samples, data.n))
            loss = _summed_loss(rules, fit, held_out, state.noise_var) / held_out
        improved = state._replace(best=kept, best_loss=loss, best_epoch=state.epoch)
        is_better = loss < state.best_loss if rules.validate else True
        state = jax.tree.map(partial(jnp.where, is_better), improved, state)
        return state, table.at[index].set((losses / (plan.samples * values), loss))

    return jax.lax.fori_loop(0, epochs, one_epoch, (state, jnp.zeros((MAX_EPOCHS, 2), jnp.float32)))


def predicting(rules: Rules, state: Training) -> Any:
    """Return the weights that are validated and kept, which may be the optimiser's average."""
    weights = state.weights
    average = averaged(state.moments, weights)
    if average is weights:
        return weights
    if rules.normalize_rows != "never":
        average = _with_unit_rows(average)
    return _trained_part(rules, average, otherwise=weights)


def _objective(
    rules: Rules, at: Any, fit: Gradient, count: Array, decay: Array
) -> tuple[Array, Any]:
    """Return the mean of the squares plus decay |weights|^2, and its gradient."""
    size, size_gradient = jax.value_and_grad(_squared_size)(at)
    gradient = jax.tree.map(
        lambda of_size, pull: decay * of_size - 2 * pull / count, size_gradient, fit.weights
    )
    if rules.normalize_rows == "step":
        gradient = _each_layer(_tangent, gradient, at)
    return fit.squares / count + decay * size, _trained_part(rules, gradient)


def _squared_size(weights: Any) -> Array:
    """Return what the weight decay penalises: all but a perceptron's biases and intercept."""
    penalised = (*weights.layers, weights.readouts) if isinstance(weights, Weights) else weights
    return jnp.asarray(sum(jnp.sum(part**2) for part in jax.tree.leaves(penalised)))


def _summed_loss(rules: Rules, fit: Gradient, count: Array, noise_var: Array) -> Array:
    """Return the squared error, or for another likelihood -log p(y | f)."""
    if rules.likelihood == GAUSSIAN:
        return fit.squares
    return fit.squares / noise_var / 2 - count * rules.likelihood.log_constant(noise_var)


def _rate(rules: Rules, plan: Plan, done: Array) -> Array:
    if plan.begun is not None:
        done = jnp.minimum(plan.begun + done, 1)
    factor = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + jnp.cos(jnp.pi * done)) / 2}
    return plan.learning_rate * factor[rules.schedule]


def _trained_part(rules: Rules, weights: Any, otherwise: Any = None) -> Any:
    """Return the weights with those that are not trained set to 0, or to those of `otherwise`."""
    for name in ("readouts", "intercept"):
        if not getattr(rules, f"train_{name}"):
            fixed = 0 * getattr(weights, name) if otherwise is None else getattr(otherwise, name)
            weights = weights._replace(**{name: fixed})
    return weights


def _each_layer(change: Callable[..., Array], weights: Weights, *others: Weights) -> Weights:
    """Return the weights with the `change` of each hidden layer, given that of the `others` too."""
    return weights.with_layers([*map(change, weights.layers, *(one.layers for one in others))])


def _with_unit_rows(weights: Weights) -> Weights:
    def normalised(rows: Array) -> Array:
        return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-30)

    return _each_layer(normalised, weights)


def _tangent(gradient: Array, rows: Array) -> Array:
    return gradient - rows * jnp.sum(gradient * rows, axis=1, keepdims=True)


def descend(
    X: np.ndarray,
    y: np.ndarray,
    start: Network,
    rate: float,
    stops: list[int],
    *,
    loss: Loss | None = None,
    on_sphere: bool = False,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Run plain gradient descent on the first layer alone, as the theories assume it.

    Args:
        stops: The numbers of steps after which the rows are kept.
        loss: By default it is r^2 / 2.
        on_sphere: Project the gradient, and normalise the rows.

    Returns:
        The rows at each stop, and the mean loss before every step.
    """
    rules = Rules(
        architecture=start.architecture,
        optimizer=sgd,
        normalize_rows="step" if on_sphere else "never",
        train_readouts=False,
        train_intercept=False,
    )
    plan = Plan(
        samples=np.int32(len(y)),
        batch_size=np.int32(len(y)),
        batches=np.int32(1),
        epochs=np.int32(1),
        learning_rate=np.float32(rate / 2),  # the loop's loss is r^2
        loss=loss,
    )
    block = block_size(256 if X.shape[1] <= 300 else 64)  # small enough for the cache
    path = []
    losses = [np.empty(0)]
    done = 0
    with jax.enable_x64(False):
        data = to_blocks(X, y, "float32", block)
        state = begin(rules, plan, jax.tree.map(np.float32, start.weights))
        for stop in stops:
            while count := min(MAX_EPOCHS, stop - done):
                state, table = train(rules, plan, data, state, np.int32(count))
                losses.append(np.asarray(table)[:count, 0] / 2)
                done += count
                if not are_finite(losses[-1], state.weights):
                    raise DivergenceError(
                        f"Gradient descent diverged by step {done}. Lower the learning rate."
                    )
            path.append(np.asarray(state.weights.rows, dtype=float))
    return path, np.concatenate(losses)


def are_finite(*trees: Any) -> bool:
    """Return whether every number in these trees of arrays is finite."""
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(trees))
