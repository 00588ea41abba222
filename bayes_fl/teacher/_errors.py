"""How far a predictor is from the teacher, under the law of the teacher's inputs.

An error leaves out the label noise, and with several outputs it is the mean over them.
`is_exact` decides whether it has a closed form, or is measured on test inputs.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from bayes_fl.model import (
    AnyNetwork,
    Attention,
    Expansion,
    Network,
    PlainPerceptron,
    expand,
    inner,
    nonlinear_inner,
)
from bayes_fl.teacher._instances import Teacher, input_shape_of, inputs_of, require_teacher, stream
from bayes_fl.teacher._overlaps import FOUND, absolute_cosines, require_same_inputs
from bayes_fl.utils import InputError, whole

CLASS_SCORES = ("misclassification", "log_loss")
_TEST_SAMPLES = 100_000
_TEST_BLOCK = 10_000
_LEAST_CHANCE = 1e-7  # a regressor may predict beyond -1 and 1


class Estimate(NamedTuple):
    """A value with its standard error.

    Attributes:
        value: The estimate.
        se: Its standard error.
    """

    value: float
    se: float


class ErrorParts(NamedTuple):
    """Three terms that sum to the error."""

    missed: float
    estimation: float
    spurious: float

    def columns(self) -> dict[str, float]:
        """Return them under the names that a table gives them."""
        return {f"error_{name}": value for name, value in self._asdict().items()}


def has_exact_errors(teacher: object) -> TypeGuard[Network]:
    """Return whether the distance of any `Network` from this teacher has a closed form."""
    return isinstance(teacher, Network) and teacher.inputs.held_out is None


def has_matrix_errors(teacher: object) -> TypeGuard[AnyNetwork]:
    """Return whether it is attention on white inputs, whose error is that in its matrix."""
    is_attention = isinstance(teacher, AnyNetwork) and isinstance(teacher.architecture, Attention)
    return is_attention and inputs_of(teacher).is_white  # type: ignore[arg-type]


def is_exact(student: object, teacher: object) -> bool:
    """Return whether the error of this student has a closed form."""
    if has_matrix_errors(teacher):
        return has_matrix_errors(student) and teacher.likelihood.mean_is_output
    return isinstance(student, Network) and has_exact_errors(teacher)


def has_classes(teacher: object) -> bool:
    """Return whether the teacher's labels are classes."""
    return isinstance(teacher, AnyNetwork) and teacher.likelihood.has_classes


def exact_error(student: Any, teacher: AnyNetwork) -> float:
    """Return E (student(x) - teacher(x))^2, with no test set or over real held-out rows.

    Args:
        student: A `Network` or attention, such as an estimator's `network_`. If the teacher has
            held-out rows, it may be anything with a method `predict`.
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
    """
    if has_matrix_errors(teacher) and is_exact(student, teacher):
        _require_same_shapes(student, teacher)
        own, true = (one.architecture.matrix(one.weights) for one in (student, teacher))
        return float(np.sum((own - true) ** 2) / len(true))
    has_rows = isinstance(teacher, AnyNetwork) and teacher.inputs.held_out is not None
    if has_rows and hasattr(student, "predict"):
        if isinstance(student, AnyNetwork):
            _require_same_shapes(student, teacher)
        return error_on(student.predict, teacher, inputs_for_testing(teacher, seed=0)).value
    student = _as_network(student)
    teacher = _as_network(teacher)
    if not (isinstance(student, Network) and isinstance(teacher, Network)):
        raise InputError(
            "An exact error needs two networks of one hidden layer, such as an estimator's "
            "network_ and problem.teacher(). For classes, depth or anything else, use "
            "evaluation.score or monte_carlo_error."
        )
    require_same_inputs(student.rows, teacher)
    _require_same_shapes(student, teacher)
    return _distance(_expanded(student, teacher), _expanded(teacher, teacher), inner)


def _as_network(network: AnyNetwork) -> AnyNetwork:
    """Return a plain perceptron of one hidden layer as a `Network`, and any other as it is."""
    return (network.as_network() if isinstance(network, PlainPerceptron) else None) or network


def _require_same_shapes(student: AnyNetwork, teacher: AnyNetwork) -> None:
    own, true = ((one.input_shape, one.output_shape) for one in (student, teacher))
    if own != true:
        raise InputError(
            f"The student's inputs and outputs have the shapes {own}, but the teacher's {true}."
        )


def monte_carlo_error(
    predict: Callable[[np.ndarray], ArrayLike],
    teacher: Teacher,
    *,
    samples: int = _TEST_SAMPLES,
    seed: int = 0,
) -> Estimate:
    """Return the error of any predictor with its standard error, on inputs apart from all data.

    With real inputs those are the held-out rows, whatever `samples` and `seed` are.

    Args:
        predict: A function from inputs of shape (samples, d) to their predictions.
        teacher: From `Problem.teacher` or `Problem.draw`. It knows the law of its inputs.
        samples: The number of test inputs.
        seed: Determines them.
    """
    require_teacher(teacher)
    if not callable(predict):
        kind = type(predict).__name__
        raise InputError(f"predict must be a function, such as model.predict, not {kind}.")
    blocks = inputs_for_testing(teacher, seed, whole("samples", samples, 2))
    return error_on(predict, teacher, blocks)


