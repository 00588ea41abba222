"""Predictions on the sphere, after Mahankali and others (arXiv:2306.16361)."""

from bayes_fl.studies.beyond_kernels._population import (
    NEURON,
    kernel_floor,
    population_dynamics,
    zonal_coefficients,
)
