"""`distil`'s choices and files. Most tests replace the fits by students whose errors are known."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from bayes_fl import InputError, PlainPerceptron, save_perceptron
from evaluation import distil
from evaluation.distillation import ADAM, BAYESIAN, LabelledRows, Students, Task

X = np.random.default_rng(0).standard_normal((1000, 3)) * [1, 10, 0.1] + [0, 50, 0]
ROWS = np.vstack([np.diag([2, 0.2, 20]), [1, 0, -10]])
READOUTS = [[1, 1, 0.03, 0.001]]  # two units suffice for every target here
TEACHER = PlainPerceptron([ROWS, READOUTS], [[0, -10, 0, 0], [3]], "tanh")


@pytest.fixture
def fits(monkeypatch):
    """Make each fit the teacher, with an error of 1.1/n, or 4.4/n for Adam. Return their list."""
    made = []

    def fit(self, method, queries, seed):
        made.append((method, len(queries.X), seed))
        error = {BAYESIAN: 1.1, ADAM: 4.4}[method] / len(queries.X)
        shift = np.sqrt(error * self.task.validation.y.var())
        return PlainPerceptron(TEACHER.matrices, [TEACHER.biases[0], [3 + shift]], "tanh")

    monkeypatch.setattr(Students, "fit", fit)
    monkeypatch.setattr("evaluation.distillation._forecast.forecast", lambda *arguments: 77)
    return made


def run(folder, target=0.01, **settings):
    return distil(TEACHER, X, target, folder, progress=False, **settings)


def error_in_numpy(result, activation=np.tanh):
    weights = np.load(result.student)
    rows = np.load(result.test_rows)
    hidden = rows["X"]
    last = 2 * (len(result.sizes) - 2)
    for layer in range(0, last, 2):
        hidden = activation(hidden @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"])
    outputs = hidden @ weights[f"{last}.weight"].T + weights[f"{last}.bias"]
    return np.mean((outputs.squeeze() - rows["y"]) ** 2) / rows["y"].var(axis=0).mean()


def test_it_finds_the_least_queries_and_leaves_one_step_of_width_to_spare(fits, tmp_path):
    result = run(tmp_path)
    assert result.reached
    assert (result.method, result.queries, result.width) == (BAYESIAN, 128, 3)
    assert result.needed[ADAM] == {"queries": 512, "width": 3}
    with_two = [row for row in result.rows if (row["queries"], row["width"]) == (128, 2)]
    assert len(with_two) == 3 and all(row["error"] < 0.01 for row in with_two)
    assert [(unit["unit"], unit["recovered"]) for unit in result.units][-1] == (3, False)
    assert sum(unit["recovered"] for unit in result.units) == 3
    assert error_in_numpy(result) == pytest.approx(result.error, rel=1e-9)
    assert "128 queries and a width of 3 suffice" in Path(result.report).read_text()


def test_a_search_that_succeeds_at_once_says_that_fewer_queries_were_not_tried(fits, tmp_path):
    assert not run(tmp_path).warnings
    result = run(tmp_path, 0.1)
    assert result.reached and result.queries == 32 and result.warning_codes == ("upper_bound",)
    assert "Fewer than 32 queries were not tried" in Path(result.report).read_text()


def test_the_forecast_is_shown_only_for_the_targets_at_which_it_was_measured(fits, tmp_path):
    assert "forecast is 77 queries" in Path(run(tmp_path, repeats=1).report).read_text()
    assert "forecast" not in Path(run(tmp_path, 0.1, repeats=1).report).read_text()


def test_every_repeat_must_meet_the_target(fits, tmp_path, monkeypatch):
    fit = Students.fit

    def unlucky(self, method, queries, seed):
        return fit(self, ADAM if seed == 2 else method, queries, seed)

    monkeypatch.setattr(Students, "fit", unlucky)
    assert run(tmp_path, repeats=2).queries == 128
    assert run(tmp_path, repeats=3).queries == 512


def test_the_student_gives_its_error_in_pytorch(fits, tmp_path):
    torch = pytest.importorskip("torch")
    result = run(tmp_path, repeats=1)
    layers = torch.nn.Linear(3, result.width), torch.nn.Tanh(), torch.nn.Linear(result.width, 1)
    model = torch.nn.Sequential(*layers)
    weights = np.load(result.student)
    model.load_state_dict({name: torch.tensor(weights[name]) for name in model.state_dict()})
    rows = np.load(result.test_rows)
    outputs = model(torch.tensor(rows["X"])).detach().numpy()[:, 0]
    error = np.mean((outputs - rows["y"]) ** 2) / rows["y"].var()
    assert error == pytest.approx(result.error, rel=1e-4)


def test_the_test_rows_choose_nothing(fits, tmp_path, monkeypatch):
    task = Task.of(TEACHER, X)
    parts = np.vstack([task.pool.X, task.validation.X, task.test.X])
    assert len(np.unique(parts, axis=0)) == len(parts) == len(X)

    honest = run(tmp_path / "honest", repeats=1)
    spoiled = replace(task, test=LabelledRows(task.test.X, task.test.y[::-1]))
    monkeypatch.setattr(Task, "of", lambda *arguments, **settings: spoiled)
    other = run(tmp_path / "other", repeats=1)
    assert (other.rows, other.needed, other.sizes) == (honest.rows, honest.needed, honest.sizes)
    assert other.error > 1
    assert not other.reached
    assert "not on the test rows" in other.reasons[0]


def test_a_missed_target_is_said_plainly(fits, tmp_path):
    result = run(tmp_path, max_queries=100)
    assert (result.reached, result.queries, result.width) == (False, None, None)
    assert result.student_queries == 100
    assert result.failed_checks == ("target_missed",)
    assert "NOT REACHED" in result.describe()
    assert "was not reached" in Path(result.report).read_text()
    assert error_in_numpy(result) == pytest.approx(result.error, rel=1e-9)


def test_a_run_that_is_out_of_time_goes_on_without_fitting_twice(fits, tmp_path):
    stopped = run(tmp_path / "stopped", max_seconds=1e-9, repeats=1)
    assert len(fits) == 1
    assert stopped.failed_checks == ("out_of_time",)
    assert error_in_numpy(stopped) == pytest.approx(stopped.error, rel=1e-9)
    resumed = run(tmp_path / "stopped", repeats=1)
    assert len(fits) == len(set(fits))
    assert resumed.rows == run(tmp_path / "whole", repeats=1).rows


@pytest.mark.parametrize("change", [{"seed": 1}, {"inputs": X[1:]}, {"max_width": 8}])
def test_a_folder_of_other_work_is_refused(fits, tmp_path, change):
    run(tmp_path, max_seconds=1e-9)
    with pytest.raises(InputError, match="Give another folder"):
        distil(**{"model": TEACHER, "inputs": X, "target_error": 0.1, "out": tmp_path} | change)


def test_a_users_file_is_not_overwritten(tmp_path):
    (tmp_path / "student.npz").write_text("mine")
    with pytest.raises(InputError, match="is not from distil"):
        run(tmp_path)
    assert (tmp_path / "student.npz").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target_error": 0}, "target_error"),
        ({"target_error": 5}, "share of the outputs' variance"),
        ({"inputs": X[:199]}, "at least 200 rows"),
        ({"inputs": X[:, :2]}, "2 columns"),
        ({"inputs": "gaussian"}, "must be rows"),
        ({"repeats": 0}, "repeats"),
        ({"max_queries": 5}, "max_queries"),
        ({"max_seconds": -1}, "max_seconds"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, change, message):
    usual = {"model": TEACHER, "inputs": X, "target_error": 0.1, "out": tmp_path / "out"}
    with pytest.raises(InputError, match=message):
        distil(**usual | change)
    assert not (tmp_path / "out").exists()


def test_the_command(fits, cli, tmp_path):
    save_perceptron(TEACHER, tmp_path / "teacher.npz")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",")
    words = ["distil", tmp_path / "teacher.npz", "--inputs", tmp_path / "rows.csv"]
    words += ["--out", tmp_path / "out", "--repeats", "1"]
    found = json.loads(cli(*words, "--target-error", "1e-2", "--json").out)
    assert (found["queries"], found["width"]) == (128, 3)
    assert found["error"] < 0.01
    assert Path(found["student"]).is_file()
    assert {row["method"] for row in found["rows"]} == {BAYESIAN, ADAM}
    assert "target_error" in cli(*words, "--target-error", "small", status=2).err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("sizes", "activation"), [((4,), "relu"), ((4, 3), "tanh")])
def test_real_fits_distil_a_classifier(tmp_path, sizes, activation):
    rows = np.random.default_rng(1).standard_normal((3000, 3)) + 2
    classes = (rows[:, 0] > 2).astype(int) + (rows[:, 1] * rows[:, 2] > 4)
    model = MLPClassifier(sizes, activation, learning_rate_init=0.03, random_state=0)
    model.fit(rows[:1000], classes[:1000])
    result = distil(model, rows[:2000], 0.02, tmp_path, repeats=1, progress=False)
    assert result.reached
    assert all(result.needed.values())
    function = np.tanh if activation == "tanh" else lambda z: np.maximum(z, 0)
    assert error_in_numpy(result, function) == pytest.approx(result.error, rel=1e-9)
