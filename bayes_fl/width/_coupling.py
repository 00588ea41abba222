"""Features coupled through the error that they leave.

To any one feature, what the others leave unexplained is more noise. So a set of learned features, s_j = 1, has
the weight exp(sum_j a_j s_j) V^(-n/2), where V = V_0 - sum_j p_j s_j is the noise variance plus the error, and
p_j is the error that learning feature j removes. a_j is what is measured. Writing V^(-n/2) as an integral of
exp(-t V) t^(n/2 - 1) makes the features independent given t, so the sum over all sets is one quadrature.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax


def shared_gain(n: int, variance: np.ndarray | float, power: np.ndarray | float) -> np.ndarray:
    """The part of a feature's log odds that is due to V falling from `variance` by `power`."""
    return -n / 2 * np.log1p(-power / variance)


class Coupled(NamedTuple):
    n: int
    variance: float  # V_0
    powers: np.ndarray

    def log_odds(self, own: np.ndarray) -> np.ndarray:
        """Each feature's log odds of being learned, over all states of the others."""
        fields, log_weights = self._given_t(own)
        learned, unlearned = (
            logsumexp(log_weights[:, None] - np.logaddexp(0, -s * fields), axis=0) for s in (1, -1)
        )
        return learned - unlearned

    def leverage(self, own: np.ndarray) -> np.ndarray:
        """By how much the mean count is larger with each feature learned than without: 1 if they were independent."""
        fields, log_weights = self._given_t(own)
        others = expit(fields).sum(axis=1, keepdims=True) - expit(fields)
        learned, unlearned = (
            softmax(log_weights[:, None] - np.logaddexp(0, -s * fields), axis=0) for s in (1, -1)
        )
        return 1 + np.sum((learned - unlearned) * others, axis=0)

    def draw_counts(self, own: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of the number of features learned."""
        fields, log_weights = self._given_t(own)
        chosen = fields[rng.choice(len(fields), size, p=softmax(log_weights))]
        return np.sum(rng.random(chosen.shape) < expit(chosen), axis=1)

    def _given_t(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spread = np.sqrt(2 / self.n)  # of log t, given the set
        ends = np.log(self.n / 2 / (self.variance - np.array([0, self.powers.sum()])))
        t = np.exp(np.arange(ends[0] - 8 * spread, ends[1] + 8 * spread, spread / 2))
        fields = own + t[:, None] * self.powers
        return fields, self.n / 2 * np.log(t) - t * self.variance + np.logaddexp(0, fields).sum(
            axis=1
        )
