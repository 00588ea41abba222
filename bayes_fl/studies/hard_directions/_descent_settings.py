"""What gradient descent shares with its theory, so that by default the two describe the same run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_fl.likelihood import Misfit
from bayes_fl.numerics import Array
from bayes_fl.utils import choice, positive


@dataclass(frozen=True, kw_only=True)
class DescentSettings:
    activation: str = "gelu"
    loss: str = "huber"
    huber: float = 1.0
    learning_rate: float = 1.5
    init_norm: float = 1.0


class Huber(NamedTuple):
    """For the training loop: a residual r beyond the threshold counts as 2 threshold |r| - threshold^2, not r^2."""

    threshold: Array

    def __call__(self, y: Array, f: Array) -> Misfit:
        residual = y - f
        clipped = residual.clip(-self.threshold, self.threshold)
        return Misfit(clipped * (2 * residual - clipped), clipped, clipped**2)


def huber_threshold(loss: str, huber: float) -> float:
    return (
        positive("huber", huber) if choice("loss", loss, ("huber", "square")) == "huber" else np.inf
    )


def huber_loss(residual: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """r^2 / 2 up to the threshold and linear beyond, with its first two derivatives."""
    clipped = np.clip(residual, -threshold, threshold)
    return clipped * (residual - clipped / 2), clipped, np.abs(residual) < threshold
