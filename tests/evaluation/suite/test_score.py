"""Both ways in, and the score that they give."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import baselines
import evaluation
from bayes_fl import InputError, exact_error
from evaluation.suite import InstanceResult, Submission, Suite, score_submission
from evaluation.suite._means import over_instances, over_tasks

pytestmark = pytest.mark.usefixtures("drawing_once", "in_this_process")

TASK = "few-samples"
NAMES = [task.name for task in evaluation.tasks()]


@pytest.fixture(scope="module")
def clean(write_predictions, tmp_path_factory):
    return write_predictions(tmp_path_factory.mktemp("clean"), 2, TASK, "relu")


@pytest.fixture
def predictions(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "mine")


def test_the_score_is_the_geometric_mean_of_the_tasks_ratios():
    ratios = dict.fromkeys(NAMES, 1.25) | {"relu": 1.25 * 2 ** len(NAMES)}
    instances = [instance for task in evaluation.tasks() for instance in task.instances]
    results = {
        instance.key: InstanceResult(
            error=ratios[instance.task] * instance.reference["error"], se=0
        )
        for instance in instances
    }
    scored = score_submission(Submission("made up", results=results), Suite("v1"))
    assert scored.score == pytest.approx(2.5) and not scored.missing and not scored.suspicious
    assert "made up is 2.50 times optimal" in scored.describe()
    # The ratios do not scatter, so the interval is the references' own, with a quantile between
    # those of z and of t with 4 degrees of freedom.
    widths = [np.ptp(np.log(instance.reference["error_interval"])) for instance in instances]
    from_references = np.linalg.norm(widths) / len(widths)
    assert 1 < np.ptp(np.log(scored.score_interval)) / from_references < 2.132 / 1.645


def test_the_whole_suite_has_its_fingerprints_and_is_scored_without_jax(tmp_path):
    tasks = evaluation.tasks()
    for task in tasks:
        for instance in task.instances:
            np.save(tmp_path / f"{instance.name}.npy", np.zeros(task.test_size))
    commands = [["score", ".", "--json"], ["tasks", "depth", "--export", "."], ["leaderboard"]]
    program = f"""
import sys
sys.modules["jax"] = None
from evaluation.cli import main
for sys.argv[1:] in {commands}:
    try:
        main()
    except SystemExit as stop:
        assert stop.code == 0
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    scored, exported, board = printed.split("\n", 2)
    scored = json.loads(scored)
    assert scored["score"] > 1 and not scored["missing"] and not scored["suspicious"]
    for task, found in zip(tasks, scored["tasks"], strict=True):
        best_constants = [reference["constant_error"] for reference in task.references.values()]
        assert np.all(np.greater_equal(found["errors"], best_constants))
    assert "Wrote 5 files" in exported and "Adam" in board


def test_a_missing_task_leaves_the_others_and_no_score(predictions, cli):
    scored = json.loads(cli("score", predictions, "--json").out)
    assert scored["score"] is None and scored["score_interval"] is None
    assert {task["name"]: task["ratio"] for task in scored["tasks"]} == pytest.approx(
        {TASK: 2, "relu": 2}
    )
    assert scored["missing"] == [name for name in NAMES if name not in (TASK, "relu")]
    output = cli("score", predictions)
    assert "no score" in output.out and "Missing: sparse, dense" in output.out


