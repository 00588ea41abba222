"""One chain whose target may change as it goes, so that its step never stops adapting."""

from typing import Any

import numpy as np

from bayes_fl.mcmc._kernels import Chain
from bayes_fl.mcmc._loop import Target, advance, chunk_size, new_chain
from bayes_fl.mcmc._tuning import MAX_STEP, Tuning, step_change


class Walker:
    """The step stays between the `steps`. Its corrections fade after `fade_after` chunks."""

    def __init__(
        self,
        sampler: str,
        tuning: Tuning,
        rng: np.random.Generator,
        steps: tuple[float, float] = (0, MAX_STEP),
        fade_after: float = np.inf,
    ) -> None:
        self._sampler, self._rng, self._steps, self._fade_after = sampler, rng, steps, fade_after
        self.tuning, self.gradients, self.divergences = tuning, 0, 0

    @property
    def logdensity(self) -> float:
        """After its last walk."""
        return float(self._chain.logdensity)

    def place(self, position: np.ndarray, dtype: str) -> None:
        self._chain = new_chain(position, dtype, self._rng)

    def walk(self, target: Target, draws: int) -> np.ndarray:
        """The records of the next draws, made in chunks."""
        size, chunks = chunk_size(self._chain.position.size), []
        for left in range(draws, 0, -size):
            seed = self._rng.integers(2**32, size=2, dtype=np.uint32)
            chunks.append(self._chunk(target, seed, self._rng.random(size), min(size, left)))
        return np.concatenate(chunks)

    def walk_from(self, position: np.ndarray, target: Target, draws: int) -> Any:
        """The records of one short chunk in float32 from a new position, for a target whose shape may have changed."""
        self.place(position, "float32")
        seed = np.array([0, self._rng.integers(2**32)], np.uint32)
        return self._chunk(target, seed, np.random.default_rng(seed).random(draws), draws)

    def _chunk(self, target: Target, seed: np.ndarray, jitters: np.ndarray, draws: int) -> Any:
        chain, tuning = Chain._make([*self._chain[:2], None, None]), self.tuning
        self._chain, records, stats = advance(
            self._sampler, target, chain, tuning.of_chain(0), seed, jitters, range(draws)
        )
        self.gradients += int(stats["n_steps"].sum())
        self.divergences += int(stats["diverging"].sum())
        change = step_change(self._sampler, chain.position.size, stats)[0] / max(
            1, (tuning.rounds - self._fade_after) / 2
        )
        step_size = float(np.clip(tuning.step_size * float(np.exp(change)), *self._steps))
        self.tuning = tuning._replace(step_size=step_size, rounds=tuning.rounds + 1)
        return records
