import numpy as np
import pytest

import evaluation


@pytest.fixture(scope="session")
def write_predictions():
    """The teacher's values plus noise, so that each ratio is known without any scoring code."""

    def write(folder, ratio, tasks=None):
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        for task in evaluation.tasks(tasks):
            for instance in task.instances:
                targets = instance.draw_unchecked().targets
                noise = np.sqrt(ratio * instance.reference["error"]) * rng.choice(
                    [-1, 1], targets.size
                )
                np.save(folder / f"{instance.name}.npy", targets + noise)
        return folder

    return write
