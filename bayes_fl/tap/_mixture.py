"""The states that were found, and the posterior mean that they give."""

from typing import NamedTuple

import numpy as np

from bayes_fl.model import Expansion, KnownModel, Network, expand
from bayes_fl.numerics import BLOCK
from bayes_fl.tap._smoothing import interpolate, spectrum


class Candidates(NamedTuple):
    """The directions that a row may hold. The other fields describe a row that holds one."""

    sources: np.ndarray  # the proposal that each came from
    directions: np.ndarray  # (candidate, d), at unit norm
    held: np.ndarray  # the probability that some row holds it
    norms: np.ndarray  # the row's squared norm
    cosines: np.ndarray  # u, its cosine with the direction
    cosine_variances: np.ndarray
    readouts: np.ndarray  # its mean readout
    readout_squares: np.ndarray

    @classmethod
    def none(cls, d: int) -> "Candidates":
        return cls(np.zeros(0, int), np.zeros((0, d)), *np.zeros((6, 0)))


class Phase(NamedTuple):
    """The states near one maximum of Phi."""

    candidates: Candidates
    states: (
        np.ndarray
    )  # (draw, candidate): in equally likely draws, the row that holds it, or k for none
    free_mean: np.ndarray  # (d,): a row that holds nothing has this mean times its readout
    linear: np.ndarray  # (d,): the linear part of the posterior mean
    intercept: float
    log_odds: np.ndarray  # of each proposal
    variance: float  # T - D, the error that the phase expects
    log_sum: float = 0.0  # of exp(Phi) over its states
    evaluations: int = 0
    faults: tuple[str, ...] = ()


class Mixture(NamedTuple):
    """An approximate posterior. There is more than one phase only near a transition of many features at once."""

    model: KnownModel
    phases: tuple[Phase, ...]
    weights: np.ndarray

    def state(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A state drawn by its weight, as the means and the variances a of the rows: row i is N(m_i, a_i I/d)."""
        phase, v = self.phases[rng.choice(len(self.phases), p=self.weights)], self.model.readouts
        rows, found = phase.states[rng.integers(len(phase.states))], phase.candidates
        signs = np.where(v < 0, -1.0, 1.0) if self.model.activation.is_odd else np.ones(v.size)
        means = np.outer(v, phase.free_mean)
        variances = np.maximum(1 - np.sum(means**2, axis=1), 1e-6)
        held = rows < v.size
        means[rows[held]] = (signs[rows[held]] * (np.sqrt(found.norms) * found.cosines)[held])[
            :, None
        ]
        means[rows[held]] *= found.directions[held]
        variances[rows[held]] = (found.norms * (1 - found.cosines**2))[held]
        return means, variances

    def draw_rows(self, rng: np.random.Generator) -> np.ndarray:
        """Rows from a state that is drawn by its weight. Their linear part is the posterior's, since data pin it."""
        means, variances = self.state(rng)
        rows = means + np.sqrt(variances / means.shape[1])[:, None] * rng.standard_normal(
            means.shape
        )
        slope, v = self.model.activation.hermite[1], self.model.readouts
        if slope**2 > 0.01 * np.sum(self.model.activation.hermite[1:] ** 2):
            linear = self.weights @ [phase.linear for phase in self.phases]
            missing = linear - self.model.expand(rows[None]).linear[0]
            rows += np.outer(v * variances, missing) / (slope * v**2 @ variances)
        return rows

    def heaviest(self) -> "Mixture":
        """The phase with the largest weight, alone."""
        return Mixture(self.model, (self.phases[self.weights.argmax()],), np.ones(1))

    def expand(self, phase: Phase, held: np.ndarray | None = None) -> Expansion:
        """A phase's posterior mean by Hermite degree: averaging over a band multiplies degree l by u^l."""
        found = phase.candidates
        readouts = (found.held if held is None else held) * found.readouts
        full = expand(
            Network(
                np.sqrt(found.norms)[:, None] * found.directions, readouts, self.model.activation
            )
        )
        return full.blurred(found.cosines)._replace(
            mean=np.array([phase.intercept]), linear=phase.linear[None]
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        table, values = spectrum(self.model.activation), np.zeros(len(X))
        for weight, phase in zip(self.weights, self.phases, strict=True):
            found = phase.candidates
            means = (np.sqrt(found.norms) * found.cosines)[:, None] * found.directions
            smoothed = table.smooth(found.norms * (1 - found.cosines**2))
            pieces = smoothed.centred(*table.moments(found.norms)[:2]).pieces()
            for first in range(0, len(X), BLOCK):
                x = X[first : first + BLOCK].astype(float)
                features = (found.held * found.readouts) @ interpolate(pieces, means @ x.T)[0]
                values[first : first + BLOCK] += weight * (
                    features + x @ phase.linear + phase.intercept
                )
        return values
