"""Two ways in which the mean of TAP's states is worse than the exact posterior mean. Both matter with few samples."""

from typing import NamedTuple

import numpy as np

from bayes_fl.model import Expansion, inner
from bayes_fl.tap._calibration import LEANING, LEANING_UNGUIDED
from bayes_fl.tap._mixture import Mixture, Phase

_FEWEST_HELD = (
    7.0  # the fewest features in the calibration; the correction is not extrapolated to fewer
)
_STRAY = 0.5  # the cosine with every feature, below which a direction is none of them
_SURE = 0.7  # the probability from which a stray direction is suspect, and wholly so at 1
_MOST_AMPLIFIED = 3.0


class Corrections(NamedTuple):
    """Each is a share of the error of the phase's mean, and is to be taken off it."""

    leaning: float
    strays: float


def corrections(mixture: Mixture, phase: Phase, teacher: Expansion, error: float) -> Corrections:
    if not error > 0:
        return Corrections(0.0, 0.0)
    return Corrections(_leaning(mixture, phase), _strays(mixture, phase, teacher) / error)


def unlearned_power(mixture: Mixture, phase: Phase) -> float:
    """The nonlinear power of the rows that hold nothing, which is a part of the phase's variance."""
    power = np.sum(mixture.model.activation.hermite[2:] ** 2)
    return float(min(_free_readouts(mixture, phase) * power, phase.variance))


def _free_readouts(mixture: Mixture, phase: Phase) -> float:
    """The sum of the squared readouts of the rows that hold nothing."""
    readouts, found = mixture.model.readouts, phase.candidates
    return float(max(readouts @ readouts - found.held @ found.readout_squares, 0))


def amplification(mixture: Mixture, phase: Phase) -> float:
    """A change of the unexplained power changes the error by this much more, relatively.

    The rest of the error is about proportional to the residual noise, of which the error is itself a part.
    """
    noise_var = mixture.model.noise_var
    return (
        min(
            (noise_var + phase.variance) / (noise_var + unlearned_power(mixture, phase)),
            _MOST_AMPLIFIED,
        )
        - 1
    )


def _leaning(mixture: Mixture, phase: Phase) -> float:
    """Rows that hold nothing still lean towards the features just below threshold, and TAP's mean leaves that out.

    The form is empirical: the gain goes as the unlearned share of the error over the number of features held, and
    there is none if no feature is near its threshold. Most of it needs a linear part, which turns those rows towards
    the sum of the unlearned features.
    """
    held = phase.candidates.held
    near_threshold = min(float(held @ (1 - held)), 1.0)
    unlearned_share = unlearned_power(mixture, phase) / max(phase.variance, 1e-300)
    firmly_held = float(held @ held)
    turned = _free_readouts(mixture, phase) * float(
        phase.free_mean @ phase.free_mean
    )  # near 1 if the sum is known
    guidance = float(np.clip(2 * turned, LEANING_UNGUIDED, 1))
    return LEANING * guidance * near_threshold * unlearned_share / max(firmly_held, _FEWEST_HELD)


def _strays(mixture: Mixture, phase: Phase, teacher: Expansion) -> float:
    """The error that comes from directions of which TAP is sure, though they are in none of the teacher's rows.

    The teacher is a draw from the posterior, so such a direction is seldom as probable as it seems. The search also
    meets it only by luck. The estimate therefore leaves it out, and the interval reaches up to the error with it.
    """
    found = phase.candidates
    is_stray = np.abs(found.directions @ teacher.directions[0].T).max(axis=1) < _STRAY
    suspicion = is_stray * np.clip((found.held - _SURE) / (1 - _SURE), 0, 1)
    if not suspicion.any():
        return 0.0

    def distance(mean: Expansion) -> float:
        return float((inner(mean, mean) - 2 * inner(mean, teacher))[0])

    direct = distance(mixture.expand(phase)) - distance(
        mixture.expand(phase, found.held * (1 - suspicion))
    )
    return max(direct, 0) * (1 + amplification(mixture, phase))
