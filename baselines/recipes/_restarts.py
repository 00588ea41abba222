"""What the recipes share: Adam is tuned once, and then trained from several starts."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from baselines.base import AnyLabels, DivergenceError
from baselines.gradient import Adam
from baselines.tuning import FEWEST_SAMPLES, tune_built
from bayes_fl.likelihood import GAUSSIAN, LikelihoodLike, get_likelihood
from bayes_fl.model import (
    PERCEPTRON,
    ActivationLike,
    ArchitectureLike,
    canonical_inner,
    hidden_layers,
)
from bayes_fl.utils import whole

SHARED_ARGS = """\
        width: The number of units in the last hidden layer.
        layers: The perceptron's number of hidden layers. Without `inner`, all have `width` units.
        activation, architecture, biases, inner, likelihood: Those of `Adam`.
        epochs, learning_rate, adaptive_decay: Those of `Adam`. If the rate or the decay is None,
            it is tuned on held-out samples.
        random_state: Seeds all that is random in a fit."""


@dataclass(repr=False, eq=False)
class Restarts(AnyLabels):
    """The base of the recipes. A subclass says what becomes of Adam's fits."""

    width: int = 50
    _: KW_ONLY
    starts: int = 1
    activation: ActivationLike = "tanh2"
    architecture: ArchitectureLike = PERCEPTRON
    biases: bool = False
    layers: int | None = None
    inner: Sequence[int] = ()
    likelihood: LikelihoodLike = "gaussian"
    epochs: int | None = None
    learning_rate: float | None = None
    adaptive_decay: float | None = None
    random_state: int | None = 0

    told_settings = (*Adam.told_settings, "layers")

    @property
    def has_width(self) -> bool:
        """Whether `width` applies, which it does not to an architecture of the user's."""
        return self._adam().has_width

    def check_settings(self) -> None:
        whole("starts", self.starts)
        self._adam().check_settings()

    def _adam(self) -> Adam:
        """Return the student before any tuning."""
        inner = canonical_inner("inner", self.inner)
        layers = hidden_layers(self.layers, inner, most=3)
        return Adam(
            self.width,
            activation=self.activation,
            architecture=self.architecture,
            biases=self.biases,
            inner=inner or (self.width,) * (layers - 1),
            likelihood=self.likelihood,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            adaptive_decay=self.adaptive_decay,
            validation_fraction=0,
        )

    def _fits(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[Adam]:
        """Return Adam's fit from each start that did not diverge, the best on these data first."""
        first, *others = rng.integers(2**31, size=self.starts).tolist()
        fits = [self._tuned(X, y, first)]
        for seed in others:
            try:
                fits.append(clone(fits[0]).set_params(random_state=seed).fit(X, y))
            except DivergenceError:  # the best rate is often close to one that diverges
                continue
        return sorted(fits, key=self._training_loss)

    def _tuned(self, X: np.ndarray, y: np.ndarray, seed: int) -> Adam:
        adam = self._adam().set_params(random_state=seed)
        # Given epochs keep the search from trying longer training, which every start would repeat.
        adam.set_params(epochs=adam.check_settings().epochs)
        space = adam.search_space() if len(X) >= FEWEST_SAMPLES else {}

        def build(settings: dict[str, Any]) -> Adam:
            return clone(adam).set_params(**settings)

        tuning = tune_built(build, space, X, y, seed, extend=True) if space else None
        self.diagnostics_: dict[str, Any] = {"tuned": tuning.chosen if tuning else {}}
        return tuning.estimator if tuning else adam.fit(X, y)

    def _training_loss(self, fit: Adam) -> float:
        """Return minus the mean log-likelihood in its last epoch, up to a constant."""
        loss = fit.history_["train_loss"][-1]
        is_squared_error = get_likelihood(self.likelihood) == GAUSSIAN
        return float(np.log(loss + np.finfo(float).tiny) / 2 if is_squared_error else loss)
