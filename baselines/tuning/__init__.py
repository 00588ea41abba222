"""Choosing an estimator's settings on held-out training samples."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from baselines.tuning._space import SEARCH_FITS, checked_space, own_space
    from baselines.tuning._tune import Tuning, tune, tune_built
