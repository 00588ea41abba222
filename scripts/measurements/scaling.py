"""Scaling exponents.

These are slopes of log error against log n with their 95% intervals, for the sparse teachers of the
preset `scaling` at d = 60. Adam is not tuned, and has k_c units.
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table, exponents


def measure(cache: Cache) -> Figures:
    methods = [
        {"name": "mclmc", "label": "MCLMC"},
        {"name": "adam", "label": "Adam", "width": "k_c", "tune": False},
    ]
    cache.sweep(preset("scaling") | {"methods": methods, "figures": ["scaling"]})
    return Figures([Table(exponents(cache.table_of("scaling")))])
