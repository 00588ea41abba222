"""What each draw says of each row: predictions, ArviZ's groups, and the leave-one-out estimate.

Memory does not grow with the rows. `Labels` are run on padded blocks of them, which suits only our
own networks, since those treat each row by itself.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import logsumexp, softmax

from bayes_fl.inference._sampled import Labels
from bayes_fl.inference.numpyro import PREDICTING, REPEATS, thinned
from bayes_fl.inference.tables import some_rows
from bayes_fl.mcmc import Draws
from bayes_fl.numerics import COMPILER_OPTIONS
from bayes_fl.verdict import Finding

MAX_ROWS = 10_000  # in ArviZ's groups
MAX_DRAWS = 1000  # in them, over all chains
PRIOR_DRAWS = 100
_ROWS = 256  # in one compiled call
_DRAWS = 64
_OF_LABELS = ("observed_data", "posterior_predictive", "prior_predictive")

_LOO_DRAWS = 32  # the fewest
# The share of the rows whose Pareto shape may pass its limit, as a few of many do by chance.
_TOLERATED = 0.01
_NO_MEAN = 1.0  # a shape with which even one row's weights can ruin the sum

# It takes the labels' NumPyro distribution, the labels and a key, and has the rows on its last
# axis.
Quantity = Callable[[Any, Any, Any], Any]
Pointwise = Callable[[Draws, np.ndarray], Iterator[np.ndarray]]  # as `Sampled.pointwise`


def row_law(law: Any) -> Any:
    """Return the NumPyro distribution in which all the outputs of a row are one label."""
    return law.to_event(len(law.batch_shape) - 1)


def _mean(law: Any, y: Any, key: Any) -> Any:
    """Return each target's mean, or the probability of each class of a softmax."""
    if isinstance(law, dist.CategoricalLogits):
        return law.probs.T
    return jnp.broadcast_to(law.mean, law.shape()).T


def _labels(law: Any, y: Any, key: Any) -> Any:
    return jnp.moveaxis(law.sample(key, (REPEATS,)), 1, -1)


def _fit_and_label(law: Any, y: Any, key: Any) -> Any:
    observed = y.astype(int) if isinstance(law, dist.CategoricalLogits) else y
    return jnp.vstack([law.log_prob(observed), law.sample(key).T])


@partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def _block(quantity: Quantity, labels: Labels, draws: Any, X: Any, y: Any, seed: Any) -> Any:
    keys = jax.random.split(jax.random.key(seed), _DRAWS)
    return jax.vmap(lambda draw, key: quantity(labels(draw, X), y, key))(draws, keys)


