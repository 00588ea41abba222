"""What each draw says of each row: predictions, intervals, and ArviZ's groups. Memory does not grow with the rows.

`Labels` are run on padded blocks of rows, which suits only our own networks: they treat each row by itself.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from bayes_fl.inference._sampled import Labels
from bayes_fl.inference.numpyro import PREDICTING, REPEATS, thinned
from bayes_fl.inference.tables import some_rows
from bayes_fl.mcmc import Draws
from bayes_fl.numerics import COMPILER_OPTIONS

MAX_ROWS, MAX_DRAWS = 10_000, 1000  # in ArviZ's groups; the draws are over all chains
PRIOR_DRAWS = 100
_ROWS, _DRAWS = 256, 64  # at once
_OF_LABELS = ("observed_data", "posterior_predictive", "prior_predictive")

Quantity = Callable[
    [Any, Any, Any], Any
]  # of a NumPyro distribution, the labels and a key; rows on its last axis
Pointwise = Callable[[Draws, np.ndarray], Iterator[np.ndarray]]  # as `Sampled.pointwise`


def _mean(law: Any, y: Any, key: Any) -> Any:
    return jnp.broadcast_to(law.mean, y.shape)


def _labels(law: Any, y: Any, key: Any) -> Any:
    return law.sample(key, (REPEATS,))


def _fit_and_label(law: Any, y: Any, key: Any) -> Any:
    return jnp.stack([law.log_prob(y), law.sample(key)])


@partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def _block(quantity: Quantity, labels: Labels, draws: Any, X: Any, y: Any, seed: Any) -> Any:
    keys = jax.random.split(jax.random.key(seed), _DRAWS)
    return jax.vmap(lambda draw, key: quantity(labels(draw, X), y, key))(draws, keys)


def _by_rows(
    quantity: Quantity, labels: Labels, draws: Draws, X: np.ndarray, y: np.ndarray
) -> Iterator[np.ndarray]:
    """Arrays of shape (draw, ..., row), a few rows at a time. float64 keeps the digits of an uncentred column."""
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    count, rng = len(next(iter(flat.values()))), np.random.default_rng(0)
    with jax.enable_x64(True):
        # Padded by repetition, so that one shape is compiled.
        batches = [
            jax.device_put(
                {
                    name: values[(first + np.arange(_DRAWS)) % count].astype(float)
                    for name, values in flat.items()
                }
            )
            for first in range(0, count, _DRAWS)
        ]
    for first in range(0, len(X), _ROWS):
        rows = (first + np.arange(_ROWS)) % len(X)
        data = X[rows].astype(float), y[rows].astype(float)
        with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
            parts = [
                _block(quantity, labels, batch, *data, rng.integers(2**31)) for batch in batches
            ]
        yield np.concatenate(parts)[:count, ..., : len(X) - first]


class Predictor(NamedTuple):
    labels: Labels
    draws: Draws

    def mean(self, X: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [np.empty(0), *(block.mean(axis=0) for block in self._blocks(_mean, X))]
        )

    def quantiles(self, X: np.ndarray, levels: list[float]) -> np.ndarray:
        """Of a fresh label at each row, with shape (level, row)."""
        parts = [np.quantile(block, levels, axis=(0, 1)) for block in self._blocks(_labels, X)]
        return np.hstack([np.empty((len(levels), 0)), *parts])

    def _blocks(self, quantity: Quantity, X: np.ndarray) -> Iterator[np.ndarray]:
        return _by_rows(
            quantity, self.labels, thinned(self.draws, PREDICTING)[0], X, np.zeros(len(X))
        )


def fits_and_labels(
    labels: Labels, X: np.ndarray, y: np.ndarray, draws: Draws, rows: np.ndarray
) -> Iterator[np.ndarray]:
    return _by_rows(_fit_and_label, labels, draws, X[rows], y[rows])


def pointwise_groups(
    labels: Labels, posterior: Draws, prior: Draws, X: np.ndarray, y: np.ndarray
) -> dict[str, Any]:
    """ArviZ's groups that have a value for each row, under the name `y`."""
    pointwise = partial(fits_and_labels, labels, X, y)
    fits, replicates = row_datasets(pointwise, posterior, y)
    groups = {
        "log_likelihood": fits,
        "posterior_predictive": replicates,
        "observed_data": observed_data(y),
    }
    if prior:
        groups["prior_predictive"] = row_datasets(pointwise, prior, y)[1]
    return with_integer_labels(groups) if _draws_integers(labels, posterior, X) else groups


def _draws_integers(labels: Labels, draws: Draws, X: np.ndarray) -> bool:
    """Return whether the labels' law is discrete, from the type of its samples."""
    draw = {name: values[0, 0] for name, values in draws.items()}
    with jax.numpy_rank_promotion("allow"):
        sample = jax.eval_shape(lambda draw, X: labels(draw, X).sample(jax.random.key(0)), draw, X)
    return sample.dtype.kind == "i"


def with_integer_labels(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Return the groups with their labels as integers, for which ArviZ draws histograms."""
    most = 2**30  # a count from a wide prior can be larger than int32 holds
    return {
        name: group.clip(-most, most).astype(np.int32) if name in _OF_LABELS else group
        for name, group in groups.items()
    }


def observed_data(y: np.ndarray) -> xr.Dataset:
    """Of a larger table it holds a sample of the rows that depends on n alone, so that models can be compared on it."""
    rows = some_rows(len(y), MAX_ROWS)
    return xr.Dataset({"y": ("row", y[rows].astype(float))}, {"row": rows})


def row_datasets(
    pointwise: Pointwise, draws: Draws, y: np.ndarray
) -> tuple[xr.Dataset, xr.Dataset]:
    """The log likelihood and a fresh label, for the rows of `observed_data`."""
    rows = some_rows(len(y), MAX_ROWS)
    draws, kept = thinned(draws, MAX_DRAWS)
    chains = len(next(iter(draws.values())))
    # float32 halves the file, unless the labels' offset would take its digits.
    has_offset = abs(y.mean(dtype=float)) >= 100 * y.std(dtype=float)
    fits = np.empty((chains, len(kept), len(rows)), np.float32)
    labels = np.empty(fits.shape, np.float64 if has_offset else np.float32)
    first = 0
    for block in pointwise(draws, rows):
        last = first + block.shape[-1]
        with np.errstate(over="ignore"):  # a draw from a wide prior
            fits[..., first:last] = block[:, 0].reshape(chains, len(kept), -1)
            labels[..., first:last] = block[:, 1].reshape(chains, len(kept), -1)
        first = last
    coords = {"chain": np.arange(chains), "draw": kept, "row": rows}
    return xr.Dataset({"y": (tuple(coords), fits)}, coords), xr.Dataset(
        {"y": (tuple(coords), labels)}, coords
    )
