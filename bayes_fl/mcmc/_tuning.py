"""Tuning of the step size and the trajectory length.

For long chains, the step adapts after every round of a short warm-up. Afterwards both stay fixed unless the draws show
them to be far off, and any change discards all the draws before it.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc._options import ChainOptions

WARMUP_ROUNDS = 14
_TARGET_ACCEPTANCE = 0.85
# Short chains set their step anew for each stage, so they can aim nearer to the rate that costs least, which is 0.65
# in many dimensions.
_STAGED_ACCEPTANCE = 0.72
# MCLMC has no Metropolis test, and its bias follows the variance of the energy error per dimension.
TARGET_ENERGY_VARIANCE = 3e-4
MAX_ENERGY_VARIANCE = 2 * TARGET_ENERGY_VARIANCE
_BASE_LENGTH = {"hmc": 4.5, "nuts": 0.0, "mclmc": 7.0}
MAX_STEP = 1.2
_EVIDENCE = 12  # draws a chain before the settings are judged


class Tuning(NamedTuple):
    step_size: float
    length: float
    rounds: int = 0
    settled_at: int = 0  # the number of draws made before the last change
    step_factors: tuple[
        float, ...
    ] = ()  # of each chain, if some need a smaller step than the others

    def of_chain(self, index: int) -> tuple[float, float]:
        """Its step and length. However small the step, a draw takes at most twice the steps of the others."""
        factor = self.step_factors[index] if self.step_factors else 1.0
        return self.step_size * factor, self.length * min(1.0, 2 * factor)

    @property
    def warming_up(self) -> bool:
        return self.rounds < WARMUP_ROUNDS


def initial_tuning(options: ChainOptions, dimension: int, stretch: float) -> Tuning:
    guess = 0.6 if options.sampler == "mclmc" else min(0.8, 4 * dimension**-0.25)
    return Tuning(options.step_size or guess, length_for(options.sampler, stretch))


def length_for(sampler: str, stretch: float) -> float:
    return _BASE_LENGTH[sampler] * stretch


def energy_variance(energy_error: np.ndarray, dimension: int) -> float:
    return float(np.mean(np.square(energy_error, dtype=float)) / dimension)


def retune(
    tuning: Tuning,
    options: ChainOptions,
    dimension: int,
    recent: dict[str, np.ndarray],
    stretch: float,
    draws: int,
) -> Tuning:
    """The settings for the next round, from the (chain, draw) statistics since `settled_at`."""
    tuning = tuning._replace(rounds=tuning.rounds + 1)
    change, too_large, too_small = step_change(options.sampler, dimension, recent)
    length = length_for(options.sampler, stretch)
    if tuning.rounds <= WARMUP_ROUNDS:
        # Full corrections while the chains fall from their start, then a running average.
        if change > -0.6:
            change /= max(1, tuning.rounds - WARMUP_ROUNDS // 2)
        length = max(length, tuning.length)
    else:
        # Only a step that is too large does harm. The rest is efficiency, which is not worth a late restart.
        early = tuning.rounds < WARMUP_ROUNDS + 12
        too_small = too_small and tuning.step_size < 0.8 * MAX_STEP
        step_is_off = options.step_size is None and (too_large or (early and too_small))
        length_is_off = early and not tuning.length / 2 <= length <= tuning.length * 1.5
        if recent["lp"].shape[1] < _EVIDENCE or not (step_is_off or length_is_off):
            return tuning
    step_size = options.step_size or min(MAX_STEP, tuning.step_size * float(np.exp(change)))
    return tuning._replace(step_size=step_size, length=length, settled_at=draws)


def corrected_step(
    step_size: float, options: ChainOptions, dimension: int, recent: dict[str, np.ndarray]
) -> float:
    """After one full correction, which suits statistics that are pooled over several chains."""
    change = step_change(options.sampler, dimension, recent, _STAGED_ACCEPTANCE)[0]
    return options.step_size or min(MAX_STEP, step_size * float(np.exp(change)))


def step_change(
    sampler: str, dimension: int, recent: dict[str, np.ndarray], aim: float = _TARGET_ACCEPTANCE
) -> tuple[float, bool, bool]:
    """The change in log step that would meet the target; whether the step is far too large; far too small."""
    diverged = float(recent["diverging"].mean())
    if sampler == "mclmc":
        variance = energy_variance(recent["energy_error"], dimension)
        if diverged or not np.isfinite(variance):
            return -0.7, True, False
        change = (
            np.log(TARGET_ENERGY_VARIANCE / max(variance, 1e-30)) / 6
        )  # the variance goes as step^6
        bounds = variance > MAX_ENERGY_VARIANCE, variance < TARGET_ENERGY_VARIANCE / 8
    else:
        acceptance = float(np.nan_to_num(recent["acceptance_rate"]).mean())
        change = 2 * (acceptance - aim)
        if diverged:
            change = min(change, -0.3)
        bounds = acceptance < 0.65 or diverged > 0, acceptance > 0.95
    return float(np.clip(change, -0.7, 0.4)), *bounds