def with_entry(value):
    return lambda path, values: np.save(path, np.where(np.arange(values.size) == 17, value, values))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path, values: path.unlink(), "lacks relu-1002.npy"),
        (lambda path, values: np.save(path, values[:-1]), "(29999,), but X_test has 30,000 rows"),
        (lambda path, values: np.save(path, np.c_[values, values]), "shape (30000, 2)"),
        (lambda path, values: np.save(path, values[:0]), "shape (0,)"),
        (lambda path, values: np.save(path, 1.0), "shape ()"),
        (with_entry(np.nan), "not finite in 1 row(s), first at index 17"),
        (with_entry(-np.inf), "not finite"),
        (with_entry(1e200), "so large"),
        (lambda path, values: np.save(path, values.astype(complex)), "real numbers"),
        (lambda path, values: np.save(path, values.astype(object)), "numpy.save"),
        (lambda path, values: np.savetxt(path, values), "numpy.save"),
        (lambda path, values: path.write_bytes(path.read_bytes()[:-8]), "not a whole array"),
        (lambda path, values: path.write_bytes(b""), "not a whole array"),
        (
            lambda path, values: path.rename(path.with_name("relu_1002.npy")),
            "relu_1002.npy is not scored",
        ),
        (
            lambda path, values: path.rename(path.with_suffix(".npz.npy")),
            "Did you mean relu-1002.npy",
        ),
        (lambda path, values: path.rename(path.with_suffix(".csv")), "Did you mean relu-1002.npy"),
    ],
)
def test_a_bad_file_is_named_and_costs_only_its_task(predictions, spoil, words):
    path = predictions / "relu-1002.npy"
    spoil(path, np.load(path))
    scored = evaluation.score_predictions(predictions)
    assert [task["name"] for task in scored.tasks] == [TASK] and "relu" in scored.missing
    assert any(words in warning and "relu-1002.npy" in warning for warning in scored.warnings), (
        scored.warnings
    )


def test_columns_other_types_and_the_data_beside_them_are_fine(predictions):
    evaluation.export_tasks(predictions, "relu")
    for path, kind in zip(sorted(predictions.glob("relu*.npy")), ("f4", ">f8", "f8"), strict=False):
        np.save(path, np.load(path).astype(kind)[:, None])
    scored = evaluation.score_predictions(predictions)
    assert [task["ratio"] for task in scored.tasks] == pytest.approx([2, 2], rel=1e-5)
    assert not [warning for warning in scored.warnings if "relu" in warning]


def test_predictions_for_another_instance_are_pointed_out(predictions):
    shutil.copy(predictions / "relu-1000.npy", predictions / "relu-1001.npy")
    assert (
        "for relu-1001 are worse than a constant"
        in evaluation.score_predictions(predictions).warnings[-1]
    )


@pytest.mark.parametrize(
    ("ratio", "flagged"), [(0, True), (0.8, True), (0.97, True), (0.995, False)]
)
def test_an_interval_wholly_below_1_is_flagged(write_predictions, tmp_path, cli, ratio, flagged):
    output = cli("score", write_predictions(tmp_path, ratio, TASK), "--json")
    assert json.loads(output.out)["suspicious"] == ("SUSPICIOUS" in output.err) == flagged


def test_nothing_to_score_is_refused(tmp_path, cli):
    assert "is not a folder" in cli("score", tmp_path / "absent", status=2).err
    assert "nothing to score" in cli("score", tmp_path, status=2).err
    np.save(tmp_path / "predictions.npy", np.zeros(3))
    assert "predictions.npy is not scored" in cli("score", tmp_path, status=2).err


def test_an_entrant_describes_their_method(predictions):
    about = {
        "name": "Mine",
        "told": ["activation", "k"],
        "seconds": {f"relu-{1000 + i}": i for i in range(5)},
    }
    (predictions / "method.json").write_text(json.dumps(about), encoding="utf-8-sig")
    scored = evaluation.score_predictions(predictions)
    assert (scored.name, scored.told, [task["seconds"] for task in scored.tasks]) == (
        "Mine",
        "activation, k",
        [None, 2],
    )
    for text, words in (
        ('{"nmae": "x"}', "nmae"),
        ('{"seconds": {"relu": 1}}', "relu-100"),
        ("{", "Invalid JSON"),
    ):
        (predictions / "method.json").write_text(text)
        with pytest.raises(InputError, match=f"method.json.*{words}"):
            evaluation.score_predictions(predictions)


