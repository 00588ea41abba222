"""Training on samples that are each seen once, through the one training loop."""

import math
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from baselines.base import DivergenceError, Scales, Window
from baselines.gradient._epochs import AnyWeights, Plan, Rules, Training, begin, train
from baselines.gradient._protocols import TrainingProtocol
from baselines.gradient._setup import initial_weights, plan_for, rescaled_weights, resumed_weights
from bayes_fl.model import AnyNetwork
from bayes_fl.numerics import block_size, to_blocks

_USUAL_BATCH = 256


class Pass(NamedTuple):
    training: Training
    scales: Scales
    samples: int = 0
    steps: int = 0
    window: Window = Window()

    def to_arrays(self) -> dict[str, Any]:
        """The order of the leaves of `Training` is thus part of a checkpoint's format."""
        leaves = {
            f"leaf_{index}": _without_key(leaf)
            for index, leaf in enumerate(jax.tree.leaves(self.training))
        }
        window = {f"window_{name}": part for name, part in self.window._asdict().items()}
        counts = np.array([self.samples, self.steps])
        return leaves | window | {"scales": np.array(astuple(self.scales)), "counts": counts}

    @staticmethod
    def from_arrays(
        arrays: dict[str, Any],
        protocol: TrainingProtocol,
        rules: Rules,
        shapes: list[tuple[int, int]],
    ) -> "Pass":
        fresh = _fresh_training(
            protocol, rules, initial_weights(protocol, shapes, np.random.default_rng(0))
        )
        likes, structure = jax.tree.flatten(fresh)
        leaves = [arrays[f"leaf_{index}"] for index in range(len(likes))]
        leaves = [
            jax.random.wrap_key_data(leaf) if _is_key(like) else leaf
            for leaf, like in zip(leaves, likes, strict=True)
        ]
        samples, steps = arrays["counts"].tolist()
        window = {
            name: arrays[key][()] for name in Window._fields if (key := f"window_{name}") in arrays
        }
        return Pass(
            training=jax.tree.unflatten(structure, leaves),
            scales=Scales(*arrays["scales"].tolist()),
            samples=samples,
            steps=steps,
            window=Window(**window),
        )


def pass_protocol(
    protocol: TrainingProtocol, schedule: str | None, adaptive_decay: float | None
) -> TrainingProtocol:
    """Fresh samples cannot be overfitted, and a constant rate suits a pass wherever it is stopped."""
    return replace(
        protocol,
        epochs=1,
        batch_size=_USUAL_BATCH if protocol.batch_size == "auto" else protocol.batch_size,
        schedule=schedule or "constant",
        adaptive_decay=adaptive_decay or 0.0,
        validation_fraction=0.0,
        patience=0,
        shuffle=False,
    )


def begin_pass(
    protocol: TrainingProtocol,
    rules: Rules,
    shapes: list[tuple[int, int]],
    rng: np.random.Generator,
    scales: Scales,
    window: Window,
    start: AnyNetwork | None,
) -> Pass:
    """Return a pass that has seen nothing. It begins at the network `start`, or else at random."""
    weights = initial_weights(protocol, shapes, rng)
    if start is not None:
        if protocol.train_readouts:  # a unit that begins afresh must not change the predictions
            weights = weights._replace(readouts=np.zeros_like(weights.readouts))
        weights = resumed_weights(start, weights, scales)
    return Pass(_fresh_training(protocol, rules, weights), scales, window=window)


def continue_pass(
    state: Pass,
    protocol: TrainingProtocol,
    rules: Rules,
    X: np.ndarray,
    y: np.ndarray,
    total_samples: int | None,
) -> Pass:
    """Return the pass after these samples. A schedule stretches if they reach beyond its end."""
    if protocol.standardize:
        state = _with_current_scales(state, protocol, rules, X, y)
    count, d = X.shape
    seen = state.samples + count
    total = max(total_samples or 0, seen)
    plan = _plan(protocol, count, d)._replace(
        adaptive_decay=np.float32(protocol.adaptive_decay * math.sqrt(d / seen)),
        begun=np.float32(state.samples / total),
        epochs=np.float32(total / count),
    )
    # A step computes on whole blocks, so small batches get small ones.
    batch = protocol.batch_size if isinstance(protocol.batch_size, int) else None
    block = block_size(32 if batch and batch <= 96 else 256, batch)
    with jax.enable_x64(False):
        data = to_blocks(*state.scales.apply(X, y), "float32", block)
        training, losses = train(
            rules, plan, data, state.training._replace(epoch=np.int32(0)), np.int32(1)
        )
    if not all(
        np.isfinite(np.asarray(part)).all() for part in jax.tree.leaves((losses, training.weights))
    ):
        raise DivergenceError(
            f"Training diverged by sample {seen:,}. Lower learning_rate from {protocol.learning_rate:g}."
        )
    return state._replace(training=training, samples=seen, steps=state.steps + int(plan.batches))


def _with_current_scales(
    state: Pass, protocol: TrainingProtocol, rules: Rules, X: np.ndarray, y: np.ndarray
) -> Pass:
    """Return the pass with scales that suit the stream up to and including these samples."""
    seen = max(state.window.seen, state.samples)
    window = state.window._replace(seen=seen).extended(X, y)
    scales = window.revised(state.scales, rules.likelihood, latest=len(y))
    if scales == state.scales:
        return state._replace(window=window)
    # The optimiser begins anew, since its moments are in the old units.
    weights = rescaled_weights(rules, state.training.best, state.scales, scales)
    return state._replace(
        training=_fresh_training(protocol, rules, weights), scales=scales, window=window
    )


def _plan(protocol: TrainingProtocol, count: int, d: int) -> Plan:
    return plan_for(protocol, count, d, seed=0)  # nothing is shuffled


def _fresh_training(protocol: TrainingProtocol, rules: Rules, weights: AnyWeights) -> Training:
    with jax.enable_x64(False):
        return begin(rules, _plan(protocol, 1, 1), weights)


def _is_key(leaf: Any) -> bool:
    """An optimiser that adds noise keeps a random key."""
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _without_key(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
