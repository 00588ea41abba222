"""The students of a task. Each is a plain perceptron that takes the teacher's own inputs.

A fit sees the answers to its queries. It also sees other rows of the pool, but without labels.
"""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import baselines
from bayes_fl.model import Activation, Network, PlainPerceptron, Stack, get_activation
from bayes_fl.trained import load_perceptron
from evaluation.distillation._compression import Units, narrowed
from evaluation.distillation._task import LabelledRows, Task

BAYESIAN = "Bayesian student"
ADAM = "tuned Adam"
MAX_WIDTH = 256

_MOST_LAYERS = 3  # that Adam takes
_SURPLUS = 2  # a student with no more units than the teacher is easily trapped
_FEWEST_UNITS = 16
# For a teacher that is no perceptron.
_USUAL_ACTIVATION = "gelu"
_USUAL_WIDTH = 32
_UNLABELLED = (2048, 8192)  # the fewest and the most rows on which one network imitates another
_LABELS_PER_WEIGHT = 4
_ADAM_STEPS = 20_000
_ADAM_WORK = 2e10  # the most epochs, times the rows and the weights
_FEWEST_EPOCHS = 40
_BATCH = 256
_NARROWING = 0.84  # from one width to the next; four such steps halve it
_GENTLE = 0.2  # the slope with which a unit stands in for a linear one


@dataclass(frozen=True, eq=False)
class Students:
    """They have the teacher's activation and depth, and begin with twice its width.

    Attributes:
        max_width: The most units in a hidden layer.
    """

    task: Task
    max_width: int = MAX_WIDTH

    @property
    def activation(self) -> Activation:
        layers = self.task.layers
        hidden = layers.activations[:-1] if layers else ()
        nonlinear = [one for one in hidden if one.name != "linear"]
        return nonlinear[0] if nonlinear else get_activation(_USUAL_ACTIVATION)

    @property
    def widths(self) -> list[int]:
        """The number of units with which each hidden layer is trained."""
        layers = self.task.layers
        of_teacher = layers.sizes[1:-1] if layers else (_USUAL_WIDTH,)
        width = min(self.max_width, max(_FEWEST_UNITS, _SURPLUS * max(of_teacher)))
        return [width] * min(len(of_teacher), _MOST_LAYERS)

    @property
    def narrower_widths(self) -> list[int]:
        """The widths to which a student is pruned in turn, down to 1."""
        widest = max(self.widths)
        steps = range(1, math.ceil(math.log(widest) / -math.log(_NARROWING)) + 1)
        return sorted({round(widest * _NARROWING**step) for step in steps} - {widest}, reverse=True)

    @property
    def weight_count(self) -> int:
        """The number of weights with which a student is trained."""
        sizes = np.array([self.task.pool.X.shape[1], *self.widths, self.task.problem.outputs])
        return int((sizes[:-1] + 1) @ sizes[1:])

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """The rows on which a network is made to imitate another."""
        wanted = _LABELS_PER_WEIGHT * self.weight_count / self.task.problem.outputs
        return self.task.pool.X[: int(np.clip(wanted, *_UNLABELLED))]

    def fit(self, method: str, queries: LabelledRows, seed: int) -> PlainPerceptron:
        """Return the student that this method learns from the queries."""
        units = Units.of(self.unlabelled, queries.y)
        X = units.inputs(queries.X)
        y = units.outputs(queries.y)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The columns of X|Widen the search space")
            if method == ADAM:
                return units.restore(self._tuned_adam(X, y, seed))
            return units.restore(self._posterior_mean(X, y, units.inputs(self.unlabelled), seed))

    def narrower(
        self, wide: PlainPerceptron, start: PlainPerceptron, width: int
    ) -> PlainPerceptron:
        """Return the network of this `width` that imitates a `wide` one, pruned from `start`."""
        return narrowed(start, width, self.unlabelled, wide.output(self.unlabelled))

    def adam(self, n: int, seed: int) -> baselines.Adam:
        """Return Adam for n queries, before it is tuned. Exact labels repay long training."""
        wanted = _ADAM_STEPS / math.ceil(n / _BATCH)
        affordable = _ADAM_WORK / (n * self.weight_count)
        *inner, width = self.widths
        return baselines.Adam(
            width,
            inner=inner,
            activation=self.activation,
            biases=True,
            epochs=math.ceil(max(_FEWEST_EPOCHS, min(wanted, affordable))),
            batch_size=_BATCH,
            random_state=seed,
        )

    def _tuned_adam(self, X: np.ndarray, y: np.ndarray, seed: int) -> PlainPerceptron:
        tuning = baselines.tune(self.adam(len(X), seed), X, y, seed=seed)
        return load_perceptron(tuning.estimator.network_)

    def _posterior_mean(
        self, X: np.ndarray, y: np.ndarray, unlabelled: np.ndarray, seed: int
    ) -> PlainPerceptron:
        """Return the last draw, after it has learned to imitate the mean of all draws."""
        width = self.widths[0]
        is_deep = len(self.widths) > 1
        student = baselines.BayesianStudent(
            activation=self.activation,
            layers=len(self.widths),
            # It adds a linear unit to one layer, and doubles the bounds of several.
            max_width=math.ceil(width / _SURPLUS) if is_deep else width - 1,
            biases=True,
            random_state=seed,
        ).fit(X, y)
        start = _as_plain(student.draws_[-1])
        return narrowed(start, width, unlabelled, student.predict(unlabelled))


def _as_plain(draw: Network | Stack) -> PlainPerceptron:
    """Return a draw's hidden units, with a nearly linear one for its linear term, if it has one.

    That unit has no readouts yet.
    """
    if isinstance(draw, Stack):
        return load_perceptron(draw)
    plain = load_perceptron(replace(draw, linear=np.zeros_like(draw.linear)))
    rows, readouts = plain.matrices
    directions, _, _ = np.linalg.svd(draw.linear.reshape(len(draw.linear), -1), full_matrices=False)
    straightest = 0.0 if draw.activation.is_odd else 1.0
    return PlainPerceptron(
        matrices=[
            np.vstack([rows, _GENTLE * directions[:, 0]]),
            np.pad(readouts, [(0, 0), (0, 1)]),
        ],
        biases=[np.append(plain.biases[0], straightest), plain.biases[1]],
        activations=plain.activations,
    )
