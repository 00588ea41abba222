"""The phase diagram.

The preset `phase-diagram` has two teachers for each beta, at d = 40. The table has the features
found at the least beta.

![Over n and beta: where a feature can be learned, and where each method
learns it](pictures/phase-diagram.png)
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table, Target, means_by


def measure(cache: Cache) -> Figures:
    config = preset("phase-diagram")
    table = cache.sweep(config)
    cache.publish("phase-diagram", "phase-diagram")
    densest = table[
        (table["readout"] == table["readout"].iloc[0])
        & table["n"].isin(config["problem"]["n"][1::2])
    ]
    densest = densest.assign(
        found=densest["k_c_mean"].fillna(densest["features_found"].astype(float))
    )
    theory = means_by(densest.assign(label="The theory's k_c"), "k_c")
    return Figures(
        [Table(theory + means_by(densest, "found"))],
        [Target("Core-minutes", cache.seconds / 60, 20)],
    )
