"""Scikit-learn regressors that see only X and y."""

from baselines._base import DivergenceError
from baselines._bayesian._student import BayesianStudent
from baselines._first_layer import GradientDescent
from baselines._gamp import GAMP
from baselines._giant_step import GiantStep
from baselines._gradient_descent import SGD, Adam
from baselines._on_sphere import HarmonicRidge, MeanField
from baselines._ridge import KernelRidge, RandomFeatures, Ridge
from baselines._spectral import Spectral
from baselines._spherical import SphericalSGD
from baselines._tensor import Tensor

__all__ = [
    "GAMP",
    "SGD",
    "Adam",
    "BayesianStudent",
    "DivergenceError",
    "GiantStep",
    "GradientDescent",
    "HarmonicRidge",
    "KernelRidge",
    "MeanField",
    "RandomFeatures",
    "Ridge",
    "Spectral",
    "SphericalSGD",
    "Tensor",
]
