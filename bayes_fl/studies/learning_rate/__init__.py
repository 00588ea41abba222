"""Predictions for spherical SGD, after Tsiolis, Mousavi-Hosseini and Erdogdu (arXiv:2510.21020)."""

from bayes_fl.studies.learning_rate._exponents import link_exponents
from bayes_fl.studies.learning_rate._online import predict_online
from bayes_fl.studies.learning_rate._updates import RULES, update_size
