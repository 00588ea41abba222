"""Distilling four trained networks.

scikit-learn trained the teachers, and no setting was chosen on them. Errors are shares of the
outputs' variance on held-out rows. The queries for a target are interpolated, in logarithms,
between sizes that are a factor sqrt(2) apart. They are for one random set of queries, which all
methods share.

Every student has twice the teacher's width. Adam is tuned as `distil` tunes it, and its ensemble
has four members. Gauss-Newton has Levenberg and Marquardt's damping and a falling weight decay, and
starts again until it has had the Bayesian student's median time. Its error is the lower one of its
best start and of the mean of all starts, which favours it.

To check a recommendation, `distil` gets half of the rows. Each of ten runs then draws new queries
from the other half, fits and narrows a student as recommended, and measures it on further new rows.
"""

import math
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import baselines
import evaluation
from bayes_fl.model import Ensemble, PlainLayers, PlainPerceptron
from bayes_fl.trained import load_perceptron
from evaluation.distillation import ADAM, BAYESIAN, LabelledRows, Students, Task, Units, forecast
from scripts.cache import Cache
from scripts.common.gauss_newton import gauss_newton
from scripts.figures import Figures, Table, Target, count

_RELU = "ReLU, 10-20-1, Friedman's first function"
_LOGITS = "tanh, 16-16-10, logits of the digits at 4 by 4 pixels"
_DEEP = "tanh, 4-12-8-1, Friedman's third function"
_GAUSSIAN = "tanh, 10-12-1, diabetes, Gaussian queries"
_ENSEMBLE = "ensemble of Adam"
_GAUSS_NEWTON = "Gauss-Newton"
_TARGETS = (0.01, 0.001)
_MEMBERS = 4
_MOST_QUERIES = 2048


@cache
def teacher_and_rows(name: str) -> tuple[PlainPerceptron, np.ndarray]:
    training: dict[str, Any] = {"learning_rate_init": 0.01, "max_iter": 100, "random_state": 0}
    if name == _LOGITS:
        images, y = datasets.load_digits(return_X_y=True)
        X = images.reshape(-1, 4, 2, 4, 2).mean(axis=(2, 4)).reshape(-1, 16)
        model = MLPClassifier(hidden_layer_sizes=16, activation="tanh", **training)
    else:
        X, y = {
            _RELU: datasets.make_friedman1(10_000, noise=1, random_state=0),
            _DEEP: datasets.make_friedman3(10_000, noise=0.1, random_state=0),
            _GAUSSIAN: datasets.load_diabetes(return_X_y=True),
        }[name]
        y = scale(y)
        sizes = {_RELU: 20, _DEEP: (12, 8), _GAUSSIAN: 12}[name]
        activation = "relu" if name == _RELU else "tanh"
        model = MLPRegressor(hidden_layer_sizes=sizes, activation=activation, **training)
    with warnings.catch_warnings(action="ignore"):
        trained = make_pipeline(StandardScaler(), model).fit(X[:2000], y[:2000])
    return load_perceptron(trained), np.random.default_rng(0).permutation(X)


@cache
def students_of(name: str) -> Students:
    queries = "gaussian" if name == _GAUSSIAN else "rows"
    return Students(Task.of(*teacher_and_rows(name), queries=queries))


def held_out(task: Task) -> LabelledRows:
    """Return both held-out parts, for a comparison in which neither makes a choice."""
    return LabelledRows(*map(np.concatenate, zip(task.validation, task.test, strict=True)))


def fit_bayesian(name: str, n: int) -> dict[str, list[float]]:
    """Return the error and the processor's seconds, by the method's name."""
    students = students_of(name)
    began = time.process_time()
    network = students.fit(BAYESIAN, students.task.queries(n, 0), 0)
    return {BAYESIAN: [held_out(students.task).error_of(network).mean, time.process_time() - began]}


def standardised(students: Students, n: int) -> tuple[Units, np.ndarray, np.ndarray]:
    X, y = students.task.queries(n, 0)
    units = Units.of(students.unlabelled, y)
    return units, units.inputs(X), units.outputs(y)


def fit_adam(name: str, n: int) -> dict[str, list[float]]:
    students = students_of(name)
    units, X, y = standardised(students, n)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        tuned = baselines.tune(students.adam(n, 0), X, y).estimator
        tuning_seconds = time.process_time() - began
        others = [clone(tuned).set_params(random_state=i).fit(X, y) for i in range(1, _MEMBERS)]
    seconds = time.process_time() - began
    members = [units.restore(load_perceptron(one.network_)) for one in (tuned, *others)]
    rows = held_out(students.task)
    return {
        ADAM: [rows.error_of(members[0]).mean, tuning_seconds],
        _ENSEMBLE: [rows.error_of(Ensemble(members)).mean, seconds],
    }


