"""Predictions for the power-law teacher that need no data.

docs/methods/theory.md has the equations. `_solve.py` picks one of five sets of them:

    _fixed_point   one hidden layer, and an activation with c_2 = 0
    _quadratic     one hidden layer, and c_2 != 0
    _deep          inner layers
    _outputs       several outputs
    _attention     attention

The first three share `_channel`, for one feature on its own, and `_noise`, for the likelihood.
SciPy is imported where it is used, since every command loads this folder and most need little.
"""

from bayes_fl.theory._channel import NoTheoryError, channel, has_quadratic_part
from bayes_fl.theory._result import Theory
from bayes_fl.theory._solve import require_theory, solve_theory, theory_or_none
