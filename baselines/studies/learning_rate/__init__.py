"""Spherical SGD."""

from baselines.studies.learning_rate._spherical_sgd import SphericalSGD
