"""Predictions for the power-law teacher that need no data."""

from bayes_fl.theory._channel import NoTheoryError, channel
from bayes_fl.theory._solution import Theory, solve_theory, theory_or_none
