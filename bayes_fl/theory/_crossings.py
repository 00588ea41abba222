"""For c_2 != 0, the number of samples at which each feature's overlap passes 0.5.

At each n there is a least v^2 that is learned. Its logarithm is nearly linear in log n, so a few fixed points serve for
any number of features. More are added where interpolation does worst, which is at first-order transitions.
"""

import heapq
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayes_fl.theory._quadratic import QuadraticEquations
from bayes_fl.theory._transitions import MAX_SPAN

_STEP = 1.5  # in log n
_TOLERANCE = 0.003  # in log n
_MAX_REFINEMENTS = 50
_REACH = 2 * MAX_SPAN  # in log n, beyond which no feature is looked for


def crossing_ratios(
    equations: QuadraticEquations, log_weights: np.ndarray, from_teacher: bool = False
) -> np.ndarray:
    """n/d for each of the decreasing `log_weights`; infinite for one that is out of all reach.

    They are for the optimum, or for the fixed point that is reached `from_teacher`.
    """
    targets = -log_weights[log_weights >= log_weights[0] - MAX_SPAN]

    def level(log_ratio: float) -> float:
        at = replace(equations, n=equations.d * np.exp(log_ratio), tolerance=1e-5)
        return -np.log(
            at.least_stable_weight(at.from_teacher())
            if from_teacher
            else at.least_learned_weight(at.solve()[0])
        )

    start = float(np.log1p(equations.noise(0.0) / equations.series.quadratic))
    levels = {start: level(start)}
    while levels[low := min(levels)] >= targets[0]:
        levels[low - _STEP] = level(low - _STEP)
    while levels[high := max(levels)] <= targets[-1] and high < start + _REACH:
        levels[high + _STEP] = level(high + _STEP)

    def holds_a_crossing(low: float, high: float) -> bool:
        return bool(
            np.searchsorted(targets, levels[low]) < np.searchsorted(targets, levels[high], "right")
        )

    doubtful = [(-_STEP, *ends) for ends in pairwise(sorted(levels)) if holds_a_crossing(*ends)]
    for _ in range(len(doubtful) + _MAX_REFINEMENTS):
        if not doubtful or -doubtful[0][0] < _TOLERANCE:
            break
        _, low, high = heapq.heappop(doubtful)
        middle = (low + high) / 2
        levels[middle] = level(middle)
        miss = abs(np.interp(levels[middle], [levels[low], levels[high]], [low, high]) - middle)
        for ends in ((low, middle), (middle, high)):
            if holds_a_crossing(*ends):
                heapq.heappush(
                    doubtful, (-miss - (high - low) / 50, *ends)
                )  # a bend can cancel at the middle
    log_ratios, found = np.transpose(sorted(levels.items()))
    ratios = np.exp(np.interp(targets, np.maximum.accumulate(found), log_ratios, right=np.inf))
    return np.pad(ratios, (0, log_weights.size - ratios.size), constant_values=np.inf)
