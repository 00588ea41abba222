"""Plain gradient descent on the first layer alone, as the theories assume it, through the one training loop."""

import jax
import numpy as np

from baselines.base import DivergenceError
from baselines.gradient._epochs import MAX_EPOCHS, Plan, Rules, Weights, begin, train
from baselines.gradient._optimizers import sgd
from bayes_fl.likelihood import Loss
from bayes_fl.model import Network
from bayes_fl.numerics import block_size, to_blocks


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
    """The rows after each number of steps in `stops`, and the mean loss, by default r^2 / 2, before every step.

    With `on_sphere` the gradient is projected and the rows are normalised.
    """
    rules = Rules(
        sgd,
        start.activation,
        "constant",
        "step" if on_sphere else "never",
        False,
        False,
        False,
        False,
    )
    counts, rates = (
        np.array([len(y), len(y), 1, 1], np.int32),
        np.array([rate / 2, 0, 0, 0], np.float32),
    )
    plan = Plan._make([*counts, *rates, np.int32(0), loss, None])
    path, losses, done = [], [np.empty(0)], 0
    with jax.enable_x64(False):
        data = to_blocks(
            X, y, "float32", block_size(256 if X.shape[1] <= 300 else 64)
        )  # small enough for the cache
        weights = Weights(
            *(
                np.asarray(part, np.float32)
                for part in (start.rows, start.readouts, start.intercept)
            )
        )
        state = begin(rules, plan, weights)
        for stop in stops:
            while count := min(MAX_EPOCHS, stop - done):
                state, table = train(rules, plan, data, state, np.int32(count))
                losses.append(np.asarray(table)[:count, 0] / 2)
                done += count
                if not (np.isfinite(losses[-1]).all() and np.isfinite(state.weights.rows).all()):
                    raise DivergenceError(
                        f"Gradient descent diverged by step {done}. Lower the learning rate."
                    )
            path.append(np.asarray(state.weights.rows, dtype=float))
    return path, np.concatenate(losses)
