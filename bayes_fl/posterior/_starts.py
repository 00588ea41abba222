"""Where chains begin. The transitions are of first order, so the start decides what a run shows."""

import numpy as np

from bayes_fl.posterior._student import Student


def start_rows(student: Student, teacher_rows: np.ndarray, planted: int, rng: np.random.Generator) -> np.ndarray:
    """A draw from the prior, with its first `planted` rows replaced by the teacher's."""
    d = teacher_rows.shape[1]
    rows = rng.standard_normal((student.readouts.size, d)) / np.sqrt(d)
    planted = min(planted, student.features)
    rows[:planted] = teacher_rows[:planted]
    return rows


def describe_start(start: str, planted: int) -> str:
    """The label that goes with a result wherever it is shown."""
    if start == "guided":
        return f"guided start: conditional on the theory's k_c = {planted}"
    if start == "teacher":
        return "teacher start: may hold more features than equilibrium does"
    return "random start: may hold fewer features than equilibrium does"
