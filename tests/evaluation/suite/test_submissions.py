"""Entries as people make them: on another scale, in another form, or with odd text."""

import csv
import json
import shutil

import numpy as np
import pytest

import evaluation
from bayes_fl import InputError
from evaluation.report import markdown_table
from evaluation.suite import _leaderboard

pytestmark = pytest.mark.usefixtures("drawing_once")


@pytest.fixture(scope="module")
def sound(write_predictions, tmp_path_factory):
    return write_predictions(tmp_path_factory.mktemp("sound"), 1.5, "classes", "depth")


@pytest.fixture
def mine(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "mine")


def warnings_on(task, folder):
    return [text for text in evaluation.score_predictions(folder).warnings if task in text]


@pytest.mark.parametrize(
    ("task", "change", "words"),
    [
        ("classes", lambda mean: (1 + mean) / 2, "probabilities"),
        ("classes", lambda mean: 50 * (1 - mean), "probabilities"),
        ("classes", np.sign, "labels"),
        ("classes", lambda mean: 1 + (mean > 0), "labels"),
        ("classes", lambda mean: 2 * np.arctanh(0.999 * mean), "outside -1 to 1"),
        ("classes", np.negative, "wrong sign"),
        ("depth", lambda values: values + 0.3, "shifted"),
        ("depth", lambda values: values * 1.5, "stretched"),
        ("depth", lambda values: values * 1e-200, "stretched"),
    ],
)
def test_a_wrong_scale_is_named_and_scored_as_it_is(mine, task, change, words):
    path = mine / f"{task}-1001.npy"
    values = change(np.load(path).clip(-1, 1) if task == "classes" else np.load(path))
    np.save(path, values)
    score = evaluation.score_predictions(mine)
    assert any(f"for {task}-1001 " in text and words in text for text in score.warnings)
    targets = evaluation.tasks(task)[0].instances[1].draw().targets
    (errors,) = (scored["errors"] for scored in score.tasks if scored["name"] == task)
    assert errors[1] == pytest.approx(np.mean((values - targets) ** 2))


def test_sound_or_merely_poor_predictions_have_no_wrong_scale(mine):
    X, y, X_test, _ = evaluation.tasks("classes")[0].instances[0].draw()
    np.save(mine / "classes-1000.npy", X_test @ np.linalg.lstsq(X, y)[0])
    np.save(mine / "classes-1001.npy", np.zeros(len(X_test)))
    assert warnings_on("classes", mine) == warnings_on("depth", mine) == []


@pytest.mark.usefixtures("in_this_process")
def test_the_harness_names_hard_labels_too(tmp_path):
    method = "sklearn.linear_model:RidgeClassifier"
    score = evaluation.benchmark(method, tmp_path, tasks="classes", jobs=1)
    assert any("classes-1004" in text and "labels" in text for text in score.warnings)


@pytest.mark.parametrize(
    ("old", "new"), [(b"}", b" "), (b"{", b"["), (b"'<f8'", b"'<f4'"), (b"'shape'", b"['sha']")]
)
def test_a_damaged_header_costs_only_its_task(mine, old, new):
    path = mine / "depth-1000.npy"
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    score = evaluation.score_predictions(mine)
    assert [task["name"] for task in score.tasks] == ["classes"]
    assert any("depth-1000.npy is not scored" in text for text in score.warnings)


@pytest.mark.parametrize(
    "text", ['{"lr": 0.1}', '{"format_version": 1}', '{"format_version": 7}', ""]
)
def test_an_entrants_own_run_json_is_left_alone(mine, text):
    (mine / "run.json").write_text(text)
    assert [task["ratio"] for task in evaluation.score_predictions(mine).tasks] == pytest.approx(
        [1.5, 1.5]
    )


def test_predictions_in_another_form_or_place_are_named(mine):
    (mine / "out/deep").mkdir(parents=True)
    (mine / "depth-1000.npy").rename(mine / "out/deep/depth-1000.npy")
    np.savez(mine / "depth-1001.npz", np.load(mine / "depth-1001.npy"))
    (mine / "depth-1001.npy").unlink()
    shutil.make_archive(mine / "entry", "zip", mine / "out")
    said = " ".join(evaluation.score_predictions(mine).warnings)
    assert (
        "depth-1001.npz is not" in said
        and "entry.zip is not" in said
        and str(mine / "out/deep") in said
    )
    with pytest.raises(InputError, match=r"nothing to score.*subfolder.*mine"):
        evaluation.score_predictions(mine.parent)


