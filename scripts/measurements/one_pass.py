"""One pass.

The preset `one-pass` has three teachers with sparse readouts, d = 40 and k = 16. Exponents have
their 95% intervals.

![Error against floating-point operations, for each width and at its best](pictures/frontier.png)
"""

import pandas as pd

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table, Target, exponents, without_settings


def measure(cache: Cache) -> Figures:
    cache.sweep(preset("one-pass"))
    cache.publish("frontier", "frontier")
    laws = pd.concat(map(cache.table_of, ("one-pass", "frontier")))
    laws = laws.assign(method=without_settings(laws["method"]))
    return Figures([Table(exponents(laws))], [Target("Core-minutes", cache.seconds / 60, 20)])
