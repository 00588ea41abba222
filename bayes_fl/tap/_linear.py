"""A linear activation. Phi is then quadratic, and its maximum is the exact posterior mean: ridge regression."""

import numpy as np
from scipy.linalg import eigh

from bayes_fl.model import KnownModel
from bayes_fl.numerics import BLOCK
from bayes_fl.tap._mixture import Candidates, Phase


def linear_phase(model: KnownModel, X: np.ndarray, y: np.ndarray) -> Phase:
    (n, d), v = X.shape, model.readouts
    mean, slope = model.activation.hermite[:2]
    intercept, prior = model.intercept + mean * v.sum(), slope**2 * (v @ v) / d
    y, ridge = y - intercept, model.noise_var / prior
    if n < d:
        x = X.astype(float)
        values, vectors = eigh(x @ x.T)
        linear = x.T @ (vectors @ (y @ vectors / (values + ridge)))
    else:
        gram, pull = np.zeros((d, d)), np.zeros(d)
        for first in range(0, n, BLOCK):
            x = X[first : first + BLOCK].astype(float)
            gram += x.T @ x
            pull += y[first : first + BLOCK] @ x
        values, vectors = eigh(gram)
        linear = vectors @ (pull @ vectors / (values + ridge))
    variance = prior * (d - values.size + np.sum(ridge / (values + ridge)))
    nothing = Candidates.none(d), np.zeros((1, 0), int)
    return Phase(
        *nothing, linear / (slope * (v @ v)), linear, intercept, np.full(v.size, -np.inf), variance
    )
