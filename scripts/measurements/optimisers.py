"""Four optimisers.

The preset `optimisers` tunes each for three teachers at d = 40. The table is for n = 6,000 and 500
epochs.

![Ratio to the optimum and features found, against samples and passes](pictures/optimisers.png)
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table, mean, without_settings


def measure(cache: Cache) -> Figures:
    table = cache.sweep(preset("optimisers"))
    cache.publish("optimisers", "optimisers")
    longest = table[(table["n"] == 6000) & table["settings"].str.contains('"epochs": 500')]
    names = without_settings(longest["label"])
    rows = [
        {"ratio for": f"`{activation}`"}
        | {name: mean(own["ratio"]) for name, own in part.groupby(names, sort=False)}
        for activation, part in longest.groupby("activation", sort=False)
    ]
    return Figures([Table(rows)])
