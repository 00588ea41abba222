"""How far a predictor is from the teacher, and which features it holds. Errors leave out the label noise.

Errors and cosines are under the law of the teacher's inputs.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import AnyNetwork, Expansion, Network, expand, inner, nonlinear_inner
from bayes_fl.numerics import unit_rows
from bayes_fl.teacher._input_laws import inputs_of
from bayes_fl.teacher._instances import Teacher, require_teacher, stream
from bayes_fl.utils import InputError, whole

FOUND = 0.7  # the absolute cosine above which a unit holds a feature
FOUND_IN_DRAW = (
    0.5  # the same for one posterior draw: the mean of such draws has the square root of it
)
_TEST_SAMPLES, _TEST_BLOCK = 100_000, 10_000


class Estimate(NamedTuple):
    value: float
    se: float


class ErrorParts(NamedTuple):
    """Three terms that sum to the error."""

    missed: float
    estimation: float
    spurious: float

    def columns(self) -> dict[str, float]:
        return {f"error_{name}": value for name, value in self._asdict().items()}


def exact_error(student: AnyNetwork, teacher: AnyNetwork) -> float:
    """E (student(x) - teacher(x))^2 over the teacher's inputs: with no test set, or over real held-out rows.

    Args:
        student: A `Network`, such as an estimator's `network_`.
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
    """
    if not (isinstance(student, Network) and isinstance(teacher, Network)):
        raise InputError(
            "An exact error needs two networks of one hidden layer, such as an estimator's network_ and "
            "problem.teacher(). For classes, depth or anything else, use evaluation.score or monte_carlo_error."
        )
    _require_same_inputs(student.rows, teacher)
    if (inputs := inputs_of(teacher)).held_out is not None:
        return error_on(student.predict, teacher, [inputs.held_out]).value
    return _distance(
        expand(inputs.on_white_inputs(student)), expand(inputs.on_white_inputs(teacher)), inner
    )


def monte_carlo_error(
    predict: Callable[[np.ndarray], ArrayLike],
    teacher: Teacher,
    *,
    samples: int = _TEST_SAMPLES,
    seed: int = 0,
) -> Estimate:
    """The same error for any predictor, as (value, standard error), on inputs apart from all training data.

    With real inputs those are the held-out rows, whatever `samples` and `seed` are.

    Args:
        predict: A function from inputs of shape (samples, d) to their predictions.
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
        samples: The number of test inputs.
        seed: Determines them.
    """
    require_teacher(teacher)
    if not callable(predict):
        raise InputError(
            f"predict must be a function, such as model.predict, not {type(predict).__name__}."
        )
    return error_on(
        predict, teacher, inputs_for_testing(teacher, seed, whole("samples", samples, 2))
    )


def inputs_for_testing(
    teacher: Teacher, seed: int, samples: int = _TEST_SAMPLES
) -> Iterable[np.ndarray]:
    """In blocks. They are the same for every method, so that comparisons are paired."""
    if (inputs := inputs_of(teacher)).held_out is not None:
        return [inputs.held_out.copy()]  # a predictor may change its argument
    rng = stream(seed, "test")
    sizes = (min(_TEST_BLOCK, samples - first) for first in range(0, samples, _TEST_BLOCK))
    return (inputs.draw(rng, size, teacher.rows.shape[1]) for size in sizes)


def error_on(
    predict: Callable[[Any], ArrayLike], teacher: Teacher, blocks: Iterable[Any]
) -> Estimate:
    """The mean squared difference over these blocks of inputs."""
    predicted, true = predictions_on(predict, teacher, blocks)
    return mean_square(predicted - true)


def mean_square(differences: np.ndarray) -> Estimate:
    squares = differences**2
    return Estimate(float(squares.mean()), float(squares.std(ddof=1) / np.sqrt(squares.size)))


def predictions_on(
    predict: Callable[[Any], ArrayLike], teacher: Teacher, blocks: Iterable[Any]
) -> np.ndarray:
    """The predictions and the teacher's values, as two rows."""
    pairs = []
    for X in blocks:
        if (
            np.shape(X)[1:] != teacher.rows.shape[1:]
            or not np.isfinite(np.asarray(X, dtype=float)).all()
        ):
            raise InputError(
                f"X must be finite and of shape (samples, {teacher.rows.shape[1]}); it has {np.shape(X)}."
            )
        target, values = teacher.predict(np.asarray(X)), np.asarray(predict(X), dtype=float)
        if values.shape not in ((len(X),), (len(X), 1)):
            raise InputError(
                f"predict must return one value a sample, but gave shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise InputError("predict returned values that are not finite.")
        pairs.append([values.ravel(), target])
    if (pooled := np.hstack(pairs)).shape[1] < 2:
        raise InputError("X needs at least 2 samples.")
    return pooled


def matched_overlaps(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    """Each feature's absolute cosine with its row in the best one-to-one matching; 0 if it gets no row.

    Args:
        rows: The student's, of shape (units, d).
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
    """
    return match(_absolute_cosines(rows, teacher))


def features_found(rows: ArrayLike, teacher: Teacher) -> int:
    """The number of features with which some row has an absolute cosine above 0.7.

    Args:
        rows: The student's, of shape (units, d).
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
    """
    return int(found_mask(rows, teacher).sum())


def found_mask(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    return best_overlaps(rows, teacher) > FOUND


def best_overlaps(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    """Each feature's largest absolute cosine with any row."""
    return _absolute_cosines(rows, teacher).max(axis=0, initial=0)


def match(similarity: np.ndarray) -> np.ndarray:
    """For each column, its entry in the assignment of rows to columns with the largest sum."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(similarity, maximize=True)
    matched = np.zeros(similarity.shape[1])
    matched[columns] = similarity[rows, columns]
    return matched


def split_error(
    error: float, found: np.ndarray, teacher: Network, student: Network | None
) -> ErrorParts:
    """Split an error on Gaussian inputs by cause. Any unit can fit degrees 0 and 1, so those count as estimation.

    `missed` is the nonlinear power of the features not `found`. `spurious` is what the nonlinear error
    would lose without the units that hold no feature: negative if they help, 0 if there is no `student`.
    """
    inputs = inputs_of(teacher)
    target = expand(inputs.on_white_inputs(teacher))
    lost = target.units(~found)
    missed, spurious = float(nonlinear_inner(lost, lost)[0]), 0.0
    if student is not None:
        full = expand(inputs.on_white_inputs(student))
        pruned = full.units(_absolute_cosines(student.rows, teacher).max(axis=1) > FOUND)
        spurious = _distance(full, target, nonlinear_inner) - _distance(
            pruned, target, nonlinear_inner
        )
    return ErrorParts(missed, error - missed - spurious, spurious)


def _distance(
    a: Expansion, b: Expansion, product: Callable[[Expansion, Expansion], np.ndarray]
) -> float:
    with np.errstate(all="ignore"):
        distance = float((product(a, a) - 2 * product(a, b) + product(b, b))[0])
    if not np.isfinite(distance):
        raise InputError(
            "The network's weights are not finite, or so large that its error overflows."
        )
    return max(0.0, distance)


def _absolute_cosines(rows: ArrayLike, teacher: Teacher) -> np.ndarray:
    rows = np.asarray(rows, dtype=float)
    _require_same_inputs(rows, teacher)
    if (bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))).size:
        raise InputError(
            f"Directions must be finite, and row {bad[0]} is not. Give a dead unit a row of zeros."
        )
    standardise = inputs_of(teacher).standardise
    return np.abs(unit_rows(standardise(rows)) @ unit_rows(standardise(teacher.rows)).T)


def _require_same_inputs(rows: np.ndarray, teacher: Teacher) -> None:
    require_teacher(teacher)
    if rows.ndim != 2 or rows.shape[1] != teacher.rows.shape[1]:
        raise InputError(
            f"Rows must have shape (units, {teacher.rows.shape[1]}), not {rows.shape}."
        )
