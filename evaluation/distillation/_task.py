"""A trained teacher's rows, in three parts: for queries, for choices, and for the last test."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bayes_fl.model import AnyNetwork, PlainPerceptron
from bayes_fl.teacher import Problem, has_real_inputs, most_samples
from bayes_fl.utils import InputError

FEWEST_QUERIES = 32
_FEWEST_HELD_OUT = 40
_LARGEST_POOL = 2**16


class Error(NamedTuple):
    """A mean squared error with its standard error, as shares of the outputs' variance."""

    mean: float
    standard_error: float

    @property
    def upper(self) -> float:
        """The end of a one-sided 95% interval."""
        return self.mean + 1.645 * self.standard_error


class LabelledRows(NamedTuple):
    """Inputs of shape (row, d), and the teacher's outputs on them."""

    X: np.ndarray
    y: np.ndarray

    def error_of(self, network: AnyNetwork) -> Error:
        """Return its error, over the mean of the variances that the outputs have on these rows."""
        squares = (network.output(self.X) - self.y).reshape(len(self.y), -1) ** 2
        shares = squares.mean(axis=1) / self.y.var(axis=0).mean()
        return Error(float(shares.mean()), float(stats.sem(shares)))


@dataclass(frozen=True, eq=False)
class Task:
    """One teacher to be distilled.

    Attributes:
        pool: The rows from which queries are drawn. A student sees the labels of its queries alone.
        validation: Every choice of a method, of queries and of a width is made on these.
        test: They measure the student that was chosen, and nothing else.
    """

    problem: Problem
    pool: LabelledRows
    validation: LabelledRows
    test: LabelledRows

    @staticmethod
    def of(model: Any, inputs: Any, **settings: Any) -> "Task":
        """Return the task for the arguments of `Problem.from_trained`, or raise `InputError`."""
        problem = Problem.from_trained(model, n=1, inputs=inputs, **settings)
        if not has_real_inputs(problem):
            raise InputError("inputs must be rows that the teacher takes: a table, or its file.")
        problem = replace(problem, n=min(most_samples(problem), _LARGEST_POOL))
        teacher, X, y = problem.draw()
        held_out = teacher.inputs.held_out
        if len(held_out) < _FEWEST_HELD_OUT:
            raise InputError(
                f"Distilling needs at least {5 * _FEWEST_HELD_OUT} rows of inputs, since a fifth "
                "of them must measure errors."
            )
        validation, test = (
            LabelledRows(half.reshape(len(half), -1), teacher.output(half))
            for half in np.array_split(held_out, 2)
        )
        if not (np.ptp(validation.y, axis=0).any() and np.ptp(test.y, axis=0).any()):
            raise InputError("The teacher's output is the same on nearly all rows. Give others.")
        return Task(problem, LabelledRows(X.reshape(len(X), -1), y), validation, test)

    @property
    def layers(self) -> PlainPerceptron | None:
        """The teacher, if it is a perceptron that has a hidden layer."""
        layers = self.problem.layers
        return layers if layers and len(layers.matrices) > 1 else None

    def queries(self, n: int, repeat: int) -> LabelledRows:
        """Return n rows of the pool. Each repeat has its own order, so fewer are a prefix."""
        rng = np.random.default_rng([self.problem.seed, repeat])
        chosen = rng.permutation(len(self.pool.X))[:n]
        return LabelledRows(self.pool.X[chosen], self.pool.y[chosen])

    def ladder(self, most: int | None = None) -> list[int]:
        """Return the numbers of queries to try: powers of sqrt(2) from d on, and the `most`."""
        size, d = self.pool.X.shape
        most = min(size, most or size)
        lowest = 2 * math.ceil(math.log2(max(FEWEST_QUERIES, d)))
        rungs = [round(2 ** (step / 2)) for step in range(lowest, 2 * most.bit_length())]
        return [*(rung for rung in rungs if rung < most), most]
