"""What moves the threshold of gradient descent with GeLU: step, loss, start, horizon, extrapolation and finite d."""

from typing import Any

import numpy as np

from bayes_fl import studies
from bayes_fl.studies.hard_directions import extrapolate

VARIANTS: list[dict[str, Any]] = [
    {"learning_rate": 0.25},
    {"learning_rate": 3.0},
    {"huber": 0.25},
    {"huber": 4.0},
    {"init_norm": 0.1},
    {"init_norm": 3.0},
]


def describe(thresholds: np.ndarray) -> str:
    return ", ".join(f"t={t}: {thresholds[t]:.1f}" for t in (0, 5, 10, 25, 100, 300) if t < thresholds.size)


def main() -> None:
    found = studies.descent_threshold(100)
    print("default:", describe(found.thresholds), f"limit {found.limit:.1f} +- {found.limit_uncertainty:.1f}")
    for horizon in (5, 10, 25, 100):
        fits = extrapolate(found.thresholds[: horizon + 1])
        print(f"extrapolated from t <= {horizon}:", ", ".join(f"{name} {limit:.1f}" for name, limit in fits.items()))
    # A start's overlap is typically 0.67 / sqrt(d), and success is an overlap of 0.5 at a norm of about 1.5.
    for d in (250, 1000, 4000, 10**6):
        delta = np.interp(np.log(0.75 * np.sqrt(d) / 0.67), np.log(np.abs(found.growth).max(axis=1)), found.deltas)
        print(f"linear growth alone suffices within 100 steps at d = {d:,} above n/d = {delta:.1f}")
    long = studies.descent_threshold(300, deltas=(8, 10.5, 13), repeats=2, paths=15_000)
    print(
        "300 steps:", describe(long.thresholds), f"limit {long.limit:.1f} +- {long.limit_uncertainty:.1f}", flush=True
    )
    for variant in VARIANTS:
        found = studies.descent_threshold(100, deltas=(2.5, 4, 6, 9, 13, 20, 30), repeats=2, paths=10_000, **variant)
        limit = f"limit {found.limit:.1f} +- {found.limit_uncertainty:.1f}"
        early = ", ".join(f"{value:.1f}" for value in extrapolate(found.thresholds[:26]).values())
        print(variant, describe(found.thresholds), f"{limit}; from t <= 25: {early}", flush=True)


if __name__ == "__main__":
    main()