def _by_rows(
    quantity: Quantity, labels: Labels, draws: Draws, X: np.ndarray, y: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the quantity as (draw, ..., row), a few rows at a time.

    It is in float64, which keeps the digits of an uncentred column. A short batch repeats its
    draws or rows, so that one shape is compiled.
    """
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    count = len(next(iter(flat.values())))
    rng = np.random.default_rng(0)

    def batch_from(first: int) -> Any:
        chosen = (first + np.arange(_DRAWS)) % count
        with jax.enable_x64(True):
            return jax.device_put({name: flat[name][chosen].astype(float) for name in flat})

    batches = [batch_from(first) for first in range(0, count, _DRAWS)]
    for first in range(0, len(X), _ROWS):
        rows = (first + np.arange(_ROWS)) % len(X)
        data = X[rows].astype(float), y[rows].astype(float)
        with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
            parts = [_block(quantity, labels, one, *data, rng.integers(2**31)) for one in batches]
        yield np.concatenate(parts)[:count, ..., : len(X) - first]


class Predictor(NamedTuple):
    """Predicts new rows from the draws of a `Model`."""

    labels: Labels
    draws: Draws

    def mean(self, X: np.ndarray) -> np.ndarray:
        """Return the posterior mean of the label, with the shape (row,) or (row, output)."""
        means = [block.mean(axis=0) for block in self._blocks(_mean, X)]
        return np.concatenate([np.empty((*self._outputs, 0)), *means], axis=-1).T

    def quantiles(self, X: np.ndarray, levels: list[float]) -> np.ndarray:
        """Return those of a fresh label, with the shape (level, row) or (level, row, output)."""
        parts = [np.quantile(block, levels, axis=(0, 1)) for block in self._blocks(_labels, X)]
        of_no_rows = np.empty((len(levels), *self._outputs, 0))
        return np.moveaxis(np.concatenate([of_no_rows, *parts], axis=-1), -1, 1)

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log of each label's mean density over the draws."""
        draws, _ = thinned(self.draws, PREDICTING)
        blocks = _by_rows(_fit_and_label, self.labels, draws, X, y)
        means = [logsumexp(block[:, 0], axis=0) - np.log(len(block)) for block in blocks]
        return np.concatenate([np.empty(0), *means])

    @property
    def _outputs(self) -> tuple[int, ...]:
        return self.draws["intercept"].shape[2:]

    def _blocks(self, quantity: Quantity, X: np.ndarray) -> Iterator[np.ndarray]:
        draws, _ = thinned(self.draws, PREDICTING)
        return _by_rows(quantity, self.labels, draws, X, np.zeros(len(X)))


def fits_and_labels(
    labels: Labels, X: np.ndarray, y: np.ndarray, draws: Draws, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the log likelihood and a fresh label at these rows, as `Sampled.pointwise` does."""
    return _by_rows(_fit_and_label, labels, draws, X[rows], y[rows])


def pointwise_groups(
    labels: Labels, posterior: Draws, prior: Draws, X: np.ndarray, y: np.ndarray
) -> dict[str, Any]:
    """Return ArviZ's groups that have a value for each row, under the name `y`."""
    pointwise = partial(fits_and_labels, labels, X, y)
    fits, replicates = row_datasets(pointwise, posterior, y)
    groups = {
        "log_likelihood": fits,
        "posterior_predictive": replicates,
        "observed_data": observed_data(y),
    }
    if prior:
        _, groups["prior_predictive"] = row_datasets(pointwise, prior, y)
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
    """Return the labels. Of a large table it has rows that depend on n alone, for comparisons."""
    rows = some_rows(len(y), MAX_ROWS)
    return xr.Dataset({"y": (label_axes("row", y), y[rows].astype(float))}, _label_coords(rows, y))


def label_axes(first: str, y: np.ndarray) -> tuple[str, ...]:
    """Return the names of the labels' axes, of which the `first` counts the rows."""
    return (first, "output")[: y.ndim]


def _label_coords(rows: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    return {"row": rows} if y.ndim == 1 else {"row": rows, "output": np.arange(y.shape[1])}


def row_datasets(
    pointwise: Pointwise, draws: Draws, y: np.ndarray
) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the log likelihood and a fresh label, for the rows of `observed_data`."""
    rows = some_rows(len(y), MAX_ROWS)
    draws, kept = thinned(draws, MAX_DRAWS)
    chains = len(next(iter(draws.values())))
    # float32 halves the file, unless the labels' offset would take its digits.
    has_offset = np.any(abs(y.mean(axis=0, dtype=float)) >= 100 * y.std(axis=0, dtype=float))
    fits = np.empty((chains, len(kept), len(rows)), np.float32)
    labels = np.empty((*fits.shape, *y.shape[1:]), np.float64 if has_offset else np.float32)
    first = 0
    for block in pointwise(draws, rows):
        last = first + block.shape[-1]
        with np.errstate(over="ignore"):  # a draw from a wide prior
            fits[..., first:last] = block[:, 0].reshape(chains, len(kept), -1)
            fresh = block[:, 1:].swapaxes(1, 2)
            labels[:, :, first:last] = fresh.reshape(chains, len(kept), -1, *y.shape[1:])
        first = last
    coords = {"chain": np.arange(chains), "draw": kept}
    of_fits = coords | {"row": rows}
    of_labels = coords | _label_coords(rows, y)
    return (
        xr.Dataset({"y": (tuple(of_fits), fits)}, of_fits),
        xr.Dataset({"y": (tuple(of_labels), labels)}, of_labels),
    )


class LeaveOneOut(NamedTuple):
    """The log predictive density of each row left out in turn, summed, if there is one."""

    elpd: float | None = None
    se: float | None = None
    doubts: tuple[Finding, ...] = ()


def pareto_limit(draws: int) -> float:
    """Return ArviZ's largest shape of a row's importance weights for which these draws suffice."""
    return min(1 - 1 / float(np.log10(draws)), 0.7)


def leave_one_out(log_likelihood: np.ndarray, n: int) -> LeaveOneOut:
    """Return the sum over n rows by ArviZ's PSIS, from some of them as (chain, draw, row)."""
    draws = log_likelihood[..., 0].size
    if draws < _LOO_DRAWS:
        return LeaveOneOut()
    with np.errstate(all="ignore"):
        of_rows = [_one_row(row.astype(float)) for row in np.moveaxis(log_likelihood, 2, 0)]
    pointwise, shapes = np.transpose(of_rows)
    failed = np.sum(~np.isfinite(pointwise))
    if failed:
        sentence = f"there is no elpd_loo: the log likelihood of {failed:,} rows is not finite"
        return LeaveOneOut(doubts=(Finding("incomplete", sentence),))

    limit = pareto_limit(draws)
    unreliable = int(np.sum(shapes > limit))
    doubts = []
    if unreliable > _TOLERATED * len(shapes) or shapes.max() > _NO_MEAN:
        sentence = f"{unreliable:,} of {len(shapes):,} rows have a Pareto shape above {limit:.2g}"
        doubts.append(Finding("pareto", f"elpd_loo may be too high: {sentence}"))
    se = pointwise.std() / np.sqrt(len(shapes))
    return LeaveOneOut(n * float(pointwise.mean()), n * float(se), tuple(doubts))


def _one_row(log_likelihood: np.ndarray) -> tuple[float, float]:
    """Return a row's estimate, and the shape of its weights' tail."""
    with suppress(ValueError):
        elpd, shape, _ = array_stats.loo(log_likelihood, chain_axis=0, draw_axis=1)
        if np.isfinite(elpd) and np.isfinite(shape):
            return float(elpd), float(shape)
    # No tail can be fitted to weights that tie, as those of a masked or a certain row do.
    weights = softmax(-log_likelihood)
    is_even = np.sum(weights**2) < 2 / weights.size
    unsmoothed = np.log(weights.size) - logsumexp(-log_likelihood)
    return float(unsmoothed), 0.0 if is_even else _NO_MEAN
