"""Finding the coordinates of a run: short runs, each in those that the one before suggests.

The warm-up also shows whether the noise is too small for float32, which is known only once the
model fits the data.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_fl.inference._model import InferOptions
from bayes_fl.inference._sampled import Arrays, SharedTarget, split_records
from bayes_fl.mcmc import Observables, RunState, WholeBudget, run_chains
from bayes_fl.search import MIN_NOISE

SMALL_NOISE = 10 * MIN_NOISE  # of the labels' variance
_STAGES = (1, 2, 4)  # their shares of the gradients
_GRADIENTS = 4200  # of each chain, over all stages; at most a quarter of the budget
_POOLED_SHARES = 2  # pooled chains fit the same coordinates, so each needs only a part of that
_MAX_STRETCH = 8.0
_FALL = 2.0  # of a small noise variance in one stage, after which the last stage is repeated
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_PREFIX = "coordinates/"


class NeedsFloat64(Exception):
    """Ends a run in float32 whose precision was left to `infer`, so that it starts again."""


class WarmUp(NamedTuple):
    coordinates: Arrays
    points: np.ndarray  # the last of each chain
    stretch: float  # how much wider the posterior is than these coordinates suggest
    gradients: int

    def arrays(self) -> Arrays:
        """Return it as a checkpoint holds it."""
        own = {name: np.asarray(getattr(self, name)) for name in ("points", "stretch", "gradients")}
        return own | {_PREFIX + name: values for name, values in self.coordinates.items()}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "WarmUp":
        """Return the warm-up whose `arrays` are among these."""
        names = [name for name in arrays if name.startswith(_PREFIX)]
        return WarmUp(
            coordinates={name.removeprefix(_PREFIX): arrays[name] for name in names},
            points=arrays["points"],
            stretch=float(arrays["stretch"]),
            gradients=int(arrays["gradients"]),
        )


@jax.jit
def _position(target: Any, point: np.ndarray) -> jax.Array:
    return target.position(point)


def positions(target: Any, points: np.ndarray, dtype: str) -> np.ndarray:
    """Return the points in the target's coordinates."""
    with jax.enable_x64(dtype == "float64"):
        return np.array([_position(target, point.astype(dtype)) for point in points], float)


def warm_up(
    sampled: SharedTarget,
    points: np.ndarray,
    options: InferOptions,
    rng: np.random.Generator,
    report: Callable[[float, str], None],
) -> WarmUp:
    """Return the coordinates for chains that begin at these points, and where they then stand."""
    budget = options.budget or 0
    wanted = max(2 * _GRADIENTS, options.chains * _GRADIENTS // _POOLED_SHARES)
    total = min(wanted, budget // 4)
    warm = WarmUp(sampled.coordinates(points[:, None]), points, stretch=1.0, gradients=0)
    shares = list(_STAGES)
    noise = np.inf
    while shares:
        share = shares.pop(0)
        status = f"fitting the coordinates, {warm.gradients:,} gradients"
        report(warm.gradients / max(total, 1), status)
        stage = replace(options, budget=max(1, total * share // sum(_STAGES)))
        state = _run_stage(sampled, warm, stage, rng)
        records = state.trace.arrays["weights"]
        drawn, _, _ = split_records(records, sampled)
        coordinates = sampled.coordinates(drawn)
        stretch = _spread(sampled.target(coordinates), drawn, options.dtype)
        warm = WarmUp(coordinates, drawn[:, -1], stretch, warm.gradients + state.gradients)

        earlier_noise = noise
        noise = _noise_share(sampled, records)
        if options.tries_float32 and noise < SMALL_NOISE:
            raise NeedsFloat64
        # A small noise is reached in steps, and coordinates suit only one level of noise.
        is_falling = noise < min(SMALL_NOISE, earlier_noise / _FALL)
        if is_falling and not shares and warm.gradients < budget / 2:
            shares.append(share)
    return warm


def _run_stage(
    sampled: SharedTarget, warm: WarmUp, options: InferOptions, rng: np.random.Generator
) -> RunState:
    target = sampled.target(warm.coordinates)
    start = positions(target, warm.points, options.dtype)
    observables = Observables(sampled.watch, watched=(), stretch=lambda draws: warm.stretch)
    schedule = WholeBudget(observables, options)
    state, _ = run_chains(
        target, start, observables, options, rng, schedule=schedule, stretch=warm.stretch
    )
    return state


def _spread(target: Any, drawn: np.ndarray, dtype: str) -> float:
    """Return the root mean square of how far each coordinate ranges within a chain."""
    variances = np.mean([positions(target, chain, dtype).var(axis=0) for chain in drawn], axis=0)
    return float(np.clip(np.sqrt(np.mean(np.minimum(variances, _MAX_STRETCH**2))), 1, _MAX_STRETCH))


def usual_variance(y: np.ndarray) -> np.ndarray:
    """Return each target's variance without the far outliers that heavy tails allow."""
    clipped = np.clip(y, *np.quantile(y, [0.1, 0.9], axis=0)).var(axis=0)
    return np.where(clipped > 0, clipped, y.var(axis=0)).astype(float)


def _noise_share(sampled: SharedTarget, records: np.ndarray) -> float:
    """Return the share of the labels' variance that the last draw of each chain leaves.

    It is taken from the residuals at the probes, so the model need not have a parameter for its
    noise. Of several targets the least counts. Discrete labels have no such noise, and give 1.
    """
    if sampled.has_discrete_labels:
        return 1.0
    residuals = sampled.watch(records[:, -1:])["prediction"] - sampled.y[sampled.probes]
    noise_vars = np.median(residuals**2, axis=(0, 1, 2)) / _MEDIAN_SQUARE
    return float(np.min(noise_vars / usual_variance(sampled.y)))
