"""Predictions of a user's NumPyro model. It may compute anything from its rows, so each set of them is checked."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.inference._function import OwnFunction, apart_from_other_precision, numpyro_settings
from bayes_fl.inference._laws import (
    bare,
    centres,
    fresh_labels,
    has_unordered_classes,
    watched_predictions,
)
from bayes_fl.inference._pointwise import PREDICTING, REPEATS, thinned
from bayes_fl.inference._sampled import probe_rows
from bayes_fl.mcmc import Draws
from bayes_fl.utils import InputError

_ROWS = 2048  # at once, where the model is shown to treat each row by itself
_COUPLED = (
    "The model's law for a row depends on the other rows or on their labels, as with X - X.mean(0), or it is not the "
    "model that was fitted. So it can predict only the rows that it was fitted on, all at once. Compute such "
    "quantities once, outside the model."
)

Quantity = Callable[
    [Any, Any, Array], Array
]  # of the labels' law, the model's arguments and a key; rows come last


class Fitted(NamedTuple):
    """What a result holds of the rows that it was fitted on."""

    n: int
    labels: np.ndarray  # all of them, unless there are very many
    probe_inputs: np.ndarray
    probe_labels: np.ndarray


@partial(jax.jit, static_argnums=(0, 1))
def _over_draws(
    quantity: Quantity, own: OwnFunction, draws: Draws, arguments: Any, rows: Array
) -> Array:
    def one(draw_and_key: tuple[dict[str, Array], Array]) -> Array:
        draw, key = draw_and_key
        return quantity(own.law(draw, arguments), arguments, key)[..., rows]

    keys = jax.random.split(jax.random.key(0), len(draws[own.latent[0]]))
    return jax.lax.map(one, (draws, keys))


def over_draws(
    quantity: Quantity, own: OwnFunction, draws: Draws, arguments: Any, rows: np.ndarray
) -> np.ndarray:
    """Of shape (draw, ..., chosen row). The model runs on all of its `arguments`, for one draw at a time."""
    flat = {name: np.concatenate(draws[name]).astype(own.dtype) for name in own.latent}
    with numpyro_settings(own.dtype):
        return np.asarray(_over_draws(quantity, own, flat, arguments, rows))


def _centres(law: Any, arguments: Any, key: Array) -> Array:
    X, _ = arguments
    if has_unordered_classes(law):
        raise InputError(
            "The labels are classes with no order, so they have no mean to predict. For their probabilities, give "
            "the result's draws to numpyro.infer.Predictive."
        )
    return centres(law, len(X))


def _labels(law: Any, arguments: Any, key: Array) -> Array:
    X, _ = arguments
    return fresh_labels(law, key, (REPEATS, len(X)))


@partial(jax.jit, static_argnums=0)
def _signature(own: OwnFunction, draw: dict[str, Array], arguments: Any, labels: Array) -> Array:
    """What tells one law of a row from another: its centre, and its density at some label."""
    law = own.law(draw, arguments)
    return jnp.stack([watched_predictions(law, labels), bare(law).log_prob(labels)])


class OwnPredictor:
    def __init__(self, own: OwnFunction, draws: Draws, fitted: Fitted) -> None:
        self._own, self._fitted = own, fitted
        self._draws = thinned({name: draws[name] for name in own.latent}, PREDICTING)[0]
        self._last = {name: draws[name][0, -1].astype(own.dtype) for name in own.latent}
        self._recorded = draws["prediction"][0, -1]
        self._tolerance = 1e-3 * float(np.std(draws["prediction"]))

    def mean(self, X: np.ndarray) -> np.ndarray:
        with apart_from_other_precision(self._own.dtype):
            return np.concatenate(
                [np.empty(0), *map(self._mean, self._checked(X, whole_law=False))]
            )

    def quantiles(self, X: np.ndarray, levels: list[float]) -> np.ndarray:
        """Of a fresh label at each row, with shape (level, row)."""
        with apart_from_other_precision(self._own.dtype):
            parts = [
                np.quantile(self._evaluate(_labels, part), levels, axis=(0, 1))
                for part in self._checked(X, True)
            ]
        return np.hstack([np.empty((len(levels), 0)), *parts])

    def is_the_fitted_model(self) -> bool:
        """False if it predicts the probes otherwise, and they are not merely in want of the other rows."""
        X, y = self._fitted.probe_inputs, self._fitted.probe_labels
        half = len(X) // 2
        with apart_from_other_precision(self._own.dtype):
            try:
                together, alone = (
                    self._signature(X, y, y),
                    self._signature(X[:half], y[:half], y[:half]),
                )
            except InputError:  # `predict` checks it on the rows that it needs
                return True
        return self._agree(together[0], self._recorded) or not self._agree(
            together[0, :half], alone[0]
        )

    def _mean(self, part: tuple[Any, np.ndarray]) -> np.ndarray:
        """Where the law has no centre, fresh labels give their mean, or their median if it has no mean."""
        mean = self._evaluate(_centres, part).mean(axis=0)
        if np.isfinite(mean).all():
            return mean
        labels = self._evaluate(_labels, part)
        return np.select(
            [np.isnan(mean), np.isinf(mean)], [labels.mean((0, 1)), np.median(labels, (0, 1))], mean
        )

    def _evaluate(self, quantity: Quantity, part: tuple[Any, np.ndarray]) -> np.ndarray:
        return over_draws(quantity, self._own, self._draws, *part).astype(float)

    def _checked(self, X: np.ndarray, whole_law: bool) -> Iterator[tuple[Any, np.ndarray]]:
        """The model's arguments and the rows to take of them, in parts that together are X."""
        if not len(X):
            return
        if self._own.form.inputs != "f" and np.any(X % 1):
            raise InputError("The model was fitted on an X of integers, and needs one here too.")
        labels = np.resize(self._fitted.labels, len(X))
        given = None if self._runs_without_labels(X) else labels
        parts = [slice(first, first + _ROWS) for first in range(0, len(X), _ROWS)]
        if self._is_fitted_data(X, labels):
            arguments = self._own.arguments(X, labels)
            yield from ((arguments, np.arange(len(X))[part]) for part in parts)
            return
        for part in parts:
            shown = None if given is None else given[part]
            self._require_independent(X[part], shown, labels[part], whole_law)
            yield self._own.arguments(X[part], shown), np.arange(len(X[part]))

    def _runs_without_labels(self, X: np.ndarray) -> bool:
        try:
            with numpyro_settings(self._own.dtype):
                jax.eval_shape(
                    lambda given: self._own.law(self._last, given).batch_shape,
                    self._own.arguments(X, None),
                )
        except (
            Exception
        ):  # it reads y, so it gets stand-ins, and the checks show whether they matter
            return False
        return True

    def _is_fitted_data(self, X: np.ndarray, labels: np.ndarray) -> bool:
        rows = probe_rows(self._fitted.n, len(self._recorded))
        if len(X) != self._fitted.n or not np.allclose(
            X[rows], self._fitted.probe_inputs, rtol=1e-6, atol=0
        ):
            return False
        at = labels.copy()
        at[rows] = self._fitted.probe_labels
        return self._agree(self._signature(X, labels, at)[0, rows], self._recorded)

    def _require_independent(
        self, X: np.ndarray, y: np.ndarray | None, at: np.ndarray, whole_law: bool
    ) -> None:
        """Put beside the probes, the rows must keep their laws, and the probes those with which they were fitted."""
        labels = np.concatenate([at, self._fitted.probe_labels])
        alone = self._signature(X, y, at)
        together = self._signature(np.vstack([X, self._fitted.probe_inputs]), labels, labels)
        rows, probes = np.split(together, [len(X)], axis=1)
        same_centres = self._agree(probes[0], self._recorded) and self._agree(rows[0], alone[0])
        same_densities = np.allclose(rows[1], alone[1], rtol=1e-3, atol=1e-2, equal_nan=True)
        if not same_centres or (whole_law and not same_densities):
            raise InputError(_COUPLED)

    def _signature(self, X: np.ndarray, y: np.ndarray | None, at: np.ndarray) -> np.ndarray:
        _, labels = self._own.arguments(X[:0], at)
        try:
            with numpyro_settings(self._own.dtype):
                return np.asarray(
                    _signature(self._own, self._last, self._own.arguments(X, y), labels), float
                )
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"The model cannot predict rows other than the {self._fitted.n:,} that it was fitted on. "
                f"It raised {type(error).__name__}: {error}"
            ) from error

    def _agree(self, found: np.ndarray, expected: np.ndarray) -> bool:
        return np.allclose(found, expected, rtol=1e-5, atol=self._tolerance, equal_nan=True)
