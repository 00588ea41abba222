"""Predictions for the power-law teacher that need no data."""

from bayes_fl.theory._channel import NoTheoryError, channel, has_quadratic_part
from bayes_fl.theory._solution import Theory
from bayes_fl.theory._solve import require_theory, solve_theory, theory_or_none
