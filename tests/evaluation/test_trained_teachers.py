"""A trained teacher, and labels without noise, in the sampler, the commands and a sweep."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import evaluation
from bayes_fl import InputError, PlainPerceptron, Posterior, Problem, sample, save_perceptron
from evaluation.cli._commands import app
from evaluation.config import expand, load_config, problem_from

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((200, 3)) + 1
LINE = PlainPerceptron([[[1, -2, 0.5], [0.3, 1, 1]]], [[0.5, -1]], "linear")
TANH = PlainPerceptron([RNG.standard_normal((2, 3)), [[1, -2]]], [[0.5, 0], [3]], "tanh")
MODULE = """
import jax.numpy as jnp
import numpy as np
from bayes_fl import Architecture, PlainPerceptron

NET = Architecture(lambda weights, X: jnp.sin(X @ weights), np.ones(3), 3)
WEIGHTS = np.array([1.0, 2.0, 3.0])
PAIR = NET, WEIGHTS
PERCEPTRON = PlainPerceptron([[WEIGHTS], [[1]]], [[0], [0]], "sin")
"""
CONFIG = """
[problem]
trained = "line.safetensors"
inputs = "rows.csv"
n = 3

[[methods]]
name = "sklearn.linear_model:LinearRegression"
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    (tmp_path / "files").mkdir()
    save_perceptron(LINE, tmp_path / "files/line.safetensors")
    save_perceptron(TANH, tmp_path / "files/tanh.npz")
    np.savetxt(tmp_path / "files/rows.csv", ROWS, delimiter=",", header="a,b,c", comments="")
    (tmp_path / "files/config.toml").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)


def command(line):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def error_of_linear_posterior(problem):
    """Return that of the exact posterior mean, which for one layer is a ridge regression."""
    teacher, X, y = problem.draw()
    prior = np.append(np.full(3, np.mean(LINE.matrices[0] ** 2)), np.mean(LINE.biases[0] ** 2))
    design = np.column_stack([X, np.ones(len(X))])
    precision = design.T @ design + problem.assumed_noise_var * np.diag(1 / prior)
    solution = np.linalg.solve(precision, design.T @ y)
    rows = teacher.inputs.held_out
    return np.mean((rows @ solution[:3] + solution[3] - teacher.predict(rows)) ** 2)


def test_a_sweep_divides_by_the_bayesian_student_and_says_that_it_bounds_nothing(tmp_path):
    evaluation.run("files/config.toml", out="run", jobs=2)
    (row,) = evaluation.load_results("run").itertuples()
    problem = Problem.from_trained(LINE, n=3, inputs=ROWS)
    posterior = evaluation.load_posterior("run", row)
    exact = error_of_linear_posterior(problem)
    assert row.reference_error == pytest.approx(exact, abs=4 * posterior.error_se)
    assert posterior.error_se < 0.2 * exact
    assert row.ratio == row.error / row.reference_error
    assert "bounds nothing" in row.note
    assert "bounds nothing" in posterior.label
    assert f"assumes a noise variance of {problem.assumed_noise_var:g}" in posterior.label
    _, X, y = problem.draw()
    np.testing.assert_allclose(posterior.predict(X), y, atol=problem.assumed_noise_var**0.5)

    page = (tmp_path / "run/report.html").read_text()
    assert "A trained network labels" in page and "only a reference, and bounds nothing" in page
    assert "the least error that any" not in page and "nothing to gain" not in page
    again = expand(load_config("run/reproduce.toml"))
    assert [entry.cell.key for entry in again] == [row.key]


def test_a_cell_notices_other_weights():
    (entry,) = expand(load_config("files/config.toml"))
    other = PlainPerceptron(LINE.matrices, [[0.5, 0]], "linear")
    save_perceptron(other, "files/line.safetensors")
    assert expand(load_config("files/config.toml"))[0].cell.key != entry.cell.key
    with pytest.raises(InputError, match="have changed since the run began"):
        problem_from(entry.cell.problem)


@pytest.mark.parametrize(
    "problem",
    [
        {"trained": "my_trained:PERCEPTRON"},
        {"trained": "my_trained:PAIR"},
        {"architecture": "my_trained:NET", "weights": "my_trained:WEIGHTS", "noise_var": 0},
    ],
)
def test_a_worker_finds_a_teacher_in_a_module(tmp_path, problem):
    (tmp_path / "my_trained.py").write_text(MODULE)
    problem = problem | {"inputs": "files/rows.csv", "n_over_d": 3}
    (entry,) = expand(load_config({"problem": problem, "methods": [{"name": "ridge"}]}))
    _, X, y = problem_from(json.loads(json.dumps(entry.cell.problem))).draw()
    np.testing.assert_allclose(y, np.sin(X.astype(float) @ [1, 2, 3]))
    assert len(y) == 9


@pytest.mark.parametrize(
    "problem", [{"trained": TANH}, {"trained": "files/tanh.npz", "inputs": ROWS}]
)
def test_a_config_refuses_what_workers_cannot_find(problem):
    with pytest.raises(InputError, match="so that workers find"):
        load_config({"problem": problem | {"n": 9}, "methods": [{"name": "ridge"}]})


def test_fit_tells_adam_the_activation_and_leaves_its_width_free():
    flags = "--trained files/tanh.npz --inputs files/rows.csv --queries gaussian --n 400"
    settings = "--set width=6 --set learning_rate=0.03 --set epochs=100"
    row = json.loads(command(f"fit adam {flags} {settings} --no-reference --json"))
    assert (row["told"], row["width"], row["noise_var"]) == ("activation, biases", 6, 0)
    assert row["error"] < 0.05 * TANH.predict(ROWS).var()


def test_exported_weights_give_the_same_teacher():
    flags = "--architecture gated --d 4 --k 2 --n 9 --noise-var 0"
    command(f"export {flags} --seed 1 --out drawn.npz")
    command(f"export {flags} --seed 2 --weights drawn.npz --out given.npz")
    given = np.load("given.npz")
    teacher = Problem(architecture="gated", d=4, k=2, n=9, noise_var=0, seed=1).teacher()
    np.testing.assert_allclose(given["y"], teacher.predict(given["X"]))


def test_a_sampler_states_the_noise_that_it_assumes():
    problem = Problem(d=4, k=1, n=3, noise_var=0, activation="linear")
    teacher, X, y = problem.draw()
    posterior = sample(problem, sampler="mclmc", noise_var=0.01)
    mean = np.linalg.solve(X.T @ X + 0.01 * 4 * np.eye(4), X.T @ y)
    exact = np.sum((mean - teacher.rows[0]) ** 2)
    assert posterior.error == pytest.approx(exact, abs=4 * posterior.error_se)
    assert posterior.converged and posterior.start == "both" and not posterior.mismatched
    assert "without noise, it assumes a noise variance of 0.01" in posterior.label
    posterior.save("posterior.nc")
    assert Posterior.load("posterior.nc").assumed_noise_var == 0.01


def test_an_error_that_vanishes_is_given_as_an_upper_limit():
    problem = Problem.from_trained(LINE, n=100, inputs=ROWS)
    posterior = sample(problem, sampler="mclmc")
    assert posterior.converged and posterior.warning_codes == ("error_vanishes",)
    assert posterior.error_interval == (0, posterior.error)
    assert error_of_linear_posterior(problem) < posterior.error < 0.1 * posterior.half_gibbs_error
