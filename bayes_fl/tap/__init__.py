"""One data set's posterior mean and free energies, without sampling."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.tap._calibration import LEANING, MISSED, MOST_DEPARTURE
    from bayes_fl.tap._corrections import amplification
    from bayes_fl.tap._infer import infer_states
    from bayes_fl.tap._mixture import Mixture
    from bayes_fl.tap._requirements import require_tap, tap_cost
    from bayes_fl.tap._result import Tap
    from bayes_fl.tap._score import error_budget, interval_90, score_error, score_features
    from bayes_fl.tap._solve import solve_tap
    from bayes_fl.tap._verdict import SMALLEST_D, cautions, faults, tap_applies
