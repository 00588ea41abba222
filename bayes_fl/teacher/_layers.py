"""The overlaps of a deep student with a deep teacher, layer by layer.

Hidden units come in any order, and with an odd activation in either sign. So each layer's units are matched to the
teacher's, and the next layer's columns are put in that order before its rows are compared.
"""

from collections.abc import Sequence

import numpy as np

from bayes_fl.model import AnyNetwork, as_stack
from bayes_fl.numerics import unit_rows
from bayes_fl.teacher._input_laws import inputs_of
from bayes_fl.teacher._metrics import match


def layer_cosines(layers: Sequence[np.ndarray], teacher: AnyNetwork) -> list[np.ndarray]:
    """For each of the student's `layers`, the cosines of its rows with the teacher's, of shape (unit, feature)."""
    from scipy.optimize import linear_sum_assignment

    standardise = inputs_of(teacher).standardise
    true_layers = as_stack(teacher).layers
    cosines = [unit_rows(standardise(layers[0])) @ unit_rows(standardise(true_layers[0])).T]
    for rows, true_rows in zip(layers[1:], true_layers[1 : len(layers)], strict=True):
        below = cosines[-1]
        units, features = linear_sum_assignment(np.abs(below), maximize=True)
        signs = np.sign(below[units, features]) if teacher.activation.is_odd else 1
        cosines.append((signs * unit_rows(rows)[:, units]) @ unit_rows(true_rows)[:, features].T)
    return cosines


def layer_overlaps(cosines: Sequence[np.ndarray]) -> list[float]:
    """Each layer's mean matched overlap."""
    return [float(match(np.abs(layer)).mean()) for layer in cosines]
