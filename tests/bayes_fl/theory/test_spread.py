"""`relative_sd` against sampled optima: stored ones, and those of a plain chain of its own."""

import json
import tomllib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits

from bayes_fl import Problem, solve_theory
from bayes_fl.theory import theory_or_none
from evaluation.config import problem_from

ROOT = Path(__file__).parents[3]
NINETY = 1.645
SPARSE = Problem(d=50, k=25, n=2500, noise_var=0.01)


def read(path):
    return json.loads((ROOT / path).read_text())


def sampled_optima():
    """Return the optimal errors of single instances, for each problem."""
    errors = defaultdict(list)
    for chains in read("scripts/common/free_chains.json")["references"].values():
        errors[replace(problem_from(chains["problem"]), seed=0)].append(chains["error"])
    tasks = tomllib.loads((ROOT / "evaluation/suite/tasks.toml").read_text())["tasks"]
    problems = {task["name"]: Problem(**task["problem"]) for task in tasks}
    for key, reference in read("evaluation/suite/references.json")["entries"].items():
        errors[problems[key.rsplit("-", 2)[0]]].append(reference["error"])
    return errors


def test_the_range_covers_the_sampled_instances_and_is_not_far_too_wide(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)  # one activation is in the scripts
    scores = []
    for problem, errors in sampled_optima().items():
        if theory := theory_or_none(problem):
            scores += list(np.log(np.array(errors) / theory.error) / theory.relative_sd)
    assert len(scores) >= 100
    assert np.mean(np.abs(scores) < NINETY) >= 0.9
    assert np.sqrt(np.mean(np.square(scores))) > 0.5


# The ratio of the sampled error to the theory's: its mean over some teachers, its standard error,
# and their number.
DENSE = Problem(d=50, k=25, n=2625, noise_var=0.04, readout="power:0.3", remove_linear=True)
LABELS = Problem(d=100, k=20, n=8000, noise_var=0.01, remove_linear=True)
DEEP = Problem(d=40, k=20, n=6000, noise_var=0.01, remove_linear=True, inner=[40])
EQUAL = Problem(
    d=50, k=50, n=20_000, noise_var=0.0103, remove_linear=True, inner=[50], readout="constant"
)
MEASURED = [
    (replace(SPARSE, activation="relu", n=625), 1.05, 0.04, 6),
    (replace(SPARSE, activation="relu", n=10_000), 0.936, 0.012, 6),
    (replace(SPARSE, activation="gelu", n=625), 1.112, 0.03, 6),
    (replace(SPARSE, inputs="power:0.5"), 0.921, 0.013, 6),
    (replace(SPARSE, inputs="power:1"), 0.906, 0.02, 6),
    (DENSE, 0.908, 0.011, 16),
    (replace(DENSE, d=100, k=50, n=10_500), 0.939, 0.007, 16),
    (replace(DENSE, d=200, k=100, n=42_000), 0.972, 0.006, 8),
    (replace(DENSE, d=400, k=200, n=168_000), 0.983, 0.004, 4),
    (replace(LABELS, likelihood="student-t:3"), 0.982, 0.013, 4),
    (replace(LABELS, likelihood="sign"), 0.932, 0.012, 4),
    (replace(LABELS, likelihood="logistic"), 0.972, 0.029, 4),
    (EQUAL, 1.03, 0.008, 4),
    (DEEP, 1.075, 0.025, 4),
    (replace(DEEP, d=80, inner=[80], n=20_000), 1.153, 0.006, 4),
]


def share_covered(problem, ratio, se, teachers):
    """Return how much of a normal law with the measured mean and scatter the range covers."""
    law = stats.norm(np.log(ratio), se * np.sqrt(teachers) / ratio)
    reach = NINETY * solve_theory(problem).relative_sd
    return law.cdf(reach) - law.cdf(-reach)


@pytest.mark.parametrize(("problem", "ratio", "se", "teachers"), MEASURED)
def test_the_range_covers_each_measured_family(problem, ratio, se, teachers):
    assert share_covered(problem, ratio, se, teachers) > 0.85


