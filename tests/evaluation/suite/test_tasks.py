"""The tasks, their stored references and their fingerprints."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import evaluation
from bayes_fl import InputError, Problem, solve_theory
from bayes_fl.utils import digest
from evaluation.store import stored_reference
from evaluation.suite._fingerprints import fingerprint, has_fingerprint
from evaluation.sweep import make_plan
from evaluation.sweep._compute import compute

TASKS = evaluation.tasks(suite="v2")
INSTANCES = [instance for task in TASKS for instance in task.instances]
# Never edit a line: a correction is a new version of the task, with a line of its own.
RELEASED = {
    ("sparse", 1): "f7315013038aab4d5a13",
    ("dense", 1): "e264430697fccfd343fb",
    ("few-samples", 1): "de12089ceda21bc1ffe9",
    ("many-samples", 1): "606404e2fa2cb51cab1a",
    ("relu", 1): "17e117e060885dcb09ae",
    ("hard-phase", 1): "9a6eaf20b2daad2ef42f",
    ("correlated", 1): "78ae3bfae49809c2b004",
    ("paper-size", 1): "79e903616cb213727b9b",
    ("classes", 1): "920a661344e8a7955abf",
    ("heavy-tails", 1): "b02c50fb1910521a9dbb",
    ("depth", 1): "21ea0c1f5bb0085b40dd",
    ("many-outputs", 1): "b9bab176b962f223feb0",
    ("many-classes", 1): "9f5c5e364843b8e72b83",
    ("attention", 1): "33c84d477bb861df62c3",
    ("gated", 1): "8a15fd70dad2a1ab6541",
    ("unsolved", 1): "816114e55a363b018ef7",
}


def test_a_released_task_never_changes():
    def essence(task):
        references = [
            [one[name] for name in ("error", "error_interval", "fingerprints")]
            for one in task.references.values()
        ]
        return digest([task.problem, task.seeds, task.test_size, references])

    assert {(task.name, task.version): essence(task) for task in TASKS}.items() <= RELEASED.items()


def test_a_released_suite_never_changes():
    v1, v2 = ([task.name for task in evaluation.tasks(suite=name)] for name in ("v1", "v2"))
    assert [task.name for task in evaluation.tasks()] == v1 == [name for name, _ in RELEASED][:11]
    assert v2 == [name for name, _ in RELEASED][:16]
    quick = evaluation.tasks(suite="quick")
    assert [task.name for task in quick] == [
        "few-samples",
        "relu",
        "classes",
        "heavy-tails",
        "depth",
    ]
    assert {task.seeds for task in quick} == {(1000, 1001)}


def test_every_reference_is_precise_and_says_where_it_is_from():
    assert len(TASKS) >= 8 and all(len(task.seeds) == 5 for task in TASKS)
    for instance in INSTANCES:
        found = instance.reference
        low, high = found["error_interval"]
        assert low < found["error"] < high and (high - low) / 2 <= 0.03 * found["error"]
        if instance.problem.is_perceptron:
            assert len(found["overlaps"]) == instance.problem.k >= found["features"] > 0
        assert found["method"] and found["conditional_on"] and found["versions"]["bayes-fl"]
        if instance.task in ("hard-phase", "unsolved"):
            assert found["error_bounds"][0] <= low and found["error_bounds"][1] > 2 * high


def test_a_second_computation_agrees():
    pairs = [(one.reference, one.reference | one.reference["second"]) for one in INSTANCES]
    pairs = [(stored_reference(first), stored_reference(second)) for first, second in pairs]
    z = np.array(
        [np.log(a.error / b.error) / np.hypot(a.relative_se, b.relative_se) for a, b in pairs]
    )
    assert z.all() and stats.chi2.sf(z @ z, z.size) > 1e-3


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_the_references_are_near_the_theory_and_obey_nishimori(task):
    """The manual gives the theory an accuracy of about a tenth, and instances scatter too."""
    errors, gibbs = (
        np.array([one[name] for one in task.references.values()])
        for name in ("error", "half_gibbs_error")
    )
    # On 16 other teachers of attention, the optimum at d = 40 was 1.19 ± 0.02 times the theory.
    finite_size = 1.19 if task.name == "attention" else 1
    if task.name not in ("depth", "many-classes", "gated"):  # which have no theory
        theory = solve_theory(Problem(**task.problem)).total_error
        assert errors.mean() == pytest.approx(finite_size * theory, rel=0.15)
    assert stats.ttest_rel(errors, gibbs).pvalue > 1e-3


def test_a_fingerprint_tolerates_rounding_and_nothing_else():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((60_000, 200), dtype=np.float32)
    expected = fingerprint(values)
    assert has_fingerprint(np.nextafter(values, np.float32(np.inf)), expected)
    one_new = values.copy()
    one_new[-1, 7] += 0.5
    for other in (
        one_new,
        values[::-1],
        values[:, ::-1],
        -values,
        1.001 * values,
        np.roll(values, 1),
        values[:-1],
    ):
        assert not has_fingerprint(other, expected)


def test_rows_from_another_factorisation_are_tolerated(monkeypatch):
    """Cholesky's QR stands for another LAPACK: the same rows, with other last digits."""
    instance = evaluation.tasks("few-samples")[0].instances[0]
    usual = instance.draw().targets

    def qr(matrix):
        triangle = np.linalg.cholesky(matrix.T @ matrix).T
        return matrix @ np.linalg.inv(triangle), triangle

    monkeypatch.setattr(np.linalg, "qr", qr)
    assert 0 < np.abs(instance.draw().targets - usual).max() < 1e-12


