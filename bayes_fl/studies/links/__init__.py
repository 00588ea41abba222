"""The links that all studies share, and the law of their labels."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.studies.links._labels import (
        HIT,
        LEAST_MOMENT,
        NEGLIGIBLE,
        bin_labels,
        index_nodes,
        label_law,
    )
    from bayes_fl.studies.links._links import LINKS, Link, LinkLike, get_link, single_index
    from bayes_fl.studies.links._zonal import Zonal, gegenbauer, harmonics
