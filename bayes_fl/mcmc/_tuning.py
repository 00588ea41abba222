"""Tuning of the step size and the trajectory length.

For long chains, the step adapts after every round of a short warm-up. Afterwards both stay fixed
unless the draws show them to be far off, and any change discards all the draws before it.
"""

from typing import NamedTuple

import numpy as np

from bayes_fl.mcmc._options import ChainOptions

WARMUP_ROUNDS = 14
MAX_STEP = 1.2
_TARGET_ACCEPTANCE = 0.85
# Short chains set their step anew for each stage, so they can aim nearer to the rate that costs
# least, which is 0.65 in many dimensions.
_STAGED_ACCEPTANCE = 0.72
_BASE_LENGTH = {"hmc": 4.5, "nuts": 0.0, "mclmc": 7.0}
_EVIDENCE = 12  # draws a chain before the settings are judged
_EARLY_ROUNDS = WARMUP_ROUNDS + 12  # after which a restart is not worth a gain in efficiency

Statistics = dict[str, np.ndarray]  # the sampler's, of shape (chain, draw)


class StepLimits(NamedTuple):
    """How coarse MCLMC's steps may be. It has no Metropolis test, so they decide its bias.

    Attributes:
        energy_variance: That of a step's energy error, for each dimension, which tuning aims at.
    """

    energy_variance: float
    step_size: float


SMOOTH = StepLimits(energy_variance=3e-4, step_size=MAX_STEP)
# A sample that crosses a kink jolts the force. That adds much to the energy error, but it only
# turns the momentum at random, as MCLMC does anyway. The measurement `step_bias` checks this.
KINKED = StepLimits(energy_variance=3e-3, step_size=0.6)


class Tuning(NamedTuple):
    """How the chains move.

    Attributes:
        length: The time of a trajectory, or for MCLMC the time in which it forgets its momentum.
        settled_at: The number of draws made before the last change.
        step_factors: One for each chain, if some need another step than the first.
    """

    step_size: float
    length: float
    rounds: int = 0
    settled_at: int = 0
    step_factors: tuple[float, ...] = ()

    def of_chain(self, index: int) -> tuple[float, float]:
        """Return a chain's step and length. A draw takes at most twice the steps of the first's."""
        factor = self.step_factors[index] if self.step_factors else 1.0
        return self.step_size * factor, self.length * min(1.0, 2 * factor)

    @property
    def warming_up(self) -> bool:
        return self.rounds < WARMUP_ROUNDS


class StepChange(NamedTuple):
    """What the sampler's statistics say of the step."""

    log_factor: float  # that would meet the target
    is_far_too_large: bool
    is_far_too_small: bool


def initial_tuning(options: ChainOptions, dimension: int, stretch: float) -> Tuning:
    """Return the tuning before any draw."""
    guess = 0.6 if options.sampler == "mclmc" else min(0.8, 4 * dimension**-0.25)
    return Tuning(options.step_size or guess, length_for(options.sampler, stretch))


def length_for(sampler: str, stretch: float) -> float:
    """Return the length for a target that is `stretch` times wider than its curvature says."""
    return _BASE_LENGTH[sampler] * stretch


def energy_variance(energy_error: np.ndarray, dimension: int) -> float:
    """Return the variance of MCLMC's energy error for each dimension."""
    return float(np.mean(np.square(energy_error, dtype=float)) / dimension)


def retune(
    tuning: Tuning,
    options: ChainOptions,
    dimension: int,
    recent: Statistics,
    stretch: float,
    draws: int,
    limits: StepLimits,
) -> Tuning:
    """Return the tuning of long chains for the next round, from the draws since `settled_at`."""
    tuning = tuning._replace(rounds=tuning.rounds + 1)
    change = step_change(options.sampler, dimension, recent, limits)
    log_factor = change.log_factor
    length = length_for(options.sampler, stretch)
    if tuning.rounds <= WARMUP_ROUNDS:
        # Full corrections while the chains fall from their start, then a running average.
        if log_factor > -0.6:
            log_factor /= max(1, tuning.rounds - WARMUP_ROUNDS // 2)
        length = max(length, tuning.length)
    else:
        has_evidence = recent["lp"].shape[1] >= _EVIDENCE
        if not (has_evidence and _is_far_off(tuning, options, change, length, limits)):
            return tuning
    step_size = _next_step(tuning.step_size, log_factor, options, limits)
    return tuning._replace(step_size=step_size, length=length, settled_at=draws)


def _is_far_off(
    tuning: Tuning, options: ChainOptions, change: StepChange, length: float, limits: StepLimits
) -> bool:
    """Return whether to restart. Only a step that is too large does harm; the rest costs time."""
    is_step_free = options.step_size is None
    if is_step_free and change.is_far_too_large:
        return True
    has_room = tuning.step_size < 0.8 * _largest_step(options, limits)
    can_grow = is_step_free and change.is_far_too_small and has_room
    is_length_off = not tuning.length / 2 <= length <= tuning.length * 1.5
    return tuning.rounds < _EARLY_ROUNDS and (can_grow or is_length_off)


def corrected_step(
    step_size: float, options: ChainOptions, dimension: int, recent: Statistics, limits: StepLimits
) -> float:
    """Return the step after one full correction, which suits statistics of several chains."""
    change = step_change(options.sampler, dimension, recent, limits, _STAGED_ACCEPTANCE)
    return _next_step(step_size, change.log_factor, options, limits)


def _next_step(
    step_size: float, log_factor: float, options: ChainOptions, limits: StepLimits
) -> float:
    wanted = step_size * float(np.exp(log_factor))
    return options.step_size or min(_largest_step(options, limits), wanted)


def _largest_step(options: ChainOptions, limits: StepLimits) -> float:
    return limits.step_size if options.sampler == "mclmc" else MAX_STEP


def step_change(
    sampler: str,
    dimension: int,
    recent: Statistics,
    limits: StepLimits,
    aim: float = _TARGET_ACCEPTANCE,
) -> StepChange:
    """Return how the step should change. `aim` is the acceptance rate of HMC and NUTS."""
    has_diverged = bool(recent["diverging"].any())
    if sampler == "mclmc":
        variance = energy_variance(recent["energy_error"], dimension)
        if has_diverged or not np.isfinite(variance):
            return StepChange(-0.7, is_far_too_large=True, is_far_too_small=False)
        log_factor = np.log(limits.energy_variance / max(variance, 1e-30)) / 6  # it goes as step^6
        too_large = variance > 2 * limits.energy_variance
        too_small = variance < limits.energy_variance / 8
    else:
        acceptance = float(np.nan_to_num(recent["acceptance_rate"]).mean())
        log_factor = 2 * (acceptance - aim)
        if has_diverged:
            log_factor = min(log_factor, -0.3)
        too_large = acceptance < 0.65 or has_diverged
        too_small = acceptance > 0.95
    return StepChange(float(np.clip(log_factor, -0.7, 0.4)), too_large, too_small)
