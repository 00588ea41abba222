"""Our architectures beside the perceptron. Each is a sum over k units with the readouts v_i.

To add one, subclass `UnitSum`, and give it a line in `UNIT_SUMS`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_fl.model._activations import get_activation
from bayes_fl.model._architecture import Architecture, outputs_by_blocks
from bayes_fl.numerics import Array


@dataclass(frozen=True, repr=False)
class UnitSum(Architecture):
    """Its weights are a dict with a matrix of shape (k, d) under each name of `matrices`.

    A row's prior is N(0, I/d). A subclass defines `apply`, which also runs on NumPy.

    Attributes:
        readouts: The known ones. If None they are learned, as the weights `readouts`.
    """

    d: int
    k: int
    readouts: tuple[float, ...] | None = None

    name: ClassVar[str]
    matrices: ClassVar[tuple[str, ...]]
    fingerprint: ClassVar[str] = ""  # the settings say all about it

    @property
    def input_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.d,)

    @property
    def output_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return ()

    @property
    def prior_sd(self) -> dict[str, np.ndarray]:
        sds = {name: np.full((self.k, self.d), self.d**-0.5) for name in self.matrices}
        return sds if self.readouts else sds | {"readouts": np.full(self.k, self.k**-0.5)}

    def readouts_of(self, weights: dict[str, Array]) -> Array:
        """Return the readouts that go with these weights, in the precision of those."""
        if self.readouts is None:
            return weights["readouts"]
        return np.array(self.readouts, weights["rows"].dtype)

    def output(self, weights: Any, X: np.ndarray) -> np.ndarray:
        return outputs_by_blocks(self.apply, weights, X, self.output_shape)

    def require_unchanged(self) -> None:
        """Do nothing, since our own code cannot change."""


@dataclass(frozen=True, repr=False)
class Gated(UnitSum):
    """f(x) = sum_i v_i silu(gates[i] . x) (rows[i] . x), the layer of a SwiGLU block."""

    name = "gated"
    matrices = ("gates", "rows")

    def apply(self, weights: dict[str, Array], X: Array) -> Array:
        gates = get_activation("silu")(weights["gates"] @ X.T)
        return self.readouts_of(weights) @ (gates * (weights["rows"] @ X.T))


@dataclass(frozen=True, repr=False)
class Attention(UnitSum):
    """One head whose keys and queries are tied, on a sequence of T `tokens` x_a.

        h_ab = (x_a^T S x_b - delta_ab tr S) / sqrt(d),    S = sqrt(d) sum_i v_i w_i w_i^T

    The attention is the softmax of each row of h. As h is symmetric, that hides only one constant
    which is added to all of it. The outputs are the other (T^2 + T - 2) / 2 numbers, in orthonormal
    coordinates. Noise of the variance D on each is then symmetric noise on h, of D off the diagonal
    and 2D on it. On white inputs, the mean squared error of each output is |S' - S|^2 / d.

    After Boncoraglio, Troiani, Erba and Zdeborova (arXiv:2506.01582).
    """

    tokens: int = 2

    name = "attention"
    matrices = ("rows",)

    @property
    def input_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.tokens, self.d)

    @property
    def output_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (len(self.patterns),)

    @cached_property
    def patterns(self) -> np.ndarray:
        """A symmetric T x T matrix P for each output, which is the sum of P_ab h_ab."""
        first, second = np.triu_indices(self.tokens)
        order = np.argsort(first != second, kind="stable")  # the diagonal comes first
        pairs = np.zeros((order.size, self.tokens, self.tokens))
        pairs[np.arange(order.size), first[order], second[order]] = 1
        pairs = np.maximum(pairs, pairs.swapaxes(1, 2))
        pairs /= np.sqrt(2 * pairs.sum(axis=(1, 2), keepdims=True))  # each then has the noise D

        # Gram and Schmidt's process, beginning with the direction that the softmax hides.
        hidden = pairs.sum(axis=(1, 2))
        basis, triangle = np.linalg.qr(np.column_stack([hidden, np.eye(order.size)[:, :-1]]))
        return np.tensordot((basis * np.sign(np.diag(triangle))).T[1:], pairs, axes=1)

    def apply(self, weights: dict[str, Array], X: Array) -> Array:
        xp = X.__array_namespace__()
        rows = weights["rows"]
        readouts = self.readouts_of(weights)
        keys = [rows @ X[:, token].T for token in range(self.tokens)]  # each is (unit, sample)
        trace = readouts @ xp.sum(rows**2, axis=1)
        first, second = np.triu_indices(self.tokens)
        pairs = zip(first, second, strict=True)
        scores = xp.stack([readouts @ (keys[a] * keys[b]) - (a == b) * trace for a, b in pairs])
        patterns = self.patterns[:, first, second] * np.where(first == second, 1, 2)
        return (patterns.astype(X.dtype) @ scores).T

    def matrix(self, weights: dict[str, np.ndarray]) -> np.ndarray:
        """Return S for these weights, or for each of a batch of them."""
        rows = weights["rows"]
        return math.sqrt(self.d) * (rows.mT * self.readouts_of(weights)) @ rows

    def attention_of(self, y: np.ndarray) -> np.ndarray:
        """Return the attention matrices, of shape (sample, T, T), for labels or outputs y."""
        from scipy.special import softmax

        return softmax(2 * np.tensordot(y, self.patterns, axes=1), axis=-1)

    def labels_of(self, attention: np.ndarray) -> np.ndarray:
        """Return the labels whose `attention_of` is this, of shape (sample, T, T)."""
        logs = np.log(attention)
        # A row of the logarithms lacks a constant, which the symmetry of h gives.
        scores = logs + (logs[:, 0, :] - logs[:, :, 0])[:, :, None]
        return np.tensordot(scores, self.patterns, axes=([1, 2], [1, 2]))


UNIT_SUMS: dict[str, type[UnitSum]] = {"attention": Attention, "gated": Gated}


def unit_sum(name: str, d: int, k: int, readouts: np.ndarray | None, tokens: int) -> UnitSum:
    """Return the architecture of this name. Only attention has `tokens`."""
    known = None if readouts is None else tuple(readouts.tolist())
    if name == Attention.name:
        return Attention(d, k, known, tokens)
    return UNIT_SUMS[name](d, k, known)
