"""The queries that the theory asks for, for a trained network of one hidden layer.

The theory has no biases, and all of its rows have one norm. So it is given a stand-in, with the
teacher's mean norm, readouts under which each unit keeps its nonlinear power, and the spectrum of
the standardised inputs. Where the theory needs white inputs, it gets those.
"""

from dataclasses import replace

import numpy as np

from bayes_fl.model import PlainPerceptron, get_activation
from bayes_fl.teacher import Problem
from bayes_fl.theory import NoTheoryError, solve_theory
from bayes_fl.utils import InputError
from evaluation.distillation._task import FEWEST_QUERIES

# The forecast was within a factor of 2 for these, with one hidden layer and one output.
_TESTED_ACTIVATIONS = ("relu", "tanh")
_TESTED_TARGETS = (0.001, 0.01)


def trusted_forecast(teacher: PlainPerceptron | None, X: np.ndarray, target: float) -> int | None:
    """Return the `forecast`, or None for a teacher or a target for which it may be far off."""
    if not teacher or teacher.sizes[2:] != (1,):
        return None
    lowest, highest = _TESTED_TARGETS
    if teacher.activation_names not in _TESTED_ACTIVATIONS or not lowest <= target <= highest:
        return None
    try:
        queries = forecast(teacher, X, target)
    except InputError:  # the theory refuses the stand-in, as it does one with a single input
        return None
    # The stand-in for a nearly linear teacher needs next to none.
    return queries if queries >= FEWEST_QUERIES else None


def forecast(teacher: PlainPerceptron, X: np.ndarray, target: float) -> int:
    """Return the queries for an error that is this share of the outputs' variance on the rows X."""
    rows, readouts = teacher.matrices
    activation = teacher.activations[0]
    arguments = X @ rows.T + teacher.biases[0]
    nonlinear = [_nonlinear_power(z, activation(z)) for z in arguments.T]
    powers = np.mean(readouts**2, axis=0) * nonlinear
    if not powers.any():
        raise NoTheoryError("The teacher is linear on these rows.")
    varying = X[:, np.ptp(X, axis=0) > 0]
    norm = float(np.average(arguments.std(axis=0), weights=powers))

    def scaled(z: np.ndarray) -> np.ndarray:
        return activation(norm * z)

    # The theory's readouts have the norm 1.
    scale = powers.sum() / np.sum(get_activation(scaled).hermite[2:] ** 2)
    error = target * teacher.output(X).var(axis=0).mean() / scale
    strengths = np.sqrt(powers[powers > 1e-12 * powers.max()])
    white = Problem(
        d=varying.shape[1],
        k=len(strengths),
        n=1,
        noise_var=error / 100,
        activation=scaled,
        readout=strengths.tolist(),
        outputs=len(readouts),
    )
    spectrum = np.linalg.eigvalsh(np.corrcoef(varying.T)).clip(min=0).tolist()
    try:
        return solve_theory(replace(white, inputs=spectrum), target_error=error).problem.n
    except NoTheoryError:
        return solve_theory(white, target_error=error).problem.n


def _nonlinear_power(z: np.ndarray, activity: np.ndarray) -> float:
    """Return the variance that a straight line in z leaves of a unit's activity."""
    line = np.column_stack([z, np.ones_like(z)])
    return float(np.var(activity - line @ np.linalg.lstsq(line, activity)[0]))
