"""What the studies share: the family of index problems, and ways to show them."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.studies.index._family import (
        NEEDS_LINK,
        Prediction,
        few_directions,
        index_problem,
        register,
        span_overlaps,
    )
    from evaluation.studies.index._figures import (
        arrival,
        by_link,
        detail,
        plot_arrivals,
        setting,
        shared_settings,
    )
