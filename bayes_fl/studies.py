"""Predictions for single- and multi-index teachers. None of them needs data."""

from bayes_fl.theory._descent_threshold import descent_threshold
from bayes_fl.theory._dmft import descent_dynamics
from bayes_fl.theory._giant_step import giant_step_limits, spike_count, spike_threshold
from bayes_fl.theory._labels import link_exponents, subspaces, weak_recovery_threshold
from bayes_fl.theory._online import predict_online
from bayes_fl.theory._population import kernel_floor, population_dynamics
from bayes_fl.theory._spectrum import spectral_overlap
from bayes_fl.theory._state_evolution import state_evolution

__all__ = [
    "descent_dynamics",
    "descent_threshold",
    "giant_step_limits",
    "kernel_floor",
    "link_exponents",
    "population_dynamics",
    "predict_online",
    "spectral_overlap",
    "spike_count",
    "spike_threshold",
    "state_evolution",
    "subspaces",
    "weak_recovery_threshold",
]
