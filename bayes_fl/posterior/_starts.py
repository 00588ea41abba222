"""Where chains begin. The transitions are of first order, so the start decides what a run shows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bayes_fl.mcmc import Checkpoint
from bayes_fl.model import KnownModel
from bayes_fl.posterior._weighing import Weighing, weigh
from bayes_fl.tap import cautions, faults, infer_states, score_error
from bayes_fl.teacher import Instance
from bayes_fl.theory import Theory
from bayes_fl.utils import progress_bar

_TAP = "tap start: the teacher proposed the states, and the data weighed them"
_FAILED_TAP = "tap start: conditional on the states of a TAP run that failed its own verdict"


class Start(NamedTuple):
    rows: Callable[[np.random.Generator], np.ndarray]  # draws one chain's
    label: str  # goes with a result wherever it is shown
    weighing: Weighing | None = None


def start_rows(model: KnownModel, teacher_rows: np.ndarray, planted: int, rng: np.random.Generator) -> np.ndarray:
    """A draw from the prior, with its first `planted` rows replaced by the teacher's."""
    rows, planted = model.draw_prior(teacher_rows.shape[1], rng), min(planted, model.features)
    rows[:planted] = teacher_rows[:planted]
    return rows


def planted_start(name: str, model: KnownModel, teacher_rows: np.ndarray, theory: Theory | None) -> Start:
    k_c = theory.k_c if theory else 0
    planted, label = {
        "guided": (k_c, f"guided start: conditional on the theory's k_c = {k_c}"),
        "teacher": (len(teacher_rows), "teacher start: may hold more features than equilibrium does"),
        "random": (0, "random start: may hold fewer features than equilibrium does"),
    }[name]
    return Start(lambda rng: start_rows(model, teacher_rows, planted, rng), label)


def tap_start(model: KnownModel, instance: Instance, rng: np.random.Generator, progress: bool) -> Start:
    """Each chain gets a state of its own from TAP's heaviest phase."""
    teacher, X, y = instance
    # BLAS's idle threads spin, and would take the cores from the compiled code.
    with threadpool_limits(1, "blas"), progress_bar("tap", progress) as report:
        mixture = infer_states(model, X, y, teacher.rows, rng, report)
    if any(faults(mixture, X.shape[1], score_error(mixture, teacher, len(y))[0])):
        return Start(mixture.heaviest().draw_rows, _FAILED_TAP)
    weighing = weigh(mixture, teacher, len(y), [caution.sentence for caution in cautions(mixture, X.shape[1], len(y))])
    return Start(mixture.heaviest().draw_rows, _TAP, weighing)


def resumed_tap_start(stored: Checkpoint) -> Start:
    """The chains have their positions, and TAP need not run again."""

    def rows(rng: np.random.Generator) -> np.ndarray:
        raise FileNotFoundError(f"The checkpoint {stored.path} was removed while it was being read.")

    return Start(rows, _TAP, Weighing(**stored.extras)) if stored.extras else Start(rows, _FAILED_TAP)
