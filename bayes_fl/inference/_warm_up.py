"""Finding the coordinates of a run: short runs, each in the coordinates that the one before suggests."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_fl.inference._options import Options
from bayes_fl.inference._precision import SMALL_NOISE, NeedsFloat64, noise_share
from bayes_fl.inference._sampled import Arrays, Sampled, split_records
from bayes_fl.mcmc import Observables, run_chains
from bayes_fl.verdict import Finding

_STAGES = (1, 2, 4)  # their shares of the gradients
_GRADIENTS = 4200  # of each chain, over all stages; at most a quarter of the budget
_POOLED_SHARES = 2  # pooled chains fit the same coordinates, so each needs only a part of that
_MAX_STRETCH = 8.0
_FALL = 2.0  # of a small noise variance in one stage, after which the last stage is repeated
_PREFIX = "coordinates/"
_NEVER = Finding("too_short", "a stage of the warm-up spends its whole share")


class WarmUp(NamedTuple):
    coordinates: Arrays
    points: np.ndarray  # the last of each chain
    stretch: float  # how much wider the posterior is than these coordinates suggest
    gradients: int

    def arrays(self) -> Arrays:
        """For a checkpoint."""
        own = {name: np.asarray(getattr(self, name)) for name in self._fields[1:]}
        return own | {_PREFIX + name: values for name, values in self.coordinates.items()}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "WarmUp":
        coordinates = {
            name.removeprefix(_PREFIX): arrays[name] for name in arrays if name.startswith(_PREFIX)
        }
        return WarmUp(
            coordinates, arrays["points"], float(arrays["stretch"]), int(arrays["gradients"])
        )


@jax.jit
def _positions(target: Any, points: np.ndarray) -> jax.Array:
    return target.position(points)


def positions(target: Any, points: np.ndarray, dtype: str) -> np.ndarray:
    with jax.enable_x64(dtype == "float64"):
        return np.array([_positions(target, point.astype(dtype)) for point in points], float)


def warm_up(
    sampled: Sampled,
    points: np.ndarray,
    options: Options,
    rng: np.random.Generator,
    report: Callable[[float, str], None],
) -> WarmUp:
    wanted = max(2 * _GRADIENTS, options.chains * _GRADIENTS // _POOLED_SHARES)
    total = min(wanted, (options.budget or 0) // 4)
    coordinates, stretch, gradients = sampled.coordinates(points[:, None]), 1.0, 0
    shares = list(_STAGES)
    noise = np.inf
    while shares:
        share = shares.pop(0)
        report(gradients / max(total, 1), f"fitting the coordinates, {gradients:,} gradients")
        target = sampled.target(coordinates)
        observables = Observables(
            sampled.watch, (), lambda draws: [_NEVER], lambda draws, fixed=stretch: fixed
        )  # type: ignore[misc]
        stage = replace(options, budget=max(1, total * share // sum(_STAGES)))
        state, _ = run_chains(
            target,
            positions(target, points, options.dtype),
            observables,
            stage,
            rng,
            stretch=stretch,
        )
        drawn = split_records(state.trace.arrays["weights"], len(sampled.probes))[0]
        coordinates, points, gradients = (
            sampled.coordinates(drawn),
            drawn[:, -1],
            gradients + state.gradients,
        )
        stretch = _spread(sampled.target(coordinates), drawn, options.dtype)

        earlier_noise = noise
        noise = noise_share(sampled, state.trace.arrays["weights"])
        if options.tries_float32 and noise < SMALL_NOISE:
            raise NeedsFloat64
        # A small noise is reached in steps, and coordinates suit only one level of noise.
        is_falling = noise < min(SMALL_NOISE, earlier_noise / _FALL)
        if is_falling and not shares and gradients < (options.budget or 0) / 2:
            shares.append(share)
    return WarmUp(coordinates, points, stretch, gradients)


def _spread(target: Any, drawn: np.ndarray, dtype: str) -> float:
    """The root mean square of how far each coordinate ranges within a chain."""
    variances = np.mean([positions(target, chain, dtype).var(axis=0) for chain in drawn], axis=0)
    return float(np.clip(np.sqrt(np.mean(np.minimum(variances, _MAX_STRETCH**2))), 1, _MAX_STRETCH))
