"""One giant step.

The preset `giant-step` has d = 200 and 12 seeds. The best linear predictor has the error 1.
"""

import json

from scripts.cache import Cache, preset
from scripts.figures import Figures, Row, Table, mean


def measure(cache: Cache) -> Figures:
    table = cache.sweep(preset("giant-step")).query("method == 'giant-step'")
    steps = table["settings"].map(lambda settings: str(json.loads(settings)["exponent"]))
    errors: Row = {
        step: mean(table.loc[steps == step, "error"])
        for step in ("none", "0", "0.2", "0.3", "0.45")
    }
    return Figures([Table([{"exponent": "Error"} | errors])])
