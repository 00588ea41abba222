"""What `infer` asks of a model. A `Model` and a user's NumPyro function each answer in their own way."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_fl.mcmc import Draws
from bayes_fl.verdict import Finding

PROBES = 16  # rows of the data whose predictions must each have a good R-hat and ESS
POOLED_PROBES = 64  # those and further ones, over which the scatter between chains is averaged
MONITORS = {
    "total_log_likelihood": "log_likelihood",
    "prediction": "prediction",
}  # in the result: as watched

Arrays = dict[str, np.ndarray]
Labels = Callable[
    [dict[str, Any], Any], Any
]  # one draw and some inputs -> the NumPyro distribution of their labels


class Named(NamedTuple):
    """Draws in the user's units, each of shape (chain, draw, ...)."""

    shown: Draws  # those worth a summary, which are ArviZ's `posterior`
    predictor: Draws  # the further ones that a prediction needs


class Sampled(Protocol):
    """A model with its data. A *point* is a flat vector of its unknowns, whatever coordinates a chain moves in."""

    labels: Any  # what a result predicts with: `Labels`, or the user's function
    y: np.ndarray  # the labels, in the user's units
    has_discrete_labels: bool  # such as classes or counts
    probes: np.ndarray  # the rows whose predictions are recorded
    watched: tuple[str, ...]  # the scalars among what `watch` returns
    unwatched: tuple[str, ...]  # a user's unknowns that are arrays
    doubts: tuple[Finding, ...]  # those that are known before any draw
    axes: dict[str, tuple[str, ...]]  # their names, for those unknowns that have any
    work: float  # of one gradient, in multiplications

    def settings(self) -> dict[str, Any]:
        """JSON values that tell this model from another."""

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """A point for each chain, and a label that says what they are."""

    def coordinates(self, points: np.ndarray) -> Arrays:
        """Those in which the posterior has about unit scale, from points of shape (chain, draw, unknown)."""

    def target(self, coordinates: Arrays) -> Any:
        """A `Target` with a method `position(point)`. It records the point, the log likelihood and the probes."""

    def watch(self, records: np.ndarray) -> Draws:
        """The `log_likelihood`, the `prediction` at each probe, and the hyperparameters, in the user's units."""

    def name(self, points: np.ndarray) -> Named: ...

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        """One chain of draws from the prior."""

    def pointwise(self, draws: Draws, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The log likelihood and a fresh label at these rows, in blocks of shape (draw, 2, some rows)."""


def split_records(records: np.ndarray, probes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, log likelihoods and predictions, in float64."""
    records = records.astype(float)
    return records[..., : -probes - 1], records[..., -probes - 1], records[..., -probes:]
