"""Hard directions.

The preset `phase-retrieval` has y = z^2. The published thresholds in n/d are from Maillard and
others (arXiv:2006.05228), and that of gradient descent with GeLU from Montanari and Wang
(arXiv:2602.01434).
"""

from typing import Any

import numpy as np

from bayes_fl import studies
from bayes_fl.studies.hard_directions import extrapolate
from scripts.cache import Cache, preset
from scripts.figures import Figures, Row, Table, count, mean

_VARIANTS: dict[str, dict[str, Any]] = {
    "Step 1.5, Huber threshold 1": {},
    "Step 0.25": {"learning_rate": 0.25},
    "Step 3": {"learning_rate": 3.0},
    "Huber threshold 0.25": {"huber": 0.25},
    "Huber threshold 4": {"huber": 4.0},
}


def descent(**variant: Any) -> Row:
    grid: dict[str, Any] = (
        {"deltas": (2.5, 4, 6, 9, 13, 20, 30), "repeats": 2, "paths": 10_000} if variant else {}
    )
    found = studies.descent_threshold(100, **grid, **variant)
    early = list(extrapolate(found.thresholds[:26]).values())
    return {
        "limit": [found.limit, found.limit_uncertainty],
        "from 25 steps": f"{min(early):.1f} to {max(early):.1f}",
    }


def measure(cache: Cache) -> Figures:
    link, config = "phase-retrieval", preset("phase-retrieval")
    evolution = studies.state_evolution(link)
    thresholds: list[Row] = [
        {
            "threshold": "Weak recovery",
            "published": "0.5",
            "ours": studies.weak_recovery_threshold(link),
        },
        {"threshold": "Information", "published": "1", "ours": evolution.information_threshold},
        {"threshold": "GAMP", "published": "1.13", "ours": evolution.algorithmic_threshold},
        {"threshold": "Gradient descent", "published": "6.0", "ours": cache(descent)["limit"]},
    ]
    variants = [
        {"descent": name} | cache(descent, **variant) for name, variant in _VARIANTS.items()
    ]
    table = cache.sweep(config | {"methods": config["methods"][:4], "figures": []})
    table = table.assign(delta=table["n"] / table["d"])
    successes = [
        {"successes": f"d = {d:,}"}
        | {
            f"n/d = {delta:g}": count(own["first_hit"].notna())
            for delta, own in rows.groupby("delta")
        }
        for d, rows in table.query("method == 'gradient-descent' and 4 <= delta <= 8").groupby("d")
    ]
    noisy = table.query("noise_var == 0.25 and delta == 2")
    predicted = {
        "spectral": np.mean(studies.spectral_overlap(link, 2, 0.25)),
        "gamp": studies.state_evolution(link, 0.25).gamp_overlap(2),
    }
    overlaps = [
        {
            "method": f"`{name}`",
            "simulated": mean(rows["squared_overlap"]),
            "theory": predicted[str(name)],
        }
        for name, rows in noisy.groupby("method")
    ]
    squared = "These squared overlaps are at d = 250 and n/d = 2, with the noise variance 0.25."
    limits = (
        "The limit for gradient descent depends on its settings, "
        "and on the steps from which it is extrapolated."
    )
    return Figures(
        [Table(thresholds), Table(variants, limits), Table(successes), Table(overlaps, squared)]
    )
