"""Adam against the published runs.

These are errors for one sparse teacher at d = 200 and n = 40,000. The published ones have the
standard deviation of nine runs.
"""

from scripts.cache import Cache
from scripts.figures import Figures, Row, Table, means_by, without_settings

_PUBLISHED = {10: [0.00902, 0.00041], 20: [0.00766, 0.00065], 50: [0.01837, 0.00149]}


def measure(cache: Cache) -> Figures:
    problem = {"d": 200, "k": 100, "n": 40_000, "noise_var": 0.01, "rows": "orthogonal"}
    methods = [
        {
            "name": "adam",
            "label": "The paper's protocol",
            "protocol": "paper",
            "width": list(_PUBLISHED),
        },
        {
            "name": "adam",
            "label": "Our protocol, untuned",
            "tune": False,
            "width": list(_PUBLISHED),
        },
    ]
    table = cache.sweep(
        {"problem": problem, "methods": methods, "optimum": "theory", "figures": []}
    )
    table = table.assign(label=without_settings(table["label"]))
    published: Row = {f"width = {width}": error for width, error in _PUBLISHED.items()}
    return Figures(
        [Table([{"": "Published"} | published, *means_by(table, "error", across="width")])]
    )
