"""The Bayesian student."""

from baselines.bayesian._student import BayesianStudent
