"""Every feature, beside its floor.

Each runs on a small and on a large input, with its default settings, but `sample` is not
lengthened. *Command* is the whole time with an empty cache of compiled code. *Python* is the
processor time of the same work, less imports and compilation. The *floor* is NumPy's time for the
first layer's matrix products in the passes over the data that the feature made, at the rate of a
unit. `distil` and the report do not count their passes. [Another page](reference/speed.md)
explains the largest ratios.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import bayes_fl
import evaluation
from baselines import Adam, BayesianStudent, tune
from bayes_fl import Model, Problem
from evaluation.methods import Clock, unit_seconds
from scripts.cache import Cache
from scripts.common.problems import PAPER
from scripts.common.timing import COMMAND, flags, timed_command
from scripts.figures import Figures, Row, Table, Target

_FLOPS_OF_UNIT = 4 * PAPER.n * PAPER.d * PAPER.k
_SMALL = Problem(d=20, k=5, n=1000, noise_var=0.01)
_LARGE = Problem(d=100, k=50, n=15_000, noise_var=0.01)


class Job(NamedTuple):
    """The same work in two ways. The call returns its flops, or None if it does not know them."""

    words: list[str]
    call: Callable[[], float | None]


def flops_of(passes: float, problem: Problem, units: float) -> float:
    return 4 * passes * problem.n * problem.d * units


def tap(problem: Problem, folder: Path) -> Job:
    def call() -> float:
        return flops_of(bayes_fl.solve_tap(problem).evaluations, problem, problem.k)

    return Job(["tap", *flags(problem)], call)


def sample(problem: Problem, folder: Path, rows_of_unit: int = 1) -> Job:
    """A gated unit has two rows, and attention's row meets two tokens."""

    def call() -> float:
        gradients = bayes_fl.sample(problem, lengthen=False).gradients
        return flops_of(gradients, problem, rows_of_unit * problem.k)

    return Job(["sample", "--no-lengthen", *flags(problem)], call)


def width(problem: Problem, folder: Path) -> Job:
    def call() -> float:
        return flops_of(bayes_fl.measure_width(problem).gradients, problem, problem.k)

    return Job(["width", *flags(problem)], call)


def student(problem: Problem, folder: Path) -> Job:
    def call() -> float:
        _, X, y = problem.draw()
        return BayesianStudent(activation=problem.activation).fit(X, y).history_["flops"][-1]

    return Job(["fit", "bayesian-student-blind", "--no-reference", *flags(problem)], call)


def tuning(problem: Problem, folder: Path) -> Job:
    def call() -> float:
        _, X, y = problem.draw()
        tuned = tune(Adam(20, activation=problem.activation), X, y)
        searched = sum(trial.get("flops", 0) for trial in tuned.trials)
        return searched + tuned.estimator.history_["flops"][-1]

    return Job(["fit", "adam", "--set=width=20", "--no-reference", *flags(problem)], call)


def infer(problem: Problem, folder: Path) -> Job:
    _, X, y = problem.draw()
    np.savez(folder / "data.npz", X=X, y=y)

    def call() -> float:
        gradients = bayes_fl.infer(Model(width=problem.k), X, y).gradients
        return flops_of(gradients, problem, problem.k)

    words = [str(folder / "data.npz"), f"--width={problem.k}", f"--out={folder / 'fit.nc'}"]
    return Job(["infer", *words], call)


def distil(problem: Problem, folder: Path) -> Job:
    teacher, X, _ = problem.draw()
    model = folder / "teacher.npz"
    bayes_fl.save_perceptron(teacher, model)
    np.save(folder / "rows.npy", X)

    def call() -> None:
        evaluation.distil(model, X, 0.05, folder / "by-python", progress=False)

    words = [f"--inputs={folder / 'rows.npy'}", "--target-error=0.05", f"--out={folder / 'out'}"]
    return Job(["distil", str(model), *words], call)


def score(suite: str, folder: Path) -> Job:
    """The predictions are all 0. The floor is the teachers' outputs on the test inputs."""
    flops = 0.0
    for task in evaluation.tasks(suite=suite):
        for instance in task.instances:
            np.save(folder / f"{instance.name}.npy", np.zeros(30_000))
            flops += 2 * 30_000 * task.problem["d"] * task.problem["k"]

    def call() -> float:
        evaluation.score_predictions(folder, suite=suite)
        return flops

    return Job(["score", str(folder), f"--suite={suite}"], call)


def report(sizes: int, folder: Path) -> Job:
    """It is of a sweep over so many values of n, with three methods and five seeds."""
    samples = np.geomspace(200, 2000, sizes).round().astype(int).tolist()
    config = {
        "problem": {"d": 20, "k": 5, "n": samples, "noise_var": 0.01},
        "methods": [{"name": name} for name in ("ridge", "spectral", "tensor")],
        "seeds": 5,
        "optimum": "theory",
    }
    evaluation.run(config, folder, progress=False)

    def call() -> None:
        evaluation.write_report(folder)

    return Job(["report", str(folder)], call)


_ATTENTION = Problem(architecture="attention", d=20, k=10, n=100, noise_var=0.05)
_GATED = Problem(architecture="gated", d=10, k=3, n=300, noise_var=0.05)
_FEATURES: dict[str, tuple[Callable[[Any, Path], Job], Any, Any]] = {
    "`tap`": (tap, _SMALL, PAPER),
    "`sample`": (sample, _SMALL, _LARGE),
    "`sample`, attention": (
        partial(sample, rows_of_unit=2),
        _ATTENTION,
        replace(_ATTENTION, d=80, k=40, n=1200),
    ),
    "`sample`, gated": (
        partial(sample, rows_of_unit=2),
        _GATED,
        replace(_GATED, d=40, k=8, n=4000),
    ),
    "`width`": (width, _SMALL, replace(_LARGE, d=60, k=30, n=5000)),
    "The Bayesian student": (student, _SMALL, _LARGE),
    "Tuned Adam": (tuning, _SMALL, _LARGE),
    "`infer`": (infer, _SMALL, replace(_LARGE, k=8)),
    "`distil`": (distil, replace(_SMALL, d=6, k=2), replace(_SMALL, d=30, k=8, n=10_000)),
    "`score`": (score, "quick", "v1"),
    "`report`": (report, 2, 12),
}


def described(given: Any) -> str:
    if isinstance(given, Problem):
        return f"d = {given.d}, k = {given.k}, n = {given.n:,}"
    return f"the suite `{given}`" if isinstance(given, str) else f"{15 * given} cells"


def timed(name: str, given: Any) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        job = _FEATURES[name][0](given, Path(folder))
        by_command = timed_command([*COMMAND, *job.words], is_json=False).seconds
        with Clock() as clock:
            flops = job.call()
    row = {"": name, "input": described(given), "command, s": by_command}
    row["Python, s"] = clock.seconds
    if flops:
        row["over the floor"] = clock.seconds / (unit_seconds() * flops / _FLOPS_OF_UNIT)
    return row


def measure(cache: Cache) -> Figures:
    rows = [cache(timed, name, one) for name, (_, *inputs) in _FEATURES.items() for one in inputs]
    ratios = [row["over the floor"] for row in rows[1::2] if "over the floor" in row]
    slow = sum(ratio > 3 for ratio in ratios)
    target = Target("Large inputs that take over 3 times their floor", slow, at_most=0)
    return Figures([Table(rows)], [target])
