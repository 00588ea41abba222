"""Our stored baselines, and a user's methods beside them."""

import json
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy import stats

import baselines
import evaluation

pytestmark = pytest.mark.usefixtures("drawing_once")

HOSTILE = r"<b>50% & $x_1$ | \input{y}"


@pytest.fixture(scope="module")
def ours():
    return evaluation.leaderboard()


@pytest.fixture(scope="module")
def mine(write_predictions, tmp_path_factory):
    folder = write_predictions(tmp_path_factory.mktemp("mine"), 1.5, "few-samples")
    (folder / "method.json").write_text(json.dumps({"name": HOSTILE, "told": HOSTILE}))
    return folder


def test_our_baselines_are_ranked_and_say_what_they_were_told(ours):
    ranked = [row for row in ours.rows if row["rank"]]
    assert [row["score"] for row in ranked] == sorted(row["score"] for row in ranked)
    assert ours.rows[: len(ranked)] == ranked and ours.rival == ranked[0]["name"]
    for row in ours.rows:
        assert row["told"] and row["hardware"] and not row["suspicious"]
        assert all(task["test_se"] * 1.645 < 0.015 for task in row["tasks"])
        assert all(any(name in warning for warning in row["warnings"]) for name in row["missing"])


def test_a_stored_result_is_what_the_baseline_gives(ours):
    (row,) = (row for row in ours.rows if row["name"] == "Ridge")
    (stored,) = (task for task in row["tasks"] if task["name"] == "relu")
    X, y, X_test, targets = evaluation.tasks("relu")[0].instances[0].draw()
    assert stored["errors"][0] == pytest.approx(
        np.mean((baselines.Ridge().fit(X, y).predict(X_test) - targets) ** 2)
    )


def test_the_readme_shows_the_stored_scores(ours):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    for row in ours.rows:
        assert row["score"] is None or f"| {row['name']} | {row['score']:#.3g} " in readme


def test_a_comparison_is_paired(mine):
    board = evaluation.leaderboard([mine, mine])
    rows = {row["name"]: row for row in board.rows}
    assert board.rival == HOSTILE and rows[HOSTILE]["yours"] and rows[HOSTILE]["rank"] is None
    same = {"ratio": 1, "ratio_interval": (1, 1), "lower": 0, "instances": 5}
    assert rows[f"{HOSTILE} (2)"]["compared"] == same
    (theirs,) = (task["errors"] for task in rows["Ridge"]["tasks"] if task["name"] == "few-samples")
    paired = stats.ttest_rel(np.log(theirs), np.log(rows[HOSTILE]["tasks"][0]["errors"]))
    assert np.log(rows["Ridge"]["compared"]["ratio_interval"]) == pytest.approx(
        paired.confidence_interval(0.9)
    )


def test_a_method_that_saw_the_teacher_comes_last(write_predictions, tmp_path):
    board = evaluation.leaderboard(write_predictions(tmp_path, 0.1, "relu"))
    assert board.rows[-1]["yours"] and "SUSPICIOUS" in board.text("latex")


def test_a_users_text_stays_text(mine, cli, tmp_path):
    cli("leaderboard", mine, "--out", tmp_path / "board.html")
    page = BeautifulSoup((tmp_path / "board.html").read_text("utf-8"), "html.parser")
    assert page.select_one("tr.yours th").text == HOSTILE and not page.select(
        "td b, th b, h3 b, script"
    )
    cli("leaderboard", mine, "--out", tmp_path / "board.tex")
    assert (
        r"50\% \& \$x\_1\$" in (latex := (tmp_path / "board.tex").read_text())
        and r"\input" not in latex
    )
    assert r"\<b\>50% & \$x_1\$ \|" in cli("leaderboard", mine).out
    assert "Did you mean 'Ridge'" in cli("leaderboard", "--compare", "ridge", status=2).err
