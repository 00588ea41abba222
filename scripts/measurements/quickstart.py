"""The quickstart.

`make demo` has three sparse teachers at d = 80. The entries are ratios to the sampled optimum. Adam
has k_c units, is tuned, and meets two of the teachers.
"""

from scripts.cache import Cache, preset
from scripts.figures import Figures, Table, Target, means_by


def measure(cache: Cache) -> Figures:
    table = cache.sweep(preset("quickstart"))
    cache.publish("error", "quickstart")
    samplers = table.query("optimum_kind == 'sampled'")
    unconverged = Target(
        f"Unconverged runs among the samplers' {len(samplers)}",
        samplers["converged"].eq(False).sum(),
        0,
    )
    return Figures(
        [Table(means_by(table[table["optimum_kind"].isna()], "ratio", "method"))], [unconverged]
    )