def test_the_exported_data_are_not_taken_for_predictions(tmp_path):
    evaluation.export_tasks(tmp_path, "depth")
    with pytest.raises(
        InputError, match=r"It holds depth-1000\.npz.* and 2 more\. Save the predictions"
    ):
        evaluation.score_predictions(tmp_path)


def test_equal_scores_share_a_rank(monkeypatch):
    stored = _leaderboard.read_stored(_leaderboard.BASELINES)
    leader = evaluation.leaderboard().rows[0]["name"]
    monkeypatch.setattr(_leaderboard, "read_stored", lambda _: stored | {"Twin": stored[leader]})
    assert [row["rank"] for row in evaluation.leaderboard().rows[:4]] == [1, 1, 3, 4]


def test_a_users_text_takes_one_line(mine):
    about = {"name": "*my\r\nnet", "told": ["k\n\nd", "noise\u2028\x1b\x00law"]}
    (mine / "method.json").write_text(json.dumps(about))
    board = evaluation.leaderboard(mine)
    (row,) = (row for row in board.rows if row["yours"])
    assert (row["name"], row["told"]) == ("*my net", "k d, noise law")
    assert "\n*" not in board.text("latex")
    assert len(markdown_table({"a\nb": ["c\n\nd"]}, ()).splitlines()) == 3


def test_the_leaderboard_is_written_in_the_format_of_its_suffix(mine, cli, tmp_path):
    (mine / "method.json").write_text(json.dumps({"name": '=1+1, "\u03b2"', "told": "@k"}))
    board = json.loads(cli("leaderboard", mine, "--out", tmp_path / "board.CSV", "--json").out)
    with (tmp_path / "board.CSV").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert board["suite"] == "v1" and len(rows) == len(board["rows"])
    assert rows[0]["rank"] == "1" and float(rows[0]["score"]) == board["rows"][0]["score"]
    (own,) = (row for row in rows if row["told"] == "'@k")
    assert own["method"] == own["rival"] == '\'=1+1, "\u03b2"' and own["rank"] == own["score"] == ""
    assert float(own["depth"]) == pytest.approx(1.5)
    assert ".csv" in cli("leaderboard", "--out", tmp_path / "board.xlsx", status=2).err
    assert not (tmp_path / "board.xlsx").exists()


@pytest.fixture(scope="module")
def with_columns(write_predictions, tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")
    return write_predictions(folder, 1.5, "attention", "many-outputs", "many-classes", "relu")


def test_a_folder_with_a_task_of_v2_is_scored_on_v2(with_columns):
    score = evaluation.score_predictions(with_columns)
    assert score.suite == "v2" and len(score.missing) == 12
    assert [task["ratio"] for task in score.tasks] == pytest.approx([1.5] * 4)
    on_v1 = evaluation.score_predictions(with_columns, suite="v1")
    assert [task["name"] for task in on_v1.tasks] == ["relu"]
    assert not [text for text in on_v1.warnings if "attention" in text]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda chances: chances.argmax(axis=1), "each needs 5 numbers"),
        (np.transpose, "each needs 5 numbers"),
        (lambda chances: 1.0 * (chances == chances.max(axis=1)[:, None]), "seem to be labels"),
        (lambda chances: 5 * chances - 3, "no probabilities"),
    ],
)
def test_mistakes_with_many_classes_are_named(with_columns, tmp_path, change, words):
    name = "many-classes-1000.npy"
    np.save(tmp_path / name, change(np.load(with_columns / name)))
    shutil.copy(with_columns / "relu-1000.npy", tmp_path)
    assert any(words in text for text in warnings_on("many-classes-1000", tmp_path))


@pytest.mark.parametrize(
    ("told", "shown"),
    [(None, "not stated"), ("", "not stated"), ([], "only X and y"), ("Nothing", "only X and y")],
)
def test_silence_on_what_a_method_was_told_is_not_taken_for_nothing(mine, told, shown):
    (mine / "method.json").write_text(json.dumps({"told": told}))
    assert f"Told: {shown}." in evaluation.score_predictions(mine).describe()


def test_an_entrants_compute_needs_their_machines_unit(mine):
    about = {"cpu_seconds": {f"depth-{1000 + place}": place for place in range(5)}}
    (mine / "method.json").write_text(json.dumps(about))
    score = evaluation.score_predictions(mine)
    assert (score.tasks[1]["cpu_seconds"], score.tasks[1]["compute"]) == (2, None)
    assert any("unit_seconds" in text for text in score.warnings)
    (mine / "method.json").write_text(json.dumps(about | {"unit_seconds": 0.05}))
    assert evaluation.score_predictions(mine).tasks[1]["compute"] == pytest.approx(40)
