"""What an expert would try next after tuning Adam. Each recipe builds on several of its fits."""

from baselines.recipes._ensemble import AdamEnsemble
from baselines.recipes._gauss_newton import GaussNewton
