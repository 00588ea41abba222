"""The base of the estimators that take any architecture and any likelihood."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from baselines.base._classes import SIGNS, many_classes, numbers_of, two_classes
from baselines.base._estimator import FLOATS, Baseline
from bayes_fl.likelihood import Likelihood, LikelihoodLike, Softmax, get_likelihood
from bayes_fl.model import (
    PERCEPTRON,
    UNIT_SUMS,
    Architecture,
    ArchitectureLike,
    canonical_architecture,
    get_architecture,
    unit_sum,
)
from bayes_fl.utils import InputError


def has_classes(estimator: "AnyLabels") -> bool:
    """Return whether its labels are classes."""
    return get_likelihood(estimator.likelihood).has_classes


def has_many_classes(estimator: "AnyLabels") -> bool:
    """Return whether it has an output for each class."""
    return isinstance(get_likelihood(estimator.likelihood), Softmax)


class AnyLabels(Baseline):
    """A regressor of any number of outputs, or a classifier, as its `likelihood` says."""

    likelihood: LikelihoodLike
    architecture: ArchitectureLike
    _classes_ = SIGNS  # until labels have named others

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted, if the likelihood has classes."""
        if not has_classes(self):
            raise AttributeError(
                "Only the likelihoods 'logistic', 'sign' and 'softmax' have classes."
            )
        check_is_fitted(self, "components_")
        return self._classes_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the mean label of each row of X, or with classes the likeliest class."""
        if not has_classes(self):
            return super().predict(X)
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(axis=1)]

    @available_if(has_classes)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probabilities of the `classes_`, with shape (sample, class)."""
        mean = super().predict(X)
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, 1 + mean]) / 2

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R^2 on X and y, or with classes the accuracy, weighted by `sample_weight`."""
        if has_classes(self):
            return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
        return float(super().score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = not self._is_perceptron
        tags.target_tags.multi_output = not has_classes(self)
        if has_classes(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=has_many_classes(self))
            tags.regressor_tags = None
        return tags

    @property
    def _architecture(self) -> ArchitectureLike:
        return canonical_architecture("architecture", self.architecture)

    @property
    def _is_perceptron(self) -> bool:
        return self._architecture == PERCEPTRON

    def _training_data(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        reset: bool = True,
        **checks: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return X and y as arrays of floats, in which classes are -1 and 1, or 0, 1, ..."""
        if not has_classes(self):
            return super()._training_data(X, y, reset=reset, **checks)
        checks["allow_nd"] = not self._is_perceptron
        inputs, labels = validate_data(self, X, y, dtype=FLOATS, reset=reset, **checks)
        classes_among = many_classes if has_many_classes(self) else two_classes
        if reset:
            self._classes_ = classes_among(labels if classes is None else classes)
        elif classes is not None and not np.array_equal(classes_among(classes), self._classes_):
            raise InputError(
                f"The classes were {self._classes_.tolist()} when training began, "
                "and cannot change."
            )
        numbers = numbers_of(labels, self._classes_)
        return inputs, numbers if has_many_classes(self) else 2 * numbers - 1

    def _likelihood_and_outputs(self, y: np.ndarray) -> tuple[Likelihood, tuple[int, ...]]:
        """Return the likelihood and the shape of an output, for labels from `_training_data`."""
        outputs = (len(self._classes_),) if has_many_classes(self) else y.shape[1:]
        return get_likelihood(self.likelihood).for_outputs(math.prod(outputs)), outputs

    def _architecture_for(
        self, X: np.ndarray, outputs: tuple[int, ...], units: int, readouts: Any = None
    ) -> Architecture:
        """Return any architecture but the perceptron, if it suits these inputs and outputs.

        Ours have so many `units`, and learn their `readouts` unless those are given.
        """
        shape = X.shape[1:]
        if self._architecture in UNIT_SUMS:
            tokens = max(2, math.prod(shape[:-1]))
            name = str(self._architecture)
            architecture: Architecture = unit_sum(name, shape[-1], units, readouts, tokens)
        else:
            architecture = get_architecture(self._architecture)
            architecture.require_unchanged()
        if architecture.input_shape != shape:
            raise InputError(
                f"The architecture {architecture.name!r} takes samples of shape "
                f"{architecture.input_shape}, but those of X have {shape}."
            )
        if architecture.output_shape != outputs:
            raise InputError(
                f"The architecture {architecture.name!r} has "
                f"{math.prod(architecture.output_shape)} outputs, "
                f"but these labels need {math.prod(outputs)}."
            )
        return architecture
