"""What `infer` asks of a model. A `Model` and a NumPyro function each answer in their own way."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_fl.mcmc import Draws
from bayes_fl.verdict import Finding

PROBES = 16  # the first so many probes must each have a good R-hat and ESS
# The name in a result of each series that every model has.
MONITORS = {"total_log_likelihood": "log_likelihood", "prediction": "prediction"}

Arrays = dict[str, np.ndarray]
# From one draw and some inputs to the NumPyro distribution of their labels.
Labels = Callable[[dict[str, Any], Any], Any]


class Named(NamedTuple):
    """Draws in the user's units, each of shape (chain, draw, ...)."""

    shown: Draws  # those worth a summary, which are ArviZ's `posterior`
    predictor: Draws  # the further ones that a prediction needs


class Sampled(Protocol):
    """A model with its data. A *point* is a flat vector of its unknowns."""

    labels: Any  # what a result predicts with: `Labels`, or the user's function
    y: np.ndarray  # the labels, in the user's units
    has_discrete_labels: bool  # such as classes or counts
    probes: np.ndarray  # the rows whose predictions are recorded
    outputs: tuple[int, ...]  # the shape of one row's prediction
    watched: tuple[str, ...]  # the scalars among what `watch` returns
    unwatched: tuple[str, ...]  # a user's unknowns that are arrays
    doubts: tuple[Finding, ...]  # those that are known before any draw
    axes: dict[str, tuple[str, ...]]  # their names, for those unknowns that have any
    work: float  # of one gradient, in multiplications

    def settings(self) -> dict[str, Any]:
        """Return JSON values that tell this model from another."""

    def watch(self, records: np.ndarray) -> Draws:
        """Return the `log_likelihood`, the `prediction` at each probe, and what is `watched`."""

    def name(self, points: np.ndarray) -> Named:
        """Return the unknowns at these points by name."""

    def prior(self, count: int, rng: np.random.Generator) -> Named:
        """Return one chain of draws from the prior."""

    def pointwise(self, draws: Draws, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the log likelihood and a fresh label at these rows, as (draw, entry, some rows).

        The first entry is the log likelihood, and the others are the label's values.
        """


class SharedTarget(Sampled, Protocol):
    """One whose chains all move in the same coordinates, which `warm_up` finds."""

    def start(self, start: Any, chains: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        """Return a point for each chain, and a label that says what they are."""

    def coordinates(self, points: np.ndarray) -> Arrays:
        """Return those in which the posterior has unit scale near points (chain, draw, unknown)."""

    def target(self, coordinates: Arrays) -> Any:
        """Return a `Target` with a method `position(point)`, and records for `split_records`."""


def split_records(records: np.ndarray, sampled: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the points, the log likelihoods and the predictions at the probes, in float64."""
    records = records.astype(float)
    shape = (len(sampled.probes), *sampled.outputs)
    size = math.prod(shape)
    predictions = records[..., -size:].reshape(*records.shape[:-1], *shape)
    return records[..., : -size - 1], records[..., -size - 1], predictions
