"""Freeing a perceptron's rows from the traps that annealing leaves them in.

An activation with a quadratic part lets a row's norm stand in for its readout. A feature can then
freeze in the wrong row at the wrong norm, or be shared by two rows. If the nonlinear part is even,
as ReLU's is, it can also freeze with the wrong sign, for which the weak rows make up. The data
hardly tell these states from the right one, but the prior does, by tens of nats.

These steps are no exact moves, so they are only for finding a start.
"""

import numpy as np

from bayes_fl.model import KnownPerceptron
from bayes_fl.numerics import unit_rows

_QUADRATIC = 0.05  # the least share of degree 2 in the nonlinear power
_ROUNDING = 1e-12  # which is all the nonlinear power that a linear activation has
_SAME = 0.8  # rows with a larger absolute cosine share one feature
_NORMS = np.geomspace(0.5, 2, 25)  # that a sorted row may have
_CLEAR = 2.0  # standard deviations by which a readout must show in the linear part


def can_be_sorted(model: KnownPerceptron) -> bool:
    """Return whether it has one plain layer, whose rows can be so trapped."""
    if model.inner or model.bias_sd:
        return False
    squares = model.activation.hermite[2:] ** 2
    return model.outputs == 1 and bool(squares[0] > _QUADRATIC * squares.sum() + _ROUNDING)


def sorted_rows(model: KnownPerceptron, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return rows with nearly the same function, and each feature in the row that suits it."""
    readouts = model.readouts
    directions = unit_rows(rows.astype(float))
    strengths = readouts * _amplitudes(model, np.linalg.norm(rows, axis=1))
    _merge_twins(model, directions, strengths, rng)

    order = np.argsort(strengths)[np.argsort(np.argsort(readouts))]
    wanted = np.divide(strengths[order], readouts, out=np.ones(len(rows)), where=readouts != 0)
    norms = np.interp(wanted, np.maximum.accumulate(_amplitudes(model, _NORMS)), _NORMS)
    moved = norms[:, None] * directions[order]
    if model.activation.hermite[1] ** 2 < 0.01 * model.activation.variance:
        return moved
    return _with_linear_part(model, moved, readouts @ rows)


def _amplitudes(model: KnownPerceptron, norms: np.ndarray) -> np.ndarray:
    """Return a unit's nonlinear part at each of these norms, as a multiple of that at 1."""
    usual = model.activation.hermite[2:]
    return model.activation.scaled_hermite(norms)[:, 2:] @ usual / (usual @ usual)


def _is_even(model: KnownPerceptron) -> bool:
    """Return whether the activation's nonlinear part is the same for a row and its negative."""
    squares = model.activation.hermite[2:] ** 2
    return bool(squares[1::2].sum() < 1e-6 * squares.sum())


def _merge_twins(
    model: KnownPerceptron, directions: np.ndarray, strengths: np.ndarray, rng: np.random.Generator
) -> None:
    """Give each shared feature to one row, and the other a random direction with no strength."""
    for keeper in np.argsort(-np.abs(strengths)):
        cosines = directions @ directions[keeper]
        is_twin = (np.abs(cosines) if _is_even(model) else cosines) > _SAME
        is_twin &= strengths * strengths[keeper] > 0
        if is_twin.sum() < 2:
            continue
        shares = is_twin * np.abs(strengths) * np.sign(cosines)
        merged = unit_rows(shares @ directions), strengths[is_twin].sum()
        directions[is_twin] = unit_rows(rng.standard_normal(directions[is_twin].shape))
        strengths[is_twin] = 0
        directions[keeper], strengths[keeper] = merged


def _with_linear_part(model: KnownPerceptron, rows: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Return rows whose weighted sum is `linear`. The strong ones may flip, and the weak shift."""
    readouts = model.readouts
    rows = rows.copy()
    is_weak = np.ones(len(rows), bool)
    left = linear.copy()
    for index in np.argsort(-np.abs(readouts))[:-1]:
        others = np.sum(readouts[is_weak] ** 2) - readouts[index] ** 2
        if abs(readouts[index]) < _CLEAR * np.sqrt(max(others, 0) / model.d):
            break
        if _is_even(model) and readouts[index] * rows[index] @ left < 0:
            rows[index] *= -1
        left -= readouts[index] * rows[index]
        is_weak[index] = False
    weak = is_weak * readouts
    return rows + np.outer(weak, linear - readouts @ rows) / (weak @ weak + 1e-30)
