"""Adam in a sweep.

A sweep runs `adam` with no settings, which is the same as `tune = true`, and with `tune = false`.
Each family has two teachers with d = 20, k = 5 and n = 1,000, or for ReLU d = 24, k = 12 and
n = 300. The entries are ratios to the default optimum.
"""

from scripts.cache import Cache
from scripts.figures import Figures, Table, mean

_FAMILIES = {
    "`tanh2`": {},
    "`relu`": {"activation": "relu", "d": 24, "k": 12, "n": 300},
    "`erf`, dense": {"activation": "erf", "readout": "power:0.3"},
    "`gelu`": {"activation": "gelu"},
    "`logistic`": {"likelihood": "logistic"},
    "Inputs `power:1`": {"inputs": "power:1"},
}
_SETTINGS = {"no settings": {}, "untuned": {"tune": False}}


def measure(cache: Cache) -> Figures:
    methods = [
        {"name": "adam", "label": f"{family}: {way}", "problem": problem} | settings
        for family, problem in _FAMILIES.items()
        for way, settings in _SETTINGS.items()
    ]
    shared = {"d": 20, "k": 5, "n": 1000, "noise_var": 0.01}
    table = cache.sweep({"seeds": [10, 11], "figures": [], "problem": shared, "methods": methods})
    ratios = {label: mean(rows["ratio"]) for label, rows in table.groupby("label")}
    rows = [
        {"family": family} | {way: ratios[f"{family}: {way}"] for way in _SETTINGS}
        for family in _FAMILIES
    ]
    return Figures([Table(rows)])
