"""The effective width, measured by umbrella sampling."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.width._measure import free_overlaps, measure_width
    from bayes_fl.width._options import WidthOptions, require_features
    from bayes_fl.width._result import Width