def test_the_intervals_are_students_and_cover():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=5)
    expected = stats.t.interval(0.9, 4, logs.mean(), stats.sem(logs))
    assert np.log(over_instances(np.exp(logs), np.ones(5)).interval) == pytest.approx(expected)
    scatters, trials = np.geomspace(0.01, 0.2, 8)[:, None], 1000
    covered = 0
    for _ in range(trials):
        errors = np.exp(scatters * rng.normal(size=(8, 5)))
        low, high = over_tasks([over_instances(own, np.ones(5)) for own in errors]).interval
        covered += low < 1 < high
    assert stats.binomtest(covered, trials, 0.9).pvalue > 1e-3


def test_both_ways_in_give_the_same_ratio(tmp_path, cli):
    (task,) = evaluation.tasks(TASK)
    exact = []
    for path, instance in zip(
        evaluation.export_tasks(tmp_path / "files", TASK), task.instances, strict=True
    ):
        data = np.load(path)
        model = baselines.Ridge().fit(data["X"], data["y"])
        np.save(path.with_suffix(".npy"), model.predict(data["X_test"]))
        exact.append(
            exact_error(model.network_, instance.problem.teacher()) / instance.reference["error"]
        )
    (by_files,) = evaluation.score_predictions(tmp_path / "files").tasks
    assert by_files["ratio"] == pytest.approx(stats.gmean(exact), rel=4 * by_files["test_se"])

    run = "benchmark", "ridge", "--out", tmp_path / "run", "--jobs", 1, "--json"
    scored = json.loads(cli(*run, "--task", TASK).out)
    assert scored["tasks"][0]["ratio"] == pytest.approx(by_files["ratio"], rel=1e-6)
    assert scored["told"] is None and scored["score"] is None and scored["tasks"][0]["seconds"] > 0
    table = evaluation.load_results(tmp_path / "run").query("status == 'ok'")
    assert set(table["reference_kind"]) == {"benchmark"}
    assert table["ratio"].tolist() == pytest.approx(exact)

    # Another task joins the folder, whose finished cells stay as they are.
    both = json.loads(cli(*run, "--task", "relu", "--task", TASK).out)
    assert both["tasks"][0] == scored["tasks"][0] and len(both["tasks"]) == 2
    assert json.loads(cli("score", tmp_path / "run", "--json").out) == both


@pytest.mark.usefixtures("in_folder")
def test_a_users_estimator_that_fails_is_named(folder, cli):
    (folder / "raise").touch()
    flags = f"--task {TASK} --set fault=raise --out run --jobs 1 --json"
    output = cli("benchmark", "mine:Logged", *flags.split(), status=1)
    scored = json.loads(output.out)
    assert scored["failed"] == 5 and TASK in scored["missing"] and "told to <fail>" in output.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mclmc"], "learn from X and y"),
        (["tap"], "learn from X and y"),
        (["adam", "--set", "widht=3"], "Did you mean 'width'"),
        (["adam", "--set", "width=-3"], "width"),
        (["sklearn.svm:SVR", "--set", "seeds=3"], "fix the problems"),
        (["ridge", "--task", "spars"], "Did you mean 'sparse'"),
        (["tensor", "--task", "correlated"], "N(0, I)"),
    ],
)
def test_what_cannot_be_entered_is_refused_before_any_work(cli, tmp_path, words, message):
    assert message in cli("benchmark", *words, "--out", tmp_path / "run", status=2).err
    assert not (tmp_path / "run").exists()


def test_the_stored_optimum_is_only_for_the_benchmarks_instances(cli):
    words = "--d 60 --k 30 --n 1500 --noise-var 0.01 --rows orthogonal --optimum benchmark --json"
    flags = words.split()
    row = json.loads(cli("fit", "ridge", *flags, "--seed", 1001).out)
    assert row["reference_error"] == evaluation.tasks(TASK)[0].references[1001]["error"]
    assert "bayes-fl tasks" in cli("fit", "ridge", *flags, status=2).err
