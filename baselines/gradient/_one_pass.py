"""Training on samples that are each seen once, through the one training loop."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from baselines.base import DivergenceError, Scales, Window
from baselines.gradient._any_student import AnyStudent
from baselines.gradient._epochs import Rules, Training, are_finite, begin, train
from baselines.gradient._protocols import TrainingProtocol, plan_for
from baselines.gradient._student import Student
from bayes_fl.model import AnyNetwork
from bayes_fl.numerics import block_size, to_blocks

_USUAL_BATCH = 256


class Pass(NamedTuple):
    """How far one pass has come."""

    training: Training
    scales: Scales
    samples: int = 0
    steps: int = 0
    window: Window = Window()

    def to_arrays(self) -> dict[str, Any]:
        """Return it as a checkpoint holds it."""
        leaves = enumerate(jax.tree.leaves(self.training))
        arrays = {f"leaf_{index}": _without_key(leaf) for index, leaf in leaves}
        arrays |= {
            f"window_{name}": np.asarray(part) for name, part in self.window._asdict().items()
        }
        arrays["scales"] = np.hstack([self.scales.inputs, self.scales.labels, self.scales.centre])
        arrays["counts"] = np.array([self.samples, self.steps])
        return arrays


def pass_protocol(
    protocol: TrainingProtocol, schedule: str | None, adaptive_decay: float | None
) -> TrainingProtocol:
    """Return the protocol for one pass, with the two settings as the user gave them.

    Fresh samples cannot be overfitted, and a constant rate suits a pass wherever it is stopped.
    """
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


@dataclass(frozen=True)
class OnePass:
    """The fixed parts of a pass. Its methods create and advance a `Pass`."""

    student: Student | AnyStudent
    protocol: TrainingProtocol
    rules: Rules

    def begin(
        self, rng: np.random.Generator, scales: Scales, window: Window, start: AnyNetwork | None
    ) -> Pass:
        """Return a pass that has seen nothing. It begins at the network `start`, or at random."""
        weights = self.student.initial_weights(self.protocol, rng)
        if start is not None:
            if self.protocol.train_readouts:  # a fresh unit must not change the predictions
                weights = self.student.silenced(weights)
            weights = self.student.resumed_weights(start, weights, scales)
        return Pass(self._fresh_training(weights), scales, window=window)

    def restore(self, arrays: dict[str, Any]) -> Pass:
        """Return the pass whose `to_arrays` these are."""
        weights = self.student.initial_weights(self.protocol, np.random.default_rng(0))
        likes, structure = jax.tree.flatten(self._fresh_training(weights))
        leaves = [
            jax.random.wrap_key_data(arrays[f"leaf_{i}"]) if _is_key(like) else arrays[f"leaf_{i}"]
            for i, like in enumerate(likes)
        ]
        stored = [name for name in Window._fields if f"window_{name}" in arrays]
        samples, steps = arrays["counts"].tolist()
        inputs, labels, *centre = arrays["scales"].tolist()
        return Pass(
            training=jax.tree.unflatten(structure, leaves),
            scales=Scales(inputs, labels, tuple(centre) if centre[1:] else centre[0]),
            samples=samples,
            steps=steps,
            window=Window(**{name: arrays[f"window_{name}"][()] for name in stored}),
        )

    def advance(self, state: Pass, X: np.ndarray, y: np.ndarray, total_samples: int | None) -> Pass:
        """Return the pass after these samples.

        A schedule stretches if they reach beyond its end.
        """
        protocol = self.protocol
        if protocol.standardize:
            state = self._with_current_scales(state, X, y)
        count = len(X)
        d = X.shape[-1]
        seen = state.samples + count
        total = max(total_samples or 0, seen)
        plan = plan_for(protocol, count, d)._replace(
            adaptive_decay=np.float32(protocol.adaptive_decay * math.sqrt(d / seen)),
            begun=np.float32(state.samples / total),
            epochs=np.float32(total / count),
        )
        # A step computes on whole blocks, so small batches get small ones.
        batch = protocol.batch_size if isinstance(protocol.batch_size, int) else None
        block = block_size(32 if batch and batch <= 96 else 256, batch)
        with jax.enable_x64(False):
            data = to_blocks(*state.scales.apply(X.reshape(count, -1), y), "float32", block)
            before = state.training._replace(epoch=np.int32(0))
            training, losses = train(self.rules, plan, data, before, np.int32(1))
        if not are_finite(losses, training.weights):
            raise DivergenceError(
                f"Training diverged by sample {seen:,}. "
                f"Lower learning_rate from {protocol.learning_rate:g}."
            )
        return state._replace(
            training=training, samples=seen, steps=state.steps + int(plan.batches)
        )

    def _with_current_scales(self, state: Pass, X: np.ndarray, y: np.ndarray) -> Pass:
        """Return the pass with scales that suit the stream up to and including these samples."""
        seen = max(state.window.seen, state.samples)
        window = state.window._replace(seen=seen).extended(X, y)
        scales = window.revised(state.scales, self.rules.likelihood, latest=len(y))
        if scales == state.scales:
            return state._replace(window=window)
        weights = state.training.best
        if self.protocol.train_readouts:
            weights = self.student.rescaled_weights(weights, state.scales, scales)
        # The optimiser begins anew, since its moments are in the old units.
        return state._replace(training=self._fresh_training(weights), scales=scales, window=window)

    def _fresh_training(self, weights: Any) -> Training:
        with jax.enable_x64(False):
            return begin(self.rules, plan_for(self.protocol, n=1, d=1), weights)


def _is_key(leaf: Any) -> bool:
    """Return whether the leaf is a random key, as an optimiser that adds noise keeps one."""
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _without_key(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
