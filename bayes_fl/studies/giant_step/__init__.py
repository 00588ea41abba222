"""Predictions for one giant step, after Moniri, Lee, Hassani and Dobriban (arXiv:2310.07891)."""

from bayes_fl.studies.giant_step._limits import (
    GiantStepSettings,
    giant_step_limits,
    spike_count,
    spike_threshold,
)
