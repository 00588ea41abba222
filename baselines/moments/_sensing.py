"""Labels as linear measurements <Z, B> of a symmetric matrix B, with E <Z, B>^2 = |B|^2 / d."""

from typing import Protocol

import numpy as np

from bayes_fl.model import Attention
from bayes_fl.numerics import row_blocks


class FreeTerms:
    """Least squares on some columns, whose weights have no prior."""

    def __init__(self, columns: np.ndarray) -> None:
        self._columns = columns
        self._inverse = np.linalg.pinv(columns.T @ columns, rcond=1e-10, hermitian=True)
        self.samples_left = len(columns) - columns.shape[1]

    def fit(self, y: np.ndarray) -> np.ndarray:
        """Return the weights of the terms."""
        return self._inverse @ (y @ self._columns)

    def removed(self, y: np.ndarray) -> np.ndarray:
        """Return y less its fit."""
        return y - self._columns @ self.fit(y)


class Sensing(Protocol):
    """The measurements of a traceless B. The multiple of the identity is among the `free` terms."""

    d: int
    free: FreeTerms

    def measured(self, matrix: np.ndarray) -> np.ndarray:
        """Return <Z, matrix> for each label."""

    def moment(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum over labels of weight Z, up to a multiple of the identity."""


class QuadraticSensing:
    """Z = x x^T / sqrt(2d). The free terms are 1, (|x|^2 - d) / sqrt(2d) and, if wanted, x."""

    def __init__(self, X: np.ndarray, has_linear: bool) -> None:
        n, self.d = X.shape
        self._X = X
        radial = (np.einsum("nd,nd->n", X, X, dtype=float) - self.d) / np.sqrt(2 * self.d)
        self.free = FreeTerms(np.column_stack([np.ones(n), radial, X if has_linear else X[:, :0]]))

    def measured(self, matrix: np.ndarray) -> np.ndarray:
        scaled = (matrix / np.sqrt(2 * self.d)).astype(np.float32)
        values = [np.einsum("nd,nd->n", x @ scaled, x) for x in row_blocks(self._X)]
        return np.concatenate(values, dtype=float)

    def moment(self, weights: np.ndarray) -> np.ndarray:
        blocks = zip(row_blocks(self._X), row_blocks(weights, np.float32), strict=True)
        total = sum(((x.T * part) @ x for x, part in blocks), np.zeros((self.d, self.d)))
        return total / np.sqrt(2 * self.d)


class AttentionSensing:
    """Z = X^T P X / sqrt(d), for the tokens X of each sample and the pattern P of each output."""

    def __init__(self, X: np.ndarray, attention: Attention) -> None:
        self.d = attention.d
        self._X = X.astype(float)
        self._patterns = attention.patterns / np.sqrt(self.d)
        centred = self._X @ self._X.mT - self.d * np.eye(attention.tokens)
        self.free = FreeTerms(self._outputs(centred)[:, None])

    def measured(self, matrix: np.ndarray) -> np.ndarray:
        images = (self._X.reshape(-1, self.d) @ matrix).reshape(self._X.shape)
        return self._outputs(images @ self._X.mT)

    def moment(self, weights: np.ndarray) -> np.ndarray:
        of_pairs = np.tensordot(weights.reshape(len(self._X), -1), self._patterns, axes=1)
        return self._X.reshape(-1, self.d).T @ (of_pairs @ self._X).reshape(-1, self.d)

    def _outputs(self, scores: np.ndarray) -> np.ndarray:
        return np.tensordot(scores, self._patterns, axes=([1, 2], [1, 2])).ravel()
