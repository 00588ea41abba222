"""The learning rate.

These are the samples that SGD needs for an overlap of 0.5, for the link He3 at d = 50: the median
of 24 runs of the preset `learning-rate`, and the prediction.
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table


def measure(cache: Cache) -> Figures:
    config = preset("learning-rate")
    online, with_trial = config["methods"][:2]
    methods = [online, with_trial | {"trial_rate": [1e-3, 0.01, 0.1]}]
    cache.sweep(config | {"methods": methods, "figures": ["hits-by-rate"]})
    table = cache.table_of("hits-by-rate")[
        ["rule", "trial_rate", "arrived", "median samples", "predicted"]
    ]
    return Figures(
        [Table(table.astype(str).rename(columns={"trial_rate": "trial rate"}).to_dict("records"))]
    )
