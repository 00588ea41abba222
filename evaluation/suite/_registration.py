"""What a sweep knows of the benchmark: the optima, and the score on the test inputs."""

from typing import Any

import numpy as np

from evaluation.methods import Clock, error_columns, mean_label, unit_seconds
from evaluation.registry import Registry, Settings
from evaluation.suite._instances import TaskInstance
from evaluation.suite._tasks import instance_with


def register(registry: Registry) -> None:
    """Hand the sweep the known optima, and the score on the instances' test inputs."""
    registry.add_solved_instances(_solved_instance)
    registry.add_scores(f"{__name__}:score_on_test_inputs")


def _solved_instance(problem: Settings) -> TaskInstance | None:
    instance = instance_with(problem)
    return instance if instance and instance.reference else None


def score_on_test_inputs(estimator: Any, teacher: Any, problem: Any) -> dict[str, Any]:
    """Return the row's `test` on an instance of the benchmark: the score that files get too."""
    instance = instance_with(problem.settings())
    if instance is None:
        return {}
    data = instance.draw()
    with Clock() as clock:
        predictions = mean_label(estimator, teacher, data.X_test)
    timing = {"cpu_seconds": clock.seconds, "unit_seconds": unit_seconds()}
    test = {"instance": instance.key} | instance.assess(predictions, data) | timing
    predicted = np.reshape(predictions, data.targets.shape)
    return {"test": test, "measured": error_columns(predicted, data.targets, teacher)}
