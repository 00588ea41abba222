"""The spectral method with the optimal preprocessing for a known link."""

import numpy as np
from scipy.linalg import eigh

from baselines.base import Scales, unit_scales
from bayes_fl.studies.links import LEAST_MOMENT, LinkLike, label_law
from bayes_fl.utils import InputError


def optimal_directions(
    X: np.ndarray, y: np.ndarray, link: LinkLike, noise_var: float
) -> tuple[np.ndarray, np.ndarray]:
    """One direction for each index, and its eigenvalue.

    With the k x k matrix T(y) = I - E[z z^T | y]^(-1), they are the leading directions in the top eigenvectors of
    mean(T(y) kron x x^T). T has no lower bound, so the largest eigenvalues are far from the largest in size.
    """
    values, vectors = np.linalg.eigh(label_law(link, noise_var).second_at(y))
    (n, d), k = X.shape, values.shape[1]
    if k > d:
        raise InputError(f"The link has {k} indices, but X has only {d} feature(s).")
    weights = (
        (vectors * (1 - 1 / np.maximum(values, LEAST_MOMENT))[:, None]) @ vectors.swapaxes(1, 2) / n
    )
    matrix = np.zeros((k, d, k, d))
    for i, j in zip(*np.tril_indices(k), strict=True):
        matrix[i, :, j] = (X.T * weights[:, i, j].astype(X.dtype)) @ X
    matrix = np.tril(matrix.reshape(k * d, -1))
    matrix += np.tril(matrix, -1).T
    directions, values = np.empty((k, d)), np.empty(k)
    # Several outliers can lie along one direction of x, so each one found is moved to the bottom of the spectrum.
    for index in range(k):
        (values[index],), vector = eigh(matrix, subset_by_index=(k * d - 1, k * d - 1))
        directions[index] = np.linalg.svd(vector.reshape(k, d), full_matrices=False)[2][0]
        if index < k - 1:
            found = np.kron(np.eye(k), directions[index])
            matrix -= found.T @ (found @ matrix)
            matrix -= (matrix @ found.T + found.T / LEAST_MOMENT) @ found
    return directions, values


def matched_scales(X: np.ndarray, y: np.ndarray, link: LinkLike, noise_var: float) -> Scales:
    """Those that take X to unit size, and y to the mean and variance that the link implies."""
    law, unit = label_law(link, noise_var), unit_scales(X, y)
    mean = law.weights @ law.labels
    labels = unit.labels / np.sqrt(law.weights @ (law.labels - mean) ** 2)
    return Scales(unit.inputs, float(labels), float(unit.centre - labels * mean))