def test_other_random_streams_are_refused_by_every_way_in(monkeypatch, tmp_path, write_predictions):
    write_predictions(tmp_path / "predictions", 2, "few-samples")
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: np.random.Generator(np.random.Philox(seed))
    )
    for use in (
        lambda: evaluation.export_tasks(tmp_path / "data", "few-samples"),
        lambda: evaluation.score_predictions(tmp_path / "predictions"),
        lambda: evaluation.benchmark("ridge", tmp_path / "run", tasks="few-samples"),
    ):
        with pytest.raises(InputError, match="fingerprint of X in few-samples-1000"):
            use()
    assert not list(tmp_path.glob("data/*")) and not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", ["ridge", "mclmc", "tap"])
def test_no_cell_divides_by_the_optimum_of_other_data(monkeypatch, method):
    problem = evaluation.tasks("few-samples")[0].problem
    config = {
        "problem": problem,
        "seeds": [1000],
        "optimum": "benchmark",
        "methods": [{"name": method}],
    }
    (cell,) = make_plan(config).cells
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: np.random.Generator(np.random.PCG64DXSM(seed))
    )
    assert "fingerprint of X" in compute(cell).record["message"]


def test_the_test_inputs_are_new_and_of_the_tasks_law():
    instance = evaluation.tasks("correlated")[0].instances[0]
    X, _, X_test, _ = instance.draw()
    assert not np.isin(X_test[:, :2].copy().view(np.int64), X[:, :2].copy().view(np.int64)).any()
    variances = 1 / np.arange(1, instance.problem.d + 1)
    np.testing.assert_allclose(
        X_test.var(axis=0), variances / variances.mean(), rtol=5 * np.sqrt(2 / len(X_test))
    )
    with pytest.raises(InputError, match="fingerprint"):
        replace(instance, problem=replace(instance.problem, noise_var=0.0101)).draw()


def test_the_command_lists_and_exports(cli, tmp_path):
    listed = json.loads(cli("tasks", "--suite", "v2", "--json").out)["tasks"]
    assert [task["name"] for task in listed] == [task.name for task in TASKS]
    assert all([one["seed"] for one in task["references"]] == task["seeds"] for task in listed)
    assert "--suite v2" in cli("tasks").out
    assert "has no task gated" in cli("tasks", "gated", "--suite", "v1", status=2).err
    text = cli("tasks", "--suite", "v2").out
    assert all(task.purpose in text for task in TASKS)
    assert "bounds" in cli("tasks", "Hard_Phase").out
    assert "Did you mean 'relu'" in cli("tasks", "rleu", status=2).err

    cli("tasks", "relu", "--export", tmp_path / "data")
    (task,) = (task for task in listed if task["name"] == "relu")
    assert len(list((tmp_path / "data").iterdir())) == 5
    with np.load(tmp_path / "data/relu-1003.npz") as file:
        assert set(file) == {"X", "y", "X_test", "format_version"}
        _, X, y = Problem(**task["problem"], seed=1003).draw()
        assert np.array_equal(file["X"], X) and np.array_equal(file["y"], y)


def test_a_change_to_a_task_reaches_no_other_caller():
    (task,) = evaluation.tasks("relu")
    task.problem["n"] = 1
    task.references[1000]["error"] = 0
    (again,) = evaluation.tasks("relu")
    assert again.problem["n"] > 1 and again.references[1000]["error"] > 0
