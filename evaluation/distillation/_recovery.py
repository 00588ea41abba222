"""Which units of the teacher's first layer a student has recovered."""

from typing import Any

import numpy as np

from bayes_fl.model import PlainPerceptron
from bayes_fl.numerics import unit_rows
from bayes_fl.teacher import match
from evaluation.distillation._task import LabelledRows

# Real inputs have few directions that vary much, so lower correlations come by chance.
RECOVERED = 0.95


def recovered_units(
    teacher: PlainPerceptron, student: PlainPerceptron, rows: LabelledRows
) -> list[dict[str, Any]]:
    """Return a record for each of those units, the most important first.

    Its `correlation` is the absolute one of its argument with that of a student's unit, in the best
    matching one to one. Its `importance` is the error of a teacher in which that argument is fixed
    at its mean.
    """
    centre = rows.X.mean(axis=0, dtype=float)
    of_student, of_teacher = (
        unit_rows(network.matrices[0] @ (rows.X - centre).T) for network in (student, teacher)
    )
    records = [
        {
            "unit": unit,
            "importance": rows.error_of(_with_fixed_unit(teacher, unit, centre)).mean,
            "correlation": float(correlation),
            "recovered": bool(correlation > RECOVERED),
        }
        for unit, correlation in enumerate(match(np.abs(of_student @ of_teacher.T)))
    ]
    return sorted(records, key=lambda record: -record["importance"])


def _with_fixed_unit(teacher: PlainPerceptron, unit: int, centre: np.ndarray) -> PlainPerceptron:
    """Return a copy of the teacher in which this unit sees the `centre`, whatever the input is."""
    copy = PlainPerceptron(teacher.matrices, teacher.biases, teacher.activations)
    copy.biases[0][unit] += copy.matrices[0][unit] @ centre
    copy.matrices[0][unit] = 0
    return copy
