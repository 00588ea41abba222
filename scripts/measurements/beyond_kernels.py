"""Beyond kernels.

These are the errors in the preset `beyond-kernels` at d = 20, over five seeds.
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table, means_by


def measure(cache: Cache) -> Figures:
    table = cache.sweep(preset("beyond-kernels")).query("d == 20 and n in (250, 1000, 4000)")
    return Figures([Table(means_by(table, "error", "method"))])
