"""The result of a measurement of the width."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_fl.verdict import Result, with_interval


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Width(Result):
    """What `measure_width` returns.

    A draw holds a feature if some row has a cosine above 0.5 with it. Any row may hold any
    feature, so k_c is only a count, and the learned features need not be the strongest. Its
    interval leaves out the scatter between teachers.

    `k_lower` and `k_upper` are from two chains each, after 2,000 gradients. Where features come
    and go freely they are single draws, and can fall on the wrong side of `k_c`.

    Attributes:
        k_c: The median number of features that a draw holds at equilibrium.
        k_c_interval: Its 90% interval, for the posterior's fluctuations and the errors below.
        k_c_mean: The mean number, with the standard error `k_c_se` of the measurement alone.
        k_lower: The fewest features that a chain from a random start ends with.
        k_upper: The most that a chain from the teacher ends with.
        probabilities: Each feature's probability of being held.
        free_energies: Of its learned state less its unlearned state, in nats, with
            `free_energies_se`. It is negative for a learned feature, and NaN for one that is too
            far from marginal to have been measured.
        lags: Half the gap between the estimates from dragging it up and down, in nats. Their mean
            cancels it to first order. `lag` is the mean over the marginal features.
        profiles: Each measured feature's free energy at each of `profile_overlaps`. Features
            count from 1.
        gradients: Gradient evaluations over all chains.
        seconds: The time that it took.
        settings: The problem and the options, as JSON values.
        verdict: The findings behind `converged`, `reasons` and `warnings`.
    """

    k_c: int
    k_c_interval: tuple[int, int]
    k_c_mean: float
    k_c_se: float
    k_lower: int
    k_upper: int
    lag: float
    probabilities: np.ndarray
    free_energies: np.ndarray
    free_energies_se: np.ndarray
    lags: np.ndarray
    profile_overlaps: np.ndarray
    profiles: dict[int, np.ndarray]
    gradients: int
    seconds: float
    settings: dict[str, Any]

    _in_repr = ("k_c", "k_c_interval", "k_c_mean", "k_c_se", "k_lower", "k_upper", "converged")

    def _title(self) -> str:
        return "The measured width"

    def _lines(self) -> dict[str, str]:
        lines = {
            "k_c": with_interval(self.k_c, self.k_c_interval),
            "mean count": f"{self.k_c_mean:.1f} +- {self.k_c_se:.1f}",
            "bracket": f"{self.k_lower} from random starts, {self.k_upper} from teacher starts",
        }
        for feature in self.profiles:
            index = feature - 1
            lines[f"feature {feature}"] = (
                f"learned with probability {self.probabilities[index]:.2f}; free energy "
                f"{self.free_energies[index]:+.1f} +- {self.free_energies_se[index]:.1f}"
            )
        lines["run"] = (
            f"{self.gradients:,} gradients, {self.seconds:.0f} s, lag {self.lag:.1f} nats"
        )
        return lines
