"""Against the published chains.

One dense teacher at d = 200 is sampled as in the paper, from the start `guided`. The entries are
half Gibbs errors, and the published ones are means of 16 runs.
"""

from dataclasses import replace

from scripts.cache import Cache
from scripts.common.problems import PAPER, by_mclmc
from scripts.figures import Figures, Table

_PUBLISHED = {
    6000: 0.1027,
    30_000: 0.0763,
    42_000: 0.0615,
    54_000: 0.0407,
    66_000: 0.02105,
    120_000: 0.00850,
}


def measure(cache: Cache) -> Figures:
    rows = []
    for n, published in _PUBLISHED.items():
        run = cache(by_mclmc, replace(PAPER, n=n), start="guided", budget=4000)
        ours = [run["half_gibbs_error"], run["half_gibbs_error_se"]]
        failed = ", ".join(dict.fromkeys(run["failed_checks"])) or "none"
        rows.append({"n": n, "ours": ours, "published": f"{published}", "failed checks": failed})
    return Figures([Table(rows)])
