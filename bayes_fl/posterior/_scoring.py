"""Reducing draws to the few numbers that are kept. Only this and the starts see the teacher."""

from itertools import combinations

import numpy as np

from bayes_fl._metrics import match
from bayes_fl.model._expansion import cosines, expand, inner
from bayes_fl.model._network import Network
from bayes_fl.posterior._student import Student


class Scorer:
    def __init__(self, student: Student, teacher: Network) -> None:
        self._student = student
        self._teacher = expand(teacher)
        self._teacher_power = inner(self._teacher, self._teacher)

    def __call__(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Observables of shape (chain, draw, ...) for `rows` of shape (chain, draw, unit, d).

        With r_a = f_a - f_teacher, `error` is E r_a r_b averaged over pairs of chains. Independent chains
        make its mean the error of the exact posterior mean. `spread` is E (f_a - f_b)^2 / 2, which estimates
        the same without the teacher. Both belong to all chains at once, so their chain axis has length 1.
        """
        chains = [self._student.expand(draws.astype(float)) for draws in rows]
        aligned = [inner(chain, self._teacher) for chain in chains]

        def product(a: int, b: int) -> np.ndarray:
            return inner(chains[a], chains[b]) - aligned[a] - aligned[b] + self._teacher_power

        gibbs = np.array([product(a, a) for a in range(len(chains))])
        error = np.mean([product(a, b) for a, b in combinations(range(len(chains)), 2)], axis=0, keepdims=True)
        cosine = np.array([cosines(chain, self._teacher) for chain in chains])
        own = np.zeros((*gibbs.shape, cosine.shape[-1]), dtype=np.float32)
        own[..., : cosine.shape[-2]] = np.diagonal(cosine, axis1=2, axis2=3)
        return {
            "error": error,
            "spread": gibbs.mean(axis=0) - error,
            # A true draw would have a tail of its own, which doubles the tail's share.
            "half_gibbs_error": (gibbs + self._student.dropped_power) / 2,
            "overlap": own,
            "matched_overlap": np.array([[match(draw) for draw in chain] for chain in np.abs(cosine)], np.float32),
        }
