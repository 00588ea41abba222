from functools import cache

import numpy as np
import pytest

from evaluation.suite import TaskInstance, tasks


@pytest.fixture(scope="session")
def write_predictions():
    """The teacher's values plus noise, so that each ratio is known without any scoring code."""

    @cache
    def instances_with_targets(task):
        return [(one, one.draw_unchecked().targets) for one in tasks(task)[0].instances]

    def write(folder, ratio, *names):
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        for name in names:
            for instance, targets in instances_with_targets(name):
                sd = np.sqrt(ratio * instance.reference["error"])
                noise = sd * rng.choice([-1, 1], targets.shape)
                np.save(folder / f"{instance.name}.npy", targets + noise)
        return folder

    return write


@pytest.fixture(scope="module")
def drawing_once():
    """Draw and check each instance's data once. A test of the fingerprints must not use this."""
    drawn = {}
    draw = TaskInstance.draw

    def remembered(instance):
        if instance.key not in drawn:
            drawn[instance.key] = draw(instance)
        return drawn[instance.key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TaskInstance, "draw", remembered)
        yield
