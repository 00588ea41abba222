"""Computing the optima of fresh instances on the spot."""

from collections.abc import Iterable

from joblib import Parallel, delayed

from bayes_fl.utils import cores, progress_bar, whole
from evaluation.suite._instances import TaskInstance
from evaluation.suite._stored import write_stored

# Of a stored reference's gradients. The second computation, which agrees with it, has as many.
_EFFORT = 0.5


def solve(instances: Iterable[TaskInstance], jobs: int | None, progress: bool) -> None:
    """Compute and keep the reference of each instance that has none. Each is saved when done."""
    workers = cores() if jobs is None else whole("jobs", jobs, 1, 1024)
    unsolved = [instance for instance in instances if not instance.reference]
    if not unsolved:
        return
    parallel = Parallel(min(workers, len(unsolved)), return_as="generator_unordered")
    with progress_bar("optima", progress) as report:
        report(0, f"0/{len(unsolved)} done")
        for done, _ in enumerate(parallel(map(delayed(_solve_one), unsolved)), start=1):
            report(done / len(unsolved), f"{done}/{len(unsolved)} done")


def _solve_one(instance: TaskInstance) -> None:
    from evaluation.suite._references import compute_reference

    write_stored(instance.cache_file, {instance.key: compute_reference(instance, _EFFORT)})
