"""Which units of the teacher's first layer a student has recovered."""

from collections.abc import Iterator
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
    importances = list(_importances(teacher, rows))
    records = [
        {
            "unit": unit,
            "importance": importances[unit],
            "correlation": float(correlation),
            "recovered": bool(correlation > RECOVERED),
        }
        for unit, correlation in enumerate(match(np.abs(of_student @ of_teacher.T)))
    ]
    return sorted(records, key=lambda record: -record["importance"])


def _importances(teacher: PlainPerceptron, rows: LabelledRows) -> Iterator[float]:
    """Yield the teacher's error when each unit's argument in turn is fixed at its mean."""
    first, second, *later = zip(teacher.matrices, teacher.biases, teacher.activations, strict=True)
    matrix, bias, activation = first
    arguments = rows.X @ matrix.T + bias
    activity = activation(arguments)
    changes = activation(arguments.mean(axis=0)) - activity
    outgoing, next_bias, next_activation = second
    next_arguments = activity @ outgoing.T + next_bias
    variance = rows.y.var(axis=0).mean()
    for change, weights in zip(changes.T, outgoing.T, strict=True):
        hidden = next_activation(next_arguments + np.outer(change, weights))
        for matrix, bias, activation in later:
            hidden = activation(hidden @ matrix.T + bias)
        yield float(np.mean((hidden - rows.y.reshape(hidden.shape)) ** 2) / variance)
