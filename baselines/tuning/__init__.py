"""Choosing an estimator's settings on held-out training samples.

The names from `_space` do not load scikit-learn, so that a config is checked quickly.
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from baselines.tuning._space import (
        EXTENSION_FITS,
        FEWEST_SAMPLES,
        SEARCH_FITS,
        checked_space,
        is_extensible,
        own_space,
        split_extend,
    )
    from baselines.tuning._tune import Tuning, tune, tune_built
