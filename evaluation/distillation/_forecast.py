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


def forecast(teacher: PlainPerceptron, X: np.ndarray, target: float) -> int:
    """Return the queries for an error that is this share of the outputs' variance on the rows X."""
    rows, readouts = teacher.matrices
    activation = teacher.activations[0]
    arguments = X @ rows.T + teacher.biases[0]
    nonlinear = [_nonlinear_power(z, activation(z)) for z in arguments.T]
    powers = np.mean(readouts**2, axis=0) * nonlinear
    norm = float(np.average(arguments.std(axis=0), weights=powers))

    def scaled(z: np.ndarray) -> np.ndarray:
        return activation(norm * z)

    # The theory's readouts have the norm 1.
    scale = powers.sum() / np.sum(get_activation(scaled).hermite[2:] ** 2)
    error = target * teacher.output(X).var(axis=0).mean() / scale
    strengths = np.sqrt(powers[powers > 1e-12 * powers.max()])
    white = Problem(
        d=X.shape[1],
        k=len(strengths),
        n=1,
        noise_var=error / 100,
        activation=scaled,
        readout=strengths.tolist(),
        outputs=len(readouts),
    )
    spectrum = np.linalg.eigvalsh(np.corrcoef(X.T)).clip(min=0).tolist()
    try:
        return solve_theory(replace(white, inputs=spectrum), target_error=error).problem.n
    except NoTheoryError:
        return solve_theory(white, target_error=error).problem.n


def _nonlinear_power(z: np.ndarray, activity: np.ndarray) -> float:
    """Return the variance that a straight line in z leaves of a unit's activity."""
    return float(np.var(activity - np.polynomial.Polynomial.fit(z, activity, 1)(z)))
