"""When the approximation cannot be trusted, and what a user should know where it can.

TAP is an expansion in 1/d. Against chains on four teachers a size, its worst error was 25% at d = 10, 16% at d = 16,
9% at d = 24 and 2.4% at d = 34, which sets the least d.
"""

from collections.abc import Iterator

import numpy as np

from bayes_fl.model import Network
from bayes_fl.tap._calibration import MOST_DEPARTURE
from bayes_fl.tap._mixture import Mixture
from bayes_fl.tap._requirements import is_linear, require_tap
from bayes_fl.tap._score import error_budget, held_by_chance
from bayes_fl.teacher import Problem
from bayes_fl.utils import InputError
from bayes_fl.verdict import Finding

SMALLEST_D = 20
_DEPARTURES = {
    "tails": "the unlearned features have tails too heavy to pass for Gaussian noise",
    "roughness": "the activation is too steep for TAP to weigh the features near their threshold",
    "collective": "too many features are in doubt together for TAP to weigh them",
    "crowding": "too many features are only loosely learned for so small a d",
}


def tap_applies(problem: Problem) -> bool:
    """Whether it has a chance to pass its verdict."""
    try:
        require_tap(problem)
    except InputError:
        return False
    return problem.d >= SMALLEST_D


def faults(mixture: Mixture, d: int, error: float) -> Iterator[Finding]:
    if is_linear(mixture.model.activation):
        return
    if d < SMALLEST_D:
        yield Finding(
            "tap_small_d",
            f"d is too small: TAP is an expansion in 1/d, and needs d of at least {SMALLEST_D}",
        )
    yield from dict.fromkeys(
        Finding("tap_unsettled", fault) for phase in mixture.phases for fault in phase.faults
    )
    # On average over teachers, a posterior's variance equals the error of its mean (the Nishimori identity).
    variances = [phase.variance for phase in mixture.phases]
    slack = np.exp(5 * np.sqrt(2 / d))
    if not min(variances) / slack < error < max(variances) * slack:
        expected = mixture.weights @ variances
        yield Finding(
            "tap_identity",
            f"the error, {error:.3g}, is far from the {expected:.3g} that the states expect without the teacher",
        )


def departure_faults(mixture: Mixture, teacher: Network, n: int) -> Iterator[Finding]:
    """Yield a failure for each departure that is so large that the states' weights cannot be trusted."""
    for name, size in error_budget(mixture, teacher, n).departures._asdict().items():
        if size > MOST_DEPARTURE:
            yield Finding(f"tap_{name}", _DEPARTURES[name])


def cautions(mixture: Mixture, d: int) -> Iterator[Finding]:
    if is_linear(mixture.model.activation):
        return
    free = mixture.model.readouts.size - mixture.weights @ [
        phase.candidates.held.sum() for phase in mixture.phases
    ]
    if (by_chance := free * held_by_chance(d, free)) > 1:
        yield Finding(
            "tap_chance",
            f"d is small for this k: about {by_chance:.0f} of the features counted are held only by chance",
        )
    possible = [
        phase.variance
        for phase, weight in zip(mixture.phases, mixture.weights, strict=True)
        if weight > 1e-3
    ]
    if max(possible) > 1.1 * min(possible):
        yield Finding(
            "tap_phases",
            "many features are learned at once near this n, and the data leave both phases possible",
        )
