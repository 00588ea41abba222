"""Choosing an estimator's settings on held-out training samples."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from baselines.tuning._samples import FEWEST_SAMPLES
    from baselines.tuning._space import (
        EXTENSION_FITS,
        SEARCH_FITS,
        checked_space,
        is_extensible,
        own_space,
        split_extend,
    )
    from baselines.tuning._tune import Tuning, tune, tune_built
