"""The lowest eigenpairs of a network's training loss in its rows, by Lanczos, without forming the Hessian."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from bayes_fl.model import Network
from bayes_fl.studies.hard_directions import huber_loss


def lowest_eigenpairs(
    network: Network, X: np.ndarray, y: np.ndarray, huber: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues in increasing order, and eigenvectors of shape (count, units, d)."""
    shape, z = network.rows.shape, network.rows @ X.T
    _, first, second = huber_loss(
        network.readouts @ network.activation(z) + network.intercept - y, huber
    )
    slopes, bends = (
        network.readouts[:, None] * network.activation.derivative(z, order) for order in (1, 2)
    )

    def product(vector: np.ndarray) -> np.ndarray:
        change = vector.reshape(shape).astype(X.dtype) @ X.T
        force = slopes * second * np.sum(slopes * change, axis=0) + first * bends * change
        return (force.astype(X.dtype) @ X).ravel().astype(float) / len(y)

    size = network.rows.size
    if not product(
        np.ones(size)
    ).any():  # a kinked activation, with every residual past the threshold
        values, vectors = np.zeros(min(count, size)), np.eye(size, min(count, size))
    elif count >= size - 1:  # too small for Lanczos
        values, vectors = np.linalg.eigh([product(column) for column in np.eye(size)])
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(
            LinearOperator((size, size), product, dtype=float),
            count,
            which="SA",
            v0=start,
            tol=1e-3,
        )
    order = np.argsort(values)[:count]
    return values[order], vectors.T[order].reshape(-1, *shape)
