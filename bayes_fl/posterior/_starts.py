"""Where chains begin. The transitions are of first order, so the start decides what a run shows."""

import numpy as np

from bayes_fl.model import KnownModel


def start_rows(model: KnownModel, teacher_rows: np.ndarray, planted: int, rng: np.random.Generator) -> np.ndarray:
    """A draw from the prior, with its first `planted` rows replaced by the teacher's."""
    rows, planted = model.draw_prior(teacher_rows.shape[1], rng), min(planted, model.features)
    rows[:planted] = teacher_rows[:planted]
    return rows


def describe_start(start: str, planted: int) -> str:
    """The label that goes with a result wherever it is shown."""
    if start == "guided":
        return f"guided start: conditional on the theory's k_c = {planted}"
    if start == "teacher":
        return "teacher start: may hold more features than equilibrium does"
    return "random start: may hold fewer features than equilibrium does"
