"""Predictions of a user's NumPyro function.

The function may compute anything from its rows, such as X - X.mean(0). Its law for a new row would
then depend on the rows that come with it, and be another than the one that was fitted. So new rows
are tried both alone and beside the *probes*, which are fitted rows whose predictions the run
recorded. They are refused unless the two agree, and the probes keep their predictions.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.inference.numpyro._function import (
    OwnFunction,
    apart_from_other_precision,
    bare,
    centres,
    fresh_labels,
    has_unordered_classes,
    log_likelihoods,
    numpyro_settings,
    watched_predictions,
)
from bayes_fl.inference.tables import probe_rows, spaced
from bayes_fl.mcmc import Draws
from bayes_fl.utils import InputError

PREDICTING = 256  # draws, over all chains
REPEATS = 16  # labels from each of them, for an interval
_ROWS_AT_ONCE = 2048

# It takes the labels' law, the function's arguments and a key, and has the rows on its last axis.
Quantity = Callable[[Any, Any, Array], Array]
Part = tuple[Any, np.ndarray]  # the function's arguments, and the rows that are wanted of them


def fit_and_label(law: Any, arguments: Any, key: Array) -> Array:
    """Return each row's log likelihood and a fresh label. It is a `Quantity`."""
    _, y = arguments
    return jnp.stack([log_likelihoods(law, y), fresh_labels(law, key, y.shape)])


def _centres(law: Any, arguments: Any, key: Array) -> Array:
    X, _ = arguments
    if has_unordered_classes(law):
        raise InputError(
            "The labels are classes with no order, so they have no mean to predict. For their "
            "probabilities, give the result's draws to numpyro.infer.Predictive."
        )
    return centres(law, len(X))


def _labels(law: Any, arguments: Any, key: Array) -> Array:
    X, _ = arguments
    return fresh_labels(law, key, (REPEATS, len(X)))


