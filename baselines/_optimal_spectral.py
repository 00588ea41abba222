"""The spectral method with the optimal preprocessing for a known link."""

import numpy as np
from scipy.linalg import eigh

from bayes_fl._checks import InputError
from bayes_fl.model._links import LinkLike
from bayes_fl.theory._labels import label_law
from bayes_fl.theory._spectrum import LEAST_MOMENT


def optimal_directions(X: np.ndarray, y: np.ndarray, link: LinkLike, noise_var: float) -> tuple[np.ndarray, np.ndarray]:
    """One direction for each index, and the top eigenvalues.

    With the k x k matrix T(y) = I - E[z z^T | y]^(-1), they are the leading directions in the top eigenvectors of
    mean(T(y) kron x x^T). T has no lower bound, so the largest eigenvalues are far from the largest in size.
    """
    values, vectors = np.linalg.eigh(label_law(link, noise_var).second_at(y))
    (n, d), k = X.shape, values.shape[1]
    if k > d:
        raise InputError(f"The link has {k} indices, but X has only {d} feature(s).")
    weights = (vectors * (1 - 1 / np.maximum(values, LEAST_MOMENT))[:, None]) @ vectors.swapaxes(1, 2) / n
    matrix = np.zeros((k, d, k, d))
    for i, j in zip(*np.tril_indices(k), strict=True):
        matrix[i, :, j] = (X.T * weights[:, i, j].astype(X.dtype)) @ X
    values, vectors = eigh(matrix.reshape(k * d, -1), subset_by_index=(max(0, k * d - k - 1), k * d - 1))
    # An eigenvector counts by how far it stands out of the rest.
    columns = vectors[:, -k:] * (values[-k:] - values[0] + 1e-12)
    return np.linalg.svd(columns.T.reshape(-1, d), full_matrices=False)[2][:k], values[::-1][:k]
