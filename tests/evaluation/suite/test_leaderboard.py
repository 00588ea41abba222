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
    return evaluation.leaderboard(suite="v2")


def scores_on(suite):
    rows = evaluation.leaderboard(suite=suite).rows
    return {row["name"]: row["score"] for row in rows if row["rank"]}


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
        assert row["told"] and row["hardware"] and row["about"] and not row["suspicious"]
        for task in row["tasks"]:
            # A gated layer's outputs have heavy tails, and so have the errors of a poor fit to it.
            is_noisy = task["name"] == "gated" and task["ratio"] > 10
            assert task["test_se"] * 1.645 < (0.03 if is_noisy else 0.015)
        assert row["missing"] or row["compute"] > 0
        unexplained = [name for name in row["missing"] if name not in " ".join(row["warnings"])]
        assert not unexplained or "entered only where" in row["about"]


def test_the_entries_of_v1_score_as_when_it_was_released():
    released = {
        "Bayesian student": 1.05,
        "Muon, tuned": 2.71,
        "Adam, tuned": 2.77,
        "SGD, tuned": 3.25,
        "scikit-learn MLP, tuned": 9.36,
        "Kernel ridge": 20.5,
        "Random features": 23.1,
        "Ridge": 24.4,
        "Gradient boosting": 32.8,
    }
    scores = scores_on("v1")
    assert {name: float(f"{scores[name]:.3g}") for name in released} == released


def test_every_task_but_one_has_an_entry_near_its_optimum(ours):
    best = {}
    for task in (task for row in ours.rows for task in row["tasks"]):
        best[task["name"]] = min(task["ratio"], best.get(task["name"], np.inf))
    assert best.pop("unsolved") > 20 and len(best) == 15 and max(best.values()) < 1.25


@pytest.mark.parametrize("whole", ["v1", "v2"])
def test_the_quick_suite_ranks_much_as_the_whole_does(whole):
    quick, scores = scores_on("quick"), scores_on(whole)
    agreement = stats.kendalltau([quick[name] for name in scores], list(scores.values()))
    assert agreement.statistic > 0.75 and agreement.pvalue < 0.01


def test_the_small_budget_ranks_those_that_keep_to_it_on_every_task(ours):
    frugal = [
        row
        for row in ours.rows
        if row["rank"] and max(task["compute"] for task in row["tasks"]) <= ours.summary()["budget"]
    ]
    assert [row for row in ours.rows if row["budget_rank"]] == frugal and ours.rows[0] not in frugal
    assert [row["budget_rank"] for row in frugal] == list(range(1, len(frugal) + 1)) != [1]


def test_the_figure_has_each_ranked_method_at_its_compute_and_score(ours):
    (ax,) = ours.plot().axes
    lines, labels = ax.get_legend_handles_labels()
    points = {label: tuple(line.get_xydata()[0]) for line, label in zip(lines, labels, strict=True)}
    assert points == {
        f"{row['rank']}  {row['name']}": (row["compute"], row["score"])
        for row in ours.rows
        if row["rank"]
    }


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
        "td b b, th b, h3 b, p b, script"
    )
    cli("leaderboard", mine, "--out", tmp_path / "board.tex")
    assert (
        r"50\% \& \$x\_1\$" in (latex := (tmp_path / "board.tex").read_text())
        and r"\input" not in latex
    )
    assert "<b>" not in evaluation.leaderboard(mine)._repr_html_()
    assert r"\<b\>50% & \$x_1\$ \|" in cli("leaderboard", mine).out
    assert "Did you mean 'Ridge'" in cli("leaderboard", "--compare", "ridge", status=2).err


@pytest.fixture(scope="module")
def board_file(write_predictions, tmp_path_factory):
    """The page of the quick suite's tasks would be too narrow to scroll, so this is that of v2."""
    folder = write_predictions(tmp_path_factory.mktemp("entry"), 1.01, "gated")
    (folder / "method.json").write_text(json.dumps({"name": "W" * 90, "told": "w" * 90}))
    path = folder / "board.html"
    path.write_text(evaluation.leaderboard(folder).text("html"), "utf-8")
    return path


def test_the_page_links_defines_and_marks(board_file, ours):
    page = BeautifulSoup(board_file.read_text("utf-8"), "html.parser")
    anchors = {link["href"][1:] for link in page.select("a[href^='#']")}
    assert len(anchors) > 30 and all(page.find(id=anchor) for anchor in anchors)
    assert {"Error", "Optimum", "d, k and n", "Compute"} <= {one.text for one in page.select("dt")}
    assert ours.rows[0]["about"] in page.text and "bayes-fl benchmark" in page.text

    heads = [head.text for head in page.select(".matrix thead th")]
    marked = {
        heads[place]: row.th.text
        for row in page.select(".matrix tbody tr")
        for place, cell in enumerate(row.select("td"), start=1)
        if "best" in cell["class"]
    }
    assert len(marked) == 16 and marked["gated"] == "W" * 90
    verdicts = [cell.text for cell in page.select(".standings td:nth-of-type(3)")]
    for row, verdict in zip((row for row in ours.rows if row["rank"]), verdicts, strict=False):
        differs = bool(row["over_above"]) and row["over_above"]["ratio_interval"][0] > 1
        assert verdict.endswith("worse") == differs


BOXES = """cells => cells.map(cell => cell.getBoundingClientRect())
    .map(box => [box.left, box.right])"""


@pytest.mark.parametrize("width", [375, 1280])
def test_every_column_can_be_reached_and_the_names_stay_in_view(board_file, open_page, width):
    page = open_page(board_file, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.eval_on_selector(".scroll", "table => table.scrollLeft = 10000")
    in_view = ".standings tbody tr > *, .chart, .matrix tbody th, .matrix td:last-child"
    boxes = page.eval_on_selector_all(in_view, BOXES)
    assert len(boxes) > 80 and all(0 <= left < right <= width for left, right in boxes)
    names = page.eval_on_selector_all(".matrix tbody th", BOXES)
    last = page.eval_on_selector_all(".matrix td:last-child", BOXES)
    assert max(right for _, right in names) <= min(left for left, _ in last)
