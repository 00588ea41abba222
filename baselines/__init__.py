"""Scikit-learn regressors that see only X and y."""

from baselines._base import DivergenceError
from baselines._gradient_descent import SGD, Adam
from baselines._ridge import KernelRidge, RandomFeatures, Ridge
from baselines._spectral import Spectral
from baselines._tensor import Tensor

__all__ = ["SGD", "Adam", "DivergenceError", "KernelRidge", "RandomFeatures", "Ridge", "Spectral", "Tensor"]
