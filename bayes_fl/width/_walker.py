"""One chain with swap moves, under springs that the caller moves."""

import jax
import numpy as np

from bayes_fl.posterior._density import Target
from bayes_fl.posterior._kernels import Chain, Stats, advance, buffer_size
from bayes_fl.posterior._springs import Springs
from bayes_fl.posterior._student import Units
from bayes_fl.posterior._tuning import MAX_STEP, Tuning, step_change

_ADAPTING = 8  # calls with full corrections of the step; later ones fade


class Walker:
    def __init__(
        self, sampler: str, units: Units, target: Target, rows: np.ndarray, tuning: Tuning, rng: np.random.Generator
    ) -> None:
        self._sampler, self._units, self._target, self._rng = sampler, units, target, rng
        self.tuning, self.gradients, self.divergences = tuning, 0, 0
        self._dtype = target.readouts.dtype
        momentum = rng.standard_normal(rows.shape)
        # Every draw begins with swaps, after which the density and its gradient are computed anew.
        parts = np.asarray(target.from_rows) @ rows, momentum / np.linalg.norm(momentum), 0.0, np.zeros(rows.shape)
        self._chain = Chain(*(np.asarray(part, self._dtype) for part in parts))  # type: ignore[arg-type]

    def walk(self, springs: Springs, draws: int) -> np.ndarray:
        """Each feature's hold in each of the next draws."""
        size = buffer_size(self._chain.position.size)
        return np.concatenate([self._advance(springs, min(size, left), size) for left in range(draws, 0, -size)])

    def _advance(self, springs: Springs, draws: int, size: int) -> np.ndarray:
        seed, jitters = self._rng.integers(2**32, size=2, dtype=np.uint32), self._rng.random(size).astype(self._dtype)
        settings = np.array([self.tuning.step_size, self.tuning.length], self._dtype)
        arguments = self._target._replace(springs=springs), self._chain, seed, np.int32(0), jitters, np.int32(draws)
        with jax.enable_x64(self._dtype == np.float64):
            self._chain, rows, table = jax.device_get(advance(self._sampler, self._units, True, *arguments, *settings))
        stats = dict(zip(Stats._fields, table[:draws].T, strict=True))
        self.gradients += int(stats["n_steps"].sum())
        self.divergences += int(stats["diverging"].sum())
        change = step_change(self._sampler, rows[0].size, stats)[0] / max(1, (self.tuning.rounds - _ADAPTING) / 2)
        step_size = min(MAX_STEP, self.tuning.step_size * float(np.exp(change)))
        self.tuning = self.tuning._replace(step_size=step_size, rounds=self.tuning.rounds + 1)
        return springs.holds(rows[:draws]).astype(float)
