"""Training on samples that are each seen once, through the one training loop."""

import math
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from baselines.base import DivergenceError, Scales, unit_scales
from baselines.gradient._epochs import AnyWeights, Plan, Rules, Training, begin, train
from baselines.gradient._protocols import TrainingProtocol
from baselines.gradient._setup import initial_weights, plan_for, resumed_weights
from bayes_fl.model import AnyNetwork
from bayes_fl.numerics import block_size, to_blocks

_USUAL_BATCH = 256
_FEWEST_FOR_SCALES = 64


class Pass(NamedTuple):
    training: Training
    scales: Scales
    samples: int = 0
    steps: int = 0

    def to_arrays(self) -> dict[str, Any]:
        """The order of the leaves of `Training` is thus part of a checkpoint's format."""
        leaves = {f"leaf_{index}": _without_key(leaf) for index, leaf in enumerate(jax.tree.leaves(self.training))}
        return leaves | {"scales": np.array(astuple(self.scales)), "counts": np.array([self.samples, self.steps])}

    @staticmethod
    def from_arrays(
        arrays: dict[str, Any], protocol: TrainingProtocol, rules: Rules, shapes: list[tuple[int, int]]
    ) -> "Pass":
        fresh = _fresh_training(protocol, rules, initial_weights(protocol, shapes, np.random.default_rng(0)))
        likes, structure = jax.tree.flatten(fresh)
        leaves = [arrays[f"leaf_{index}"] for index in range(len(likes))]
        leaves = [
            jax.random.wrap_key_data(leaf) if _is_key(like) else leaf for leaf, like in zip(leaves, likes, strict=True)
        ]
        return Pass(
            jax.tree.unflatten(structure, leaves), Scales(*arrays["scales"].tolist()), *arrays["counts"].tolist()
        )


def pass_protocol(protocol: TrainingProtocol, schedule: str | None, adaptive_decay: float | None) -> TrainingProtocol:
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
    X: np.ndarray,
    y: np.ndarray,
    rng: np.random.Generator,
    start: AnyNetwork | None,
) -> Pass:
    scales = unit_scales(X, y, protocol.standardize and len(y) >= _FEWEST_FOR_SCALES, rules.likelihood)
    weights = initial_weights(protocol, shapes, rng)
    if start is not None:
        weights = resumed_weights(start, weights, scales)
    return Pass(_fresh_training(protocol, rules, weights), scales)


def continue_pass(
    state: Pass, protocol: TrainingProtocol, rules: Rules, X: np.ndarray, y: np.ndarray, total_samples: int | None
) -> Pass:
    count, d = X.shape
    seen = state.samples + count
    total = total_samples or seen
    plan = _plan(protocol, count, d)._replace(
        adaptive_decay=np.float32(protocol.adaptive_decay * math.sqrt(d / seen)),
        begun=np.float32(state.samples / total),
        epochs=np.float32(total / count),
    )
    # A step computes on whole blocks, so small batches get small ones.
    block = block_size(32 if isinstance(protocol.batch_size, int) and protocol.batch_size <= 96 else 256)
    with jax.enable_x64(False):
        data = to_blocks(*state.scales.apply(X, y), "float32", block)
        training, losses = train(rules, plan, data, state.training._replace(epoch=np.int32(0)), np.int32(1))
    if not all(np.isfinite(np.asarray(part)).all() for part in jax.tree.leaves((losses, training.weights))):
        raise DivergenceError(
            f"Training diverged by sample {seen:,}. Lower learning_rate from {protocol.learning_rate:g}."
        )
    return Pass(training, state.scales, seen, state.steps + int(plan.batches))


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