def thinned(draws: Draws, most: int) -> tuple[Draws, np.ndarray]:
    """Return at most `most` draws over all chains, and their positions in a chain."""
    chains, count = next(iter(draws.values())).shape[:2]
    kept = spaced(count, most // chains)
    return {name: values[:, kept] for name, values in draws.items()}, kept


def over_draws(
    quantity: Quantity, own: OwnFunction, draws: Draws, arguments: Any, rows: np.ndarray
) -> np.ndarray:
    """Return the quantity with shape (draw, ..., chosen row). The function sees all the rows."""
    flat = {name: np.concatenate(draws[name]).astype(own.dtype) for name in own.latent}
    with numpyro_settings(own.dtype):
        return np.asarray(_over_draws(quantity, own, flat, arguments, rows))


@partial(jax.jit, static_argnums=(0, 1))
def _over_draws(
    quantity: Quantity, own: OwnFunction, draws: Draws, arguments: Any, rows: Array
) -> Array:
    def one(draw_and_key: tuple[dict[str, Array], Array]) -> Array:
        draw, key = draw_and_key
        return quantity(own.law(draw, arguments), arguments, key)[..., rows]

    keys = jax.random.split(jax.random.key(0), len(draws[own.latent[0]]))
    return jax.lax.map(one, (draws, keys))


@partial(jax.jit, static_argnums=0)
def _signature(own: OwnFunction, draw: dict[str, Array], arguments: Any, at: Array) -> Array:
    law = own.law(draw, arguments)
    return jnp.stack([watched_predictions(law, at), bare(law).log_prob(at)])


class Fitted(NamedTuple):
    """What a result holds of the rows that it was fitted on."""

    n: int
    labels: np.ndarray  # all of them, unless there are very many
    probe_inputs: np.ndarray
    probe_labels: np.ndarray


class OwnPredictor:
    """The predictions of a function from its draws. The checks use the first chain's last draw."""

    def __init__(self, own: OwnFunction, draws: Draws, fitted: Fitted) -> None:
        self._own = own
        self._fitted = fitted
        self._draws, _ = thinned({name: draws[name] for name in own.latent}, PREDICTING)
        self._last = {name: draws[name][0, -1].astype(own.dtype) for name in own.latent}
        self._recorded = draws["prediction"][0, -1]
        self._tolerance = 1e-3 * float(np.std(draws["prediction"]))

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Return the mean label of each row, or its median if the law has no mean."""
        with apart_from_other_precision(self._own.dtype):
            means = [self._mean(part) for part in self._checked_parts(X, whole_law=False)]
        return np.concatenate([np.empty(0), *means])

    def quantiles(self, X: np.ndarray, levels: list[float]) -> np.ndarray:
        """Return the quantiles of a fresh label, with shape (level, row)."""
        with apart_from_other_precision(self._own.dtype):
            quantiles = [
                np.quantile(self._evaluate(_labels, part), levels, axis=(0, 1))
                for part in self._checked_parts(X, whole_law=True)
            ]
        return np.hstack([np.empty((len(levels), 0)), *quantiles])

    def is_the_fitted_model(self) -> bool:
        """Return False if the function treats each row by itself, and mispredicts the probes."""
        X = self._fitted.probe_inputs
        y = self._fitted.probe_labels
        half = slice(len(X) // 2)
        with apart_from_other_precision(self._own.dtype):
            try:
                together, _ = self._signature(X, y, at=y)
                alone, _ = self._signature(X[half], y[half], at=y[half])
            except InputError:  # `predict` checks it on the rows that it needs
                return True
        return self._agree(together, self._recorded) or not self._agree(together[half], alone)

    def _mean(self, part: Part) -> np.ndarray:
        """Return the mean of the centres. Fresh labels serve for a row that has no centre."""
        mean = self._evaluate(_centres, part).mean(axis=0)
        if np.isfinite(mean).all():
            return mean
        labels = self._evaluate(_labels, part)
        mean = np.where(np.isinf(mean), np.median(labels, axis=(0, 1)), mean)  # there is no mean
        return np.where(np.isnan(mean), labels.mean(axis=(0, 1)), mean)  # or no formula for it

    def _evaluate(self, quantity: Quantity, part: Part) -> np.ndarray:
        return over_draws(quantity, self._own, self._draws, *part).astype(float)

    def _checked_parts(self, X: np.ndarray, whole_law: bool) -> Iterator[Part]:
        """Yield the parts of X. Their centres are checked, and their densities if `whole_law`."""
        if not len(X):
            return
        if self._own.form.inputs != "f" and np.any(X % 1):
            raise InputError("The model was fitted on an X of integers, and needs one here too.")
        labels = np.resize(self._fitted.labels, len(X))  # stand-ins, unless X is the fitted data
        parts = np.split(np.arange(len(X)), range(_ROWS_AT_ONCE, len(X), _ROWS_AT_ONCE))
        needs_labels = self._needs_labels(X)
        if self._is_fitted_data(X, labels):
            arguments = self._own.arguments(X, labels)
            yield from ((arguments, rows) for rows in parts)
            return
        for rows in parts:
            y = labels[rows] if needs_labels else None
            self._require_independent(X[rows], y, labels[rows], whole_law)
            yield self._own.arguments(X[rows], y), np.arange(len(rows))

    def _needs_labels(self, X: np.ndarray) -> bool:
        """Return whether the function fails without y. The checks then show if y matters."""
        arguments = self._own.arguments(X, None)
        try:
            with numpyro_settings(self._own.dtype):
                jax.eval_shape(
                    lambda given: self._own.law(self._last, given).batch_shape, arguments
                )
        except Exception:  # the user's code may raise anything
            return True
        return False

    def _is_fitted_data(self, X: np.ndarray, labels: np.ndarray) -> bool:
        """Return whether X has the fitted rows' number and probes, and predicts those as then."""
        if len(X) != self._fitted.n:
            return False
        rows = probe_rows(len(X), len(self._recorded))
        if not np.allclose(X[rows], self._fitted.probe_inputs, rtol=1e-6, atol=0):
            return False
        at = labels.copy()
        at[rows] = self._fitted.probe_labels
        predictions, _ = self._signature(X, labels, at)
        return self._agree(predictions[rows], self._recorded)

    def _require_independent(
        self, X: np.ndarray, y: np.ndarray | None, at: np.ndarray, whole_law: bool
    ) -> None:
        """Refuse the rows unless both they and the probes keep their laws when put together."""
        predictions, densities = self._signature(X, y, at)
        labels = np.concatenate([at, self._fitted.probe_labels])
        together = self._signature(np.vstack([X, self._fitted.probe_inputs]), labels, at=labels)
        rows, probes = np.split(together, [len(X)], axis=1)
        same_centres = self._agree(probes[0], self._recorded) and self._agree(rows[0], predictions)
        same_densities = np.allclose(rows[1], densities, rtol=1e-3, atol=1e-2, equal_nan=True)
        if not same_centres or (whole_law and not same_densities):
            raise InputError(
                "The model's law for a row depends on the other rows or on their labels, as with "
                "X - X.mean(0), or it is not the model that was fitted. So it can predict only the "
                "rows that it was fitted on, all at once. Compute such quantities once, outside "
                "the model."
            )

    def _signature(self, X: np.ndarray, y: np.ndarray | None, at: np.ndarray) -> np.ndarray:
        """Return what tells laws apart: each row's prediction, and its log density `at` a label."""
        _, at = self._own.arguments(X[:0], at)
        try:
            with numpyro_settings(self._own.dtype):
                found = _signature(self._own, self._last, self._own.arguments(X, y), at)
                return np.asarray(found, float)
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"The model cannot predict rows other than the {self._fitted.n:,} that it was "
                f"fitted on. It raised {type(error).__name__}: {error}"
            ) from error

    def _agree(self, found: np.ndarray, expected: np.ndarray) -> bool:
        return np.allclose(found, expected, rtol=1e-5, atol=self._tolerance, equal_nan=True)
