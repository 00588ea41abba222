"""A user's NumPyro function: calling it, its density on their data, and its predictions.

`examine` finds how to call it, or refuses it. Nothing here runs a chain.
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.inference.numpyro._density import Joint, OwnTarget
    from bayes_fl.inference.numpyro._function import (
        Form,
        Function,
        OwnFunction,
        Sites,
        apart_from_other_precision,
        examine,
        numpyro_settings,
    )
    from bayes_fl.inference.numpyro._predictions import (
        PREDICTING,
        REPEATS,
        Fitted,
        OwnPredictor,
        fit_and_label,
        over_draws,
        thinned,
    )
