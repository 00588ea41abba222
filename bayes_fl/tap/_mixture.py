"""The states that were found, and the posterior mean that they give."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from bayes_fl.model import Expansion, KnownPerceptron, Network, expand
from bayes_fl.numerics import row_blocks
from bayes_fl.tap._smoothing import activation_table, interpolate


class PhaseCandidates(NamedTuple):
    """The directions that a row may hold. The last five fields describe a row that holds one."""

    sources: np.ndarray  # the proposal that each came from
    directions: np.ndarray  # (candidate, d), at unit norm
    held: np.ndarray  # the probability that some row holds it
    norms: np.ndarray  # the row's squared norm
    cosines: np.ndarray  # u, its cosine with the direction
    cosine_variances: np.ndarray
    readouts: np.ndarray  # its mean readout
    readout_squares: np.ndarray

    @classmethod
    def none(cls, d: int) -> "PhaseCandidates":
        return cls(np.zeros(0, int), np.zeros((0, d)), *np.zeros((6, 0)))

    @property
    def means(self) -> np.ndarray:
        """The mean m of a row that holds each candidate."""
        return (np.sqrt(self.norms) * self.cosines)[:, None] * self.directions

    @property
    def variances(self) -> np.ndarray:
        """The variance a of that row, which is N(m, a I/d)."""
        return self.norms * (1 - self.cosines**2)


class Phase(NamedTuple):
    """The states near one maximum of Phi."""

    candidates: PhaseCandidates
    states: np.ndarray  # (draw, candidate): the row that holds it, or k for none
    free_mean: np.ndarray  # (d,): a row that holds nothing has this mean times its readout
    linear: np.ndarray  # (d,): the linear part of the posterior mean
    intercept: float
    log_odds: np.ndarray  # of each proposal
    variance: float  # the error that the phase expects
    log_sum: float = 0.0  # of exp(Phi) over its states
    evaluations: int = 0
    faults: tuple[str, ...] = ()


class Mixture(NamedTuple):
    """An approximate posterior. It has several phases only where many features jump at once."""

    model: KnownPerceptron
    phases: tuple[Phase, ...]
    weights: np.ndarray

    def state(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the means m and variances a of a state that is drawn by its weight.

        In it, row i is N(m_i, a_i I/d).
        """
        readouts = self.model.readouts
        phase = self.phases[rng.choice(len(self.phases), p=self.weights)]
        state = phase.states[rng.integers(len(phase.states))]
        is_held = state < readouts.size
        holders = state[is_held]

        means = np.outer(readouts, phase.free_mean)
        variances = np.maximum(1 - np.sum(means**2, axis=1), 1e-6)
        means[holders] = phase.candidates.means[is_held]
        variances[holders] = phase.candidates.variances[is_held]
        if self.model.activation.is_odd:  # the states were then found for positive readouts
            means[holders[readouts[holders] < 0]] *= -1
        return means, variances

    def draw_rows(self, rng: np.random.Generator) -> np.ndarray:
        """Return rows from a drawn state, with the posterior's linear part, which the data pin."""
        means, variances = self.state(rng)
        deviations = np.sqrt(variances / means.shape[1])
        rows = means + deviations[:, None] * rng.standard_normal(means.shape)
        hermite = self.model.activation.hermite
        slope = hermite[1]
        if slope**2 > 0.01 * np.sum(hermite[1:] ** 2):
            readouts = self.model.readouts
            linear = self.weights @ [phase.linear for phase in self.phases]
            missing = linear - self.model.expand(rows[None]).linear[0]
            rows += np.outer(readouts * variances, missing) / (slope * readouts**2 @ variances)
        return rows

    def heaviest(self) -> "Mixture":
        """Return the phase with the largest weight, alone."""
        return Mixture(self.model, (self.phases[self.weights.argmax()],), np.ones(1))

    def expand(self, phase: Phase, held: np.ndarray | None = None) -> Expansion:
        """Return a phase's mean by Hermite degree, with other probabilities if `held` is given."""
        found = phase.candidates
        rows = np.sqrt(found.norms)[:, None] * found.directions
        readouts = (found.held if held is None else held) * found.readouts
        sharp = expand(Network(rows, readouts, self.model.activation))
        blurred = sharp.blurred(found.cosines)  # averaging over a band multiplies degree l by u^l
        return blurred._replace(mean=np.array([phase.intercept]), linear=phase.linear[None])

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the posterior mean on each row of X."""
        return self.weights @ [self._phase_mean(phase, X) for phase in self.phases]

    def _phase_mean(self, phase: Phase, X: np.ndarray) -> np.ndarray:
        table = activation_table(self.model.activation)
        found = phase.candidates
        offsets, tilts, _ = table.moments(found.norms)
        cubics = table.smooth(found.variances).centred(offsets, tilts).cubics()
        values = []
        for x in row_blocks(X, float):
            hidden = interpolate(cubics, found.means @ x.T)[0]
            values.append((found.held * found.readouts) @ hidden + x @ phase.linear)
        return np.concatenate(values) + phase.intercept


def counted_log_odds(frequencies: np.ndarray, least: float, estimates: np.ndarray) -> np.ndarray:
    """Return the log odds of the `frequencies`, which resolve nothing within `least` of 0 or 1.

    There the `estimates` are taken instead, but only if they are more extreme.
    """
    counted = logit(np.clip(frequencies, least, 1 - least))
    lowest = np.where(frequencies < least, -np.inf, counted)
    highest = np.where(frequencies > 1 - least, np.inf, counted)
    return np.clip(estimates, lowest, highest)