def fit_gauss_newton(name: str, n: int, seconds: float) -> dict[str, list[float]]:
    students = students_of(name)
    units, X, y = standardised(students, n)
    teacher, _ = teacher_and_rows(name)
    sizes = (teacher.sizes[0], *students.widths, teacher.sizes[-1])
    began = time.process_time()
    fits = gauss_newton(PlainLayers(sizes, teacher.activations), X, y, 0, seconds)
    spent = time.process_time() - began
    networks = list(map(units.restore, fits))
    errors = map(held_out(students.task).error_of, (networks[0], Ensemble(networks)))
    return {_GAUSS_NEWTON: [min(errors).mean, spent]}


def queries_for(target: float, ladder: list[int], error_at: Callable[[int], float]) -> float:
    """Return where the error first falls to the target, by the same climb as that of `distil`."""
    coarse = [*range(0, len(ladder) - 1, 2), len(ladder) - 1]
    place = next((place for place in coarse if error_at(ladder[place]) <= target), None)
    if place is None:
        return math.inf
    if place and error_at(ladder[place - 1]) <= target:
        place -= 1
    if not place:
        return ladder[0]
    rungs = ladder[place], ladder[place - 1]
    errors = [error_at(n) for n in rungs]
    return float(np.exp(np.interp(np.log(target), np.log(errors), np.log(rungs))))


def forecasts(name: str) -> list[int] | None:
    teacher, X = teacher_and_rows(name)
    return None if name == _DEEP else [forecast(teacher, X, target) for target in _TARGETS]


def recommend(name: str, target: float) -> dict[str, Any]:
    teacher, rows = teacher_and_rows(name)
    with tempfile.TemporaryDirectory() as out:
        return evaluation.distil(teacher, rows[::2], target, out, progress=False).summary()


def fresh_error(name: str, method: str, n: int, width: int, run: int) -> float:
    teacher, rows = teacher_and_rows(name)
    students = Students(Task.of(teacher, rows[1::2], seed=run))
    wide = students.fit(method, students.task.queries(n, 0), run)
    narrow = wide
    for step in students.narrower_widths:
        if width <= step < max(narrow.sizes[1:-1]):
            narrow = students.narrower(wide, narrow, step)
    return held_out(students.task).error_of(narrow).mean


def measure(cache: Cache) -> Figures:
    def climb(name: str, fit: Any, method: str, *more: float) -> tuple[list[float], float]:
        """Return the queries for each target, and the median seconds of a fit."""
        seconds = {}

        def error_at(n: int) -> float:
            if (key := (fit, name, n)) not in fitted:
                fitted[key] = cache(fit, name, n, *more)
            error, seconds[n] = fitted[key][method]
            return float(error)

        ladder = students_of(name).task.ladder(_MOST_QUERIES)
        needed = [queries_for(target, ladder, error_at) for target in _TARGETS]
        return needed, round(float(np.median(list(seconds.values()))), 1)

    def shown(queries: float) -> str:
        return f"{queries:,.0f}" if queries < math.inf else "not reached"

    fitted: dict[Any, Any] = {}
    needs = []
    times = []
    ratios = []
    for name in (_RELU, _LOGITS, _DEEP, _GAUSSIAN):
        ours, seconds = climb(name, fit_bayesian, BAYESIAN)
        rivals = {method: climb(name, fit_adam, method) for method in (ADAM, _ENSEMBLE)}
        rivals[_GAUSS_NEWTON] = climb(name, fit_gauss_newton, _GAUSS_NEWTON, seconds)
        theory = cache(forecasts, name)
        times.append({"teacher": name, BAYESIAN: seconds} | {m: r[1] for m, r in rivals.items()})
        for place, target in enumerate(_TARGETS):
            theirs = {method: needed[place] for method, (needed, _) in rivals.items()}
            ratios.append(ours[place] / min(*theirs.values(), _MOST_QUERIES))
            needs.append(
                {"teacher": name, "target": f"{target:.1%}", BAYESIAN: shown(ours[place])}
                | {method: shown(queries) for method, queries in theirs.items()}
                | {"over the best rival": f"{ratios[-1]:.2f}"}
                | {"forecast": shown(theory[place]) if theory else ""}
            )
            print(needs[-1], times[-1], flush=True)

    checks = []
    targets = [Target("Cases of 8 with half the queries", sum(r <= 0.5 for r in ratios), None, 8)]
    for name in (_RELU, _LOGITS):
        found = cache(recommend, name, _TARGETS[0])
        met = [
            [
                cache(fresh_error, name, found["method"], n, found["width"], run) <= _TARGETS[0]
                for run in range(1, 11)
            ]
            for n in (found["queries"], found["queries"] // 2)
        ]
        checks.append(
            {"teacher": name}
            | {key: found[key] for key in ("method", "error")}
            | {key: str(found[key]) for key in ("queries", "width")}
            | {"runs that meet 1%": count(met[0]), "with half the queries": count(met[1])}
        )
        print(checks[-1], flush=True)
        targets.append(Target(f"Runs that meet it, for {name}", sum(met[0]), at_least=9))
        targets.append(Target("Runs that do with half the queries", sum(met[1]), at_most=1))
    tables = [
        Table(needs, f"The queries that reach a target. At most {_MOST_QUERIES:,} were tried."),
        Table(times, "The processor's seconds for one fit, as a median."),
        Table(checks, "The recommendations for 1%."),
    ]
    return Figures(tables, targets)
