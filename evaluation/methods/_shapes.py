"""The shapes of a problem's samples: whether an estimator takes them, and the work they make."""

import math
from typing import Any

import numpy as np

from bayes_fl.likelihood import Softmax
from bayes_fl.model import ARCHITECTURES, Attention, get_architecture
from bayes_fl.teacher import Problem
from bayes_fl.utils import InputError
from evaluation.registry import Settings


def require_shapes(estimator: Any, problem: Problem, is_ours: bool) -> None:
    """Refuse an estimator whose scikit-learn tags rule out this problem's inputs or labels."""
    from sklearn.utils import get_tags

    tags = get_tags(estimator)
    model = problem.model
    has_many_classes = isinstance(model.likelihood, Softmax)
    if len(problem.input_shape) > 1 and not tags.input_tags.three_d_array:
        raise InputError(f"it takes vectors, but the samples have the shape {problem.input_shape}.")
    if has_many_classes and not (tags.classifier_tags and tags.classifier_tags.multi_class):
        raise InputError("it is no classifier of many classes, which the likelihood softmax gives.")
    # scikit-learn's own perceptron takes several outputs without saying so.
    takes_outputs = has_many_classes or tags.target_tags.multi_output or not is_ours
    if model.outputs > 1 and not takes_outputs:
        raise InputError(f"it needs one output, not {model.outputs} outputs.")
    if hasattr(estimator, "_student_for") and not estimator._is_perceptron:
        estimator._student_for(
            *estimator._training_data(*made_up_samples(problem), classes_of(problem))
        )


def classes_of(problem: Any) -> np.ndarray:
    """Return the labels that the problem's classes have, if it has any."""
    if isinstance(problem, Problem) and isinstance(problem.model.likelihood, Softmax):
        return np.arange(float(problem.model.outputs))
    return np.array([-1.0, 1.0])


def made_up_samples(problem: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y of one sample, with the shapes of the problem's."""
    if not isinstance(problem, Problem):
        return np.ones((1, problem.d)), np.ones(1)
    model = problem.model
    values = 1 if isinstance(model.likelihood, Softmax) else model.outputs
    return np.ones((1, *problem.input_shape)), np.ones((1, values) if values > 1 else 1)


def work_sizes(problem: Settings) -> tuple[int, int, int]:
    """Return the d, k and n of a perceptron that takes about as much work as this problem."""
    d, k, n = (problem[size] for size in "dkn")
    name = problem.get("architecture", ARCHITECTURES[0])
    if name == Attention.name:
        return d, k, n * problem["tokens"]
    if name in ARCHITECTURES or ":" not in name:
        return d, max(k, 1), n
    architecture = get_architecture(name)
    weights = sum(sd.size for sd in architecture.as_arrays(architecture.prior_sd))
    k = min(math.ceil(weights / d), math.isqrt(weights))
    return d, k, n * math.prod(architecture.input_shape[:-1])
