"""What the studies share: the family of index problems, and ways to show them."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.studies.index._family import few_directions, register, span_overlaps
    from evaluation.studies.index._figures import (
        arrival,
        by_link,
        detail,
        plot_arrivals,
        setting,
        shared_settings,
    )
    from evaluation.studies.index._prediction import NEEDS_LINK, Prediction, index_problem
