"""One instance of a task: its data, its test inputs, and the error of predictions on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_fl.likelihood import get_likelihood
from bayes_fl.teacher import Problem, inputs_of, stream
from bayes_fl.utils import InputError
from evaluation.suite._fingerprint import has_fingerprint
from evaluation.suite._scale import wrong_scale


class Drawn(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    targets: np.ndarray  # the teacher's values on X_test, which no method may see

    def error_of(self, predictions: Any) -> tuple[float, float]:
        """The mean squared distance from the targets, and its standard error."""
        values = np.asarray(predictions)
        size = len(self.targets)
        if values.dtype.kind not in "fiu":
            raise InputError(
                f"The predictions must be real numbers, not of the type {values.dtype}."
            )
        if values.shape not in ((size,), (size, 1)):
            raise InputError(
                f"The predictions have the shape {values.shape}, but X_test has {size:,} rows."
            )
        values = values.ravel().astype(float)
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise InputError(
                f"The predictions are not finite in {bad.size:,} row(s), first at index {bad[0]}."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            squares = (values - self.targets) ** 2
            error, se = squares.mean(), squares.std(ddof=1) / np.sqrt(size)
        if not np.isfinite(se):
            raise InputError("The predictions are so large that their error is not finite.")
        return float(error), float(se)


@dataclass(frozen=True, eq=False)
class TaskInstance:
    task: str
    version: int
    problem: Problem
    test_size: int
    reference: dict[str, Any]  # empty until `scripts.compute_references` has stored it

    @property
    def name(self) -> str:
        """That of its files."""
        return f"{self.task}-{self.problem.seed}"

    @property
    def key(self) -> str:
        """That of its stored results, which hold for one version only."""
        return f"{self.task}-v{self.version}-{self.problem.seed}"

    def draw_unchecked(self) -> Drawn:
        teacher, X, y = self.problem.draw()
        X_test = inputs_of(teacher).draw(
            stream(self.problem.seed, "test"), self.test_size, self.problem.d
        )
        return Drawn(X, y, X_test, teacher.predict(X_test))

    def draw(self) -> Drawn:
        """Refuses data that are not those for which the reference was computed."""
        drawn = self.draw_unchecked()
        for part, values in drawn._asdict().items():
            if not has_fingerprint(values, self.reference["fingerprints"][part]):
                raise InputError(
                    f"The fingerprint of {part} in {self.name} does not match: NumPy {np.__version__} draws other data "
                    "from this seed than the benchmark's, so the stored optimum does not apply. "
                    f"Use NumPy {self.reference['versions']['numpy']}, which made the reference."
                )
        return drawn

    def assess(self, predictions: Any, drawn: Drawn) -> dict[str, Any]:
        """Return the `error` and `se` of predictions on `drawn.X_test`, and their `wrong_scale` if any.

        Both ways in end here.
        """
        error, se = drawn.error_of(predictions)
        values = np.asarray(predictions, float).ravel()
        has_classes = get_likelihood(self.problem.likelihood).has_classes
        scale = wrong_scale(values, drawn.targets, has_classes)
        return {"error": error, "se": se} | ({"wrong_scale": scale} if scale else {})
