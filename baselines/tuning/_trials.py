"""Fitting settings on one part of the training samples, and scoring them on the rest."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit

from baselines.tuning._loss import held_out_loss
from baselines.tuning._samples import Samples
from bayes_fl.utils import InputError

Build = Callable[[dict[str, Any]], Any]  # some settings -> an estimator with them

HELD_OUT = 0.2
_FEWEST_SAMPLES = 20


class Candidate(NamedTuple):
    """Some settings, and what their latest trial gave."""

    settings: dict[str, Any]
    share: float = 0.0  # of a whole fit
    loss: float = math.inf
    squares: np.ndarray = np.empty(0)  # the loss of each held-out sample
    fitted: Any = None  # only an estimator that a later fit can go on from


@dataclass
class Trials:
    build: Build
    samples: Samples
    seed: int
    records: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        split = ShuffleSplit(1, test_size=HELD_OUT, random_state=self.seed)
        self._train, self._held = next(split.split(np.arange(len(self.samples.y))))

    def run(self, candidate: Candidate, share: float, may_be_wrong: bool = False) -> Candidate:
        """A trial at this share of a whole fit. A setting that is wrong, and not just poor, is an error by default."""
        settings = candidate.settings
        try:
            estimator, train = self._shortened(settings, share)
            training = self.samples.part(train, estimator, fitted_on=train)
            _fit(estimator, candidate, training)
            inputs, labels = self.samples.part(self._held, estimator, fitted_on=train)
            loss, squares = held_out_loss(estimator, inputs, labels, training.y)
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, InputError | TypeError) and not may_be_wrong:
                raise
            self.record_failure(settings, share * (1 - HELD_OUT), error)
            return candidate._replace(share=share, loss=math.inf)
        record = {
            "settings": settings,
            "share": share * (1 - HELD_OUT),
            "loss": loss,
            "failure": None,
        }
        self.records.append(record | _work(estimator))
        return Candidate(
            settings, share, loss, squares, estimator if hasattr(estimator, "fit_from") else None
        )

    def fit_on_all(self, candidate: Candidate) -> Any:
        return _fit(self.new(candidate.settings), candidate, self.samples)

    def new(self, settings: dict[str, Any]) -> Any:
        return self.build(
            clone(settings, safe=False)
        )  # a value may be an estimator, which a fit would change

    def record_failure(self, settings: dict[str, Any], share: float, error: Exception) -> None:
        failure = f"{type(error).__name__}: {error}"
        self.records.append(
            {"settings": settings, "share": share, "loss": math.inf, "failure": failure}
        )

    def _shortened(self, settings: dict[str, Any], share: float) -> tuple[Any, np.ndarray]:
        """The estimator and the rows for this share of the cost: by its own `shortened`, or on fewer samples."""
        if hasattr(estimator := self.new(settings), "shortened"):
            return self.new(settings | estimator.shortened(share)), self._train
        return estimator, self._train[: max(_FEWEST_SAMPLES, math.ceil(share * len(self._train)))]


def _fit(estimator: Any, candidate: Candidate, samples: Samples) -> Any:
    """A candidate goes on from its latest fit if it can, and so keeps the features for which it was chosen."""
    if candidate.fitted is None:
        estimator.fit(*samples)
    else:
        estimator.fit_from(candidate.fitted, *samples)
    return estimator


def _work(estimator: Any) -> dict[str, float]:
    history = getattr(estimator, "history_", None)
    return (
        {"flops": float(history["flops"][-1])}
        if isinstance(history, Mapping) and "flops" in history
        else {}
    )
