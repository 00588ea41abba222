"""Emergence for He4.

Five teachers have the activation `he4`, d = k = 32 and orthogonal rows. Students of 4 to 128 units
make one pass at a constant rate. *Homogeneous* is the parametrisation of Ren, Nichani, Wu and Lee
(arXiv:2504.19983), trained by plain SGD. The first exponent is that of the n at which a feature
emerges, and the others are the error's, each with its 95% interval.

![Each feature's overlap along one pass, and the n at which it emerges](pictures/emergence.png)
"""

import pandas as pd

from scripts.cache import Cache
from scripts.figures import Figures, Table, exponents, without_settings

_WIDTHS = [4, 8, 16, 32, 64, 128]
_PROBLEM = {
    "d": 32,
    "k": 32,
    "n": 4_096_000,
    "noise_var": 1e-4,
    "activation": "he4",
    "rows": "orthogonal",
}
# The rates were chosen on a smaller teacher with the seed 100.
_METHODS = [
    {
        "name": "scripts.common.homogeneous:Homogeneous",
        "label": "Homogeneous",
        "learning_rate": 0.002,
    },
    {"name": "adam", "label": "Adam", "learning_rate": 0.001},
]
_BETA = 1.0
_PREDICTED = {
    "1/v": 1.0,
    "samples": (1 - 2 * _BETA) / _BETA,
    "width": 1 - 2 * _BETA,
    "operations": (1 - 2 * _BETA) / (1 + _BETA),
}


def measure(cache: Cache) -> Figures:
    figures = ["emergence", "one-pass", "frontier"]
    methods = [method | {"online": True, "width": _WIDTHS} for method in _METHODS]
    problem = _PROBLEM | {"readout": f"power:{_BETA}"}
    cache.sweep({"problem": problem, "methods": methods, "seeds": 5, "figures": figures})
    cache.publish("emergence", "emergence")
    laws = pd.concat(map(cache.table_of, figures)).fillna({"against": "1/v"})
    laws = laws.assign(
        method=without_settings(laws["method"]), predicted=laws["against"].map(_PREDICTED)
    )
    rows = exponents(
        laws[["method", "against", "predicted", "exponent", "95% low", "95% high", "from", "to"]]
    )
    for row, emerged in zip(rows, laws["emerged"], strict=True):
        row |= {"holds over": f"{emerged} features"} if isinstance(emerged, str) else {}
    return Figures([Table(sorted(rows, key=lambda row: row["method"], reverse=True))])
