"""Predictions for spherical SGD, after Tsiolis, Mousavi-Hosseini and Erdogdu (arXiv:2510.21020)."""

from bayes_fl.studies.learning_rate._online import (
    RULES,
    link_exponents,
    predict_online,
    update_size,
)
