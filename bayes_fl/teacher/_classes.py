"""The scores of a predictor of two classes. They average over the teacher's labels exactly, and over test inputs."""

import numpy as np

from bayes_fl.model import Stack

CLASS_SCORES = ("misclassification", "log_loss")
_LEAST_CHANCE = 1e-7  # a regressor may predict beyond -1 and 1


def has_classes(teacher: object) -> bool:
    return isinstance(teacher, Stack) and teacher.likelihood.has_classes


def class_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """From the predicted and the true E[y | x] at the same inputs. Both include the noise, and the loss is in nats."""
    chance = np.clip((1 + predicted) / 2, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    wrong = (1 - np.sign(predicted) * true) / 2
    loss = -((1 + true) * np.log(chance) + (1 - true) * np.log1p(-chance)) / 2
    return dict(zip(CLASS_SCORES, (float(wrong.mean()), float(loss.mean())), strict=True))
