"""What each draw says of each row: predictions, intervals, and ArviZ's groups. Memory does not grow with the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from bayes_fl.inference._data import some_rows, spaced
from bayes_fl.inference._sampled import Labels
from bayes_fl.mcmc import Draws

MAX_ROWS, MAX_DRAWS = 10_000, 1000  # in ArviZ's groups; the draws are over all chains
PRIOR_DRAWS = 100
_PREDICTING = 256  # draws, over all chains
_REPEATS = 16  # labels from each of them, for an interval
_ROWS, _DRAWS = 256, 64  # at once

Quantity = Callable[[Any, Any, Any], Any]  # of a NumPyro distribution, the labels and a key; rows on its last axis


def _mean(law: Any, y: Any, key: Any) -> Any:
    return jnp.broadcast_to(law.mean, y.shape)


def _labels(law: Any, y: Any, key: Any) -> Any:
    return law.sample(key, (_REPEATS,))


def _fit_and_label(law: Any, y: Any, key: Any) -> Any:
    return jnp.stack([law.log_prob(y), law.sample(key)])


@partial(jax.jit, static_argnums=(0, 1))
def _block(quantity: Quantity, labels: Labels, draws: Any, X: Any, y: Any, seed: Any) -> Any:
    keys = jax.random.split(jax.random.key(seed), _DRAWS)
    return jax.vmap(lambda draw, key: quantity(labels(draw, X), y, key))(draws, keys)


def _by_rows(quantity: Quantity, labels: Labels, draws: Draws, X: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
    """Arrays of shape (draw, ..., row), a few rows at a time. float64 keeps the digits of an uncentred column."""
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    count, rng = len(next(iter(flat.values()))), np.random.default_rng(0)
    with jax.enable_x64(True):
        # Padded by repetition, so that one shape is compiled.
        batches = [
            jax.device_put(
                {name: values[(first + np.arange(_DRAWS)) % count].astype(float) for name, values in flat.items()}
            )
            for first in range(0, count, _DRAWS)
        ]
    for first in range(0, len(X), _ROWS):
        rows = (first + np.arange(_ROWS)) % len(X)
        data = X[rows].astype(float), y[rows].astype(float)
        with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
            parts = [_block(quantity, labels, batch, *data, rng.integers(2**31)) for batch in batches]
        yield np.concatenate(parts)[:count, ..., : len(X) - first]


def _thinned(draws: Draws, most: int) -> tuple[Draws, np.ndarray]:
    chains, count = next(iter(draws.values())).shape[:2]
    kept = spaced(count, most // chains)
    return {name: values[:, kept] for name, values in draws.items()}, kept


def predict(labels: Labels, draws: Draws, X: np.ndarray) -> np.ndarray:
    blocks = _by_rows(_mean, labels, _thinned(draws, _PREDICTING)[0], X, np.zeros(len(X)))
    return np.concatenate([np.empty(0), *(block.mean(axis=0) for block in blocks)])


def quantiles(labels: Labels, draws: Draws, X: np.ndarray, levels: list[float]) -> np.ndarray:
    """Of a fresh label at each row, with shape (level, row)."""
    blocks = _by_rows(_labels, labels, _thinned(draws, _PREDICTING)[0], X, np.zeros(len(X)))
    return np.hstack([np.empty((len(levels), 0)), *(np.quantile(block, levels, axis=(0, 1)) for block in blocks)])


def pointwise_groups(labels: Labels, posterior: Draws, prior: Draws, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """ArviZ's groups that have a value for each row, under the name `y`.

    Of a larger table they hold a sample of the rows that depends on n alone, so that models can be compared on it.
    """
    rows = some_rows(len(y), MAX_ROWS)
    X, y = X[rows], y[rows].astype(float)
    # float32 halves the file, unless the labels' offset would take its digits.
    dtype = np.float32 if abs(y.mean()) < 100 * y.std() else np.float64

    def datasets(draws: Draws) -> list[xr.Dataset]:
        draws, kept = _thinned(draws, MAX_DRAWS)
        shape = (*next(iter(draws.values())).shape[:2], len(y))
        found, first = [np.empty(shape, np.float32), np.empty(shape, dtype)], 0
        for block in _by_rows(_fit_and_label, labels, draws, X, y):
            for index, whole in enumerate(found):
                with np.errstate(over="ignore"):  # a draw from a wide prior
                    whole.reshape(-1, len(y))[:, first : first + _ROWS] = block[:, index]
            first += _ROWS
        coords = {"chain": np.arange(shape[0]), "draw": kept, "row": rows}
        return [xr.Dataset({"y": (tuple(coords), values)}, coords) for values in found]

    groups = dict(zip(("log_likelihood", "posterior_predictive"), datasets(posterior), strict=True))
    groups["observed_data"] = xr.Dataset({"y": ("row", y)}, {"row": rows})
    return groups | ({"prior_predictive": datasets(prior)[1]} if prior else {})