def test_the_range_covers_the_digits(tmp_path):
    np.save(tmp_path / "digits.npy", load_digits().data)
    problem = replace(SPARSE, d=64, k=32, n=1393, inputs=f"file:{tmp_path / 'digits.npy'}")
    assert share_covered(problem, 0.72, 0.036, 6) > 0.85


SLOPES = {  # from z and the activation at z
    "tanh2": lambda z, value: 2 * (1 - value**2),
    "he3": lambda z, value: 3 * (z**2 - 1) / 6**0.5,
}


def error_of_a_plain_chain(problem):
    """Return the error of the mean of draws by HMC from the teacher, for Gaussian noise."""
    teacher, X, y = problem.draw()
    X = X.astype(float)
    activation = problem.model.activation
    readouts = problem.readouts
    rng = np.random.default_rng(problem.seed)

    def energy(rows):
        fields = X @ rows.T
        hidden = activation(fields)
        residuals = hidden @ readouts - y
        pulls = SLOPES[problem.activation](fields, hidden) * readouts * residuals[:, None]
        value = residuals @ residuals / problem.noise_var + problem.d * np.sum(rows**2)
        return value / 2, pulls.T @ X / problem.noise_var + problem.d * rows

    def move(rows, step):
        momenta = rng.standard_normal(rows.shape)
        value, gradient = energy(rows)
        before = value + np.sum(momenta**2) / 2
        for _ in range(20):
            momenta = momenta - step / 2 * gradient
            rows = rows + step * momenta
            value, gradient = energy(rows)
            momenta = momenta - step / 2 * gradient
        return rows, np.log(rng.random()) < before - value - np.sum(momenta**2) / 2

    inputs = rng.standard_normal((4000, problem.d))
    rows = np.array(teacher.rows, float)
    step = 0.003
    predictions = []
    for index in range(260):
        with np.errstate(all="ignore"):  # a step that is too long overflows, and is refused
            proposed, is_accepted = move(rows, step * rng.uniform(0.7, 1.2))
        rows = proposed if is_accepted else rows
        if index < 80:
            step *= 1.06 if is_accepted else 0.85
        elif index % 4 == 0:
            predictions.append(activation(inputs @ rows.T) @ readouts)
    return np.mean((np.mean(predictions, axis=0) - teacher.predict(inputs)) ** 2)


@pytest.mark.parametrize(
    "problem",
    [
        Problem(d=80, k=5, n=250, noise_var=0.1, readout="power:2"),
        Problem(d=100, k=1, n=250, noise_var=0.01),
        Problem(d=30, k=8, n=500, noise_var=0.1, activation="he3"),
    ],
    ids=["the linear part reveals a feature", "few samples to spare", "a slope with heavy tails"],
)
def test_where_the_theory_is_far_off_the_range_says_so(problem):
    theory = solve_theory(problem)
    errors = np.array([error_of_a_plain_chain(replace(problem, seed=seed)) for seed in range(4)])
    miss = abs(np.log(errors / theory.error).mean())
    assert 0.3 < miss < NINETY * theory.relative_sd


def test_with_every_feature_well_learned_it_is_the_scatter_of_a_chi_square():
    """The posterior is then Gaussian, and the error is a sum of k d equal squares."""
    theory = solve_theory(Problem(d=200, k=10, n=10**9, noise_var=0.01))
    squares = np.random.default_rng(0).chisquare(2000, 4000)
    assert theory.relative_sd == pytest.approx(np.log(squares).std(), rel=4 / np.sqrt(2 * 4000))
    assert theory.summary()["relative_sd"] == theory.relative_sd


def test_beside_a_jump_the_range_reaches_the_other_side():
    problem = Problem(d=100, k=30, n=1, noise_var=0.01, readout="constant", remove_linear=True)
    jump = solve_theory(problem).n_star
    before, after = (solve_theory(replace(problem, n=round(jump * step))) for step in (0.99, 1.01))
    height = np.log(before.error / after.error)
    assert height > 0.5
    assert min(before.relative_sd, after.relative_sd) > 0.9 * height / NINETY