def inputs_for_testing(
    teacher: Teacher, seed: int, samples: int = _TEST_SAMPLES
) -> Iterable[np.ndarray]:
    """Return blocks of inputs. Every method gets the same ones, so that comparisons are paired."""
    inputs = inputs_of(teacher)
    if inputs.held_out is not None:
        return [inputs.held_out.copy()]  # a predictor may change its argument
    rng = stream(seed, "test")
    sizes = (min(_TEST_BLOCK, samples - first) for first in range(0, samples, _TEST_BLOCK))
    return (inputs.draw(rng, size, *input_shape_of(teacher)) for size in sizes)


def error_on(
    predict: Callable[[Any], ArrayLike], teacher: Teacher, blocks: Iterable[Any]
) -> Estimate:
    """Return the mean squared difference over these blocks of inputs."""
    predicted, true = predictions_on(predict, teacher, blocks)
    return mean_square(predicted - true)


def mean_square(differences: np.ndarray) -> Estimate:
    """Return the mean square of differences of shape (sample,) or (sample, output)."""
    squares = np.mean(differences.reshape(len(differences), -1) ** 2, axis=1)
    return Estimate(float(squares.mean()), float(squares.std(ddof=1) / np.sqrt(squares.size)))


def predictions_on(
    predict: Callable[[Any], ArrayLike], teacher: Teacher, blocks: Iterable[Any]
) -> np.ndarray:
    """Return the predictions and the teacher's mean labels, stacked on a new first axis."""
    shape = input_shape_of(teacher)
    pairs = []
    for X in blocks:
        if np.shape(X)[1:] != shape or not np.isfinite(np.asarray(X, dtype=float)).all():
            sizes = ", ".join(map(str, shape))
            raise InputError(
                f"X must be finite and of shape (samples, {sizes}); it has {np.shape(X)}."
            )
        true = teacher.predict(np.asarray(X))
        values = np.asarray(predict(X), dtype=float)
        if values.shape not in (true.shape, (*true.shape, 1)):
            wanted = "one value" if true.ndim == 1 else f"{true.shape[1]} values"
            raise InputError(
                f"predict must return {wanted} a sample, but gave shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise InputError("predict returned values that are not finite.")
        pairs.append([values.reshape(true.shape), true])
    pooled = np.concatenate(pairs, axis=1)
    if pooled.shape[1] < 2:
        raise InputError("X needs at least 2 samples.")
    return pooled


def class_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Return the `CLASS_SCORES`, from the predicted and the true E[y | x] at the same inputs.

    Both average exactly over the teacher's labels, and so include their noise. The loss is in nats.
    For many classes, E[y | x] is their probabilities.
    """
    if true.ndim == 2:
        right = np.take_along_axis(true, predicted.argmax(axis=1, keepdims=True), axis=1)
        losses = -np.vecdot(true, np.log(np.clip(predicted, _LEAST_CHANCE, 1)))
        return {"misclassification": float(1 - right.mean()), "log_loss": float(losses.mean())}
    chance = np.clip((1 + predicted) / 2, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    wrong = (1 - np.sign(predicted) * true) / 2
    loss = -((1 + true) * np.log(chance) + (1 - true) * np.log1p(-chance)) / 2
    return {"misclassification": float(wrong.mean()), "log_loss": float(loss.mean())}


def split_error(
    error: float, found: np.ndarray, teacher: Network, student: Network | None
) -> ErrorParts:
    """Return an exact error split by cause. Any unit can fit degrees 0 and 1, which is estimation.

    `missed` is the nonlinear power of the features not `found`. `spurious` is what the nonlinear
    error would lose without the units that hold no feature: negative if they help, and 0 if there
    is no `student`.
    """
    target = _expanded(teacher, teacher)
    lost = target.units(~found)
    missed = float(nonlinear_inner(lost, lost)[0])
    spurious = 0.0
    if student is not None:
        whole_student = _expanded(student, teacher)
        pruned = whole_student.units(absolute_cosines(student.rows, teacher).max(axis=1) > FOUND)
        with_all = _distance(whole_student, target, nonlinear_inner)
        spurious = with_all - _distance(pruned, target, nonlinear_inner)
    return ErrorParts(missed=missed, estimation=error - missed - spurious, spurious=spurious)


def _expanded(network: Network, teacher: Network) -> Expansion:
    """Return the network's expansion under the law of the teacher's inputs."""
    return expand(teacher.inputs.on_white_inputs(network))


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
