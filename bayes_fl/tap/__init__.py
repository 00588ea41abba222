"""One data set's posterior mean and free energies, without sampling.

docs/methods/tap.md has the equations. Start reading at `_solve.py`, which calls the rest:

    _requirements  whether TAP applies, and what it costs
    _infer         where to start, and one phase from each start
    _refine        one phase: climb Phi, sum over states, and repeat
    _free_energy   Phi and its gradient, from the data and the table of `_smoothing`
    _surrogate     Phi of any state near a maximum, without the data
    _matchings     Markov chains over those states
    _mixture       the states that were found, and their mean
    _score         that mean against the teacher, with the constants of `_calibration`
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.tap._calibration import LEANING, MISSED, MOST_DEPARTURE, SMALLEST_D
    from bayes_fl.tap._infer import infer_states
    from bayes_fl.tap._mixture import Mixture
    from bayes_fl.tap._requirements import require_tap, tap_applies, tap_cost
    from bayes_fl.tap._score import (
        amplification,
        error_budget,
        interval_90,
        score_error,
        score_features,
    )
    from bayes_fl.tap._solve import Tap, cautions, faults, solve_tap
