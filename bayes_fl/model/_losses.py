"""The Huber loss of a residual r: r^2 / 2 up to the threshold and linear beyond. An infinite one is the square loss."""

import numpy as np

from bayes_fl._checks import choice, positive


def huber_threshold(loss: str, huber: float) -> float:
    return positive("huber", huber) if choice("loss", loss, ("huber", "square")) == "huber" else np.inf


def huber_loss(residual: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its value and its first two derivatives."""
    clipped = np.clip(residual, -threshold, threshold)
    return clipped * (residual - clipped / 2), clipped, np.abs(residual) < threshold
