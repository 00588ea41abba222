import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import evaluation
from bayes_fl import Posterior, Problem, solve_theory
from evaluation.store import Store
from evaluation.sweep import make_plan

LABEL = "50% & x_1"
STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture
def cli(cli):
    """Return the command's output, or for a refusal its message."""
    return lambda *arguments, status=0: cli(*arguments, status=status)[bool(status)]


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def edit(path, change):
    change(record := json.loads(path.read_text()))
    path.write_text(json.dumps(record))


@pytest.fixture
def twins(fill, tmp_path):
    """Two folders with the same single cell, and the second's record of it."""
    second = shutil.copytree(
        first := fill(tmp_path / "a", seeds=1, problem={"n": 100}), tmp_path / "b"
    )
    return first, second, next(second.glob("cells/*"))


def test_from_two_runs_to_a_figure_and_a_table(fill, cli, tmp_path):
    mine = {"name": "random-features", "width": 20, "label": LABEL}
    first = fill(tmp_path / "a", seeds=[0, 1], methods=[{"name": "ridge"}, mine], figures=["ratio"])
    second = fill(tmp_path / "b", seeds=[1, 2], methods=[mine], problem={"n": [400, 6400]})
    before = contents(first), contents(second)
    counts = json.loads(cli("merge", first, second, "--out", merged := tmp_path / "both", "--json"))
    assert (counts["cells"], counts["shared"]) == (11, 1) and (
        contents(first),
        contents(second),
    ) == before

    parts = (
        pd.concat(map(evaluation.load_results, (first, second)))
        .drop_duplicates("key")
        .set_index("key")
    )
    table = evaluation.load_results(merged)
    pd.testing.assert_series_equal(
        table.set_index("key")["ratio"].sort_index(), parts["ratio"].sort_index()
    )
    assert not make_plan(
        Store(merged).manifest()["config"], Store(merged), None, 1, None, None
    ).missing

    figure = Figure(figsize=(10, 4))
    for ax, name in zip(figure.subplots(1, 2), ("error", "ratio"), strict=True):
        assert evaluation.plot(merged, name, ax=ax) is ax
        assert LABEL in [text.get_text() for text in ax.get_legend().get_texts()]
        (drawn,) = (one for one in ax.containers if one.get_label() == LABEL)
        np.testing.assert_allclose(
            drawn[0].get_xydata()[:, 1], parts[parts["label"] == LABEL].groupby("n")[name].mean()
        )
    figure.savefig(tmp_path / "figure.pdf")
    n, error = figure.axes[0].lines[0].get_xydata().T  # the theory, over both runs' n
    assert n[0] < 100 and n[-1] > 6400 and np.diff(np.log(n)).max() < 0.1
    assert error[60] == pytest.approx(
        solve_theory(Problem(d=8, k=3, n=n[60], noise_var=0.05)).total_error
    )
    assert cli("table", merged, "--format", "latex").count(r" 50\% \& x\_1 & ") == 3
    assert (
        "50% &amp; x_1" in (merged / "report.html").read_text()
        and LABEL in (merged / "figures/ratio.csv").read_text()
    )


def test_cells_that_conflict_are_refused_unless_one_folder_is_preferred(twins, cli, tmp_path):
    first, second, record = twins
    error = json.loads(record.read_text())["result"]["error"]
    edit(record, lambda found: found["result"].update(error=error * (1 + 1e-6)))
    cli("merge", first, second, "--out", tmp_path / "rounding")
    edit(record, lambda found: found["result"].update(error=error * 1.01))
    message = cli("merge", first, second, "--out", out := tmp_path / "new" / "out", status=2)
    assert (
        record.stem in message and "ridge at n = 100, seed 0" in message and not out.parent.exists()
    )
    assert "1 conflicted" in cli("merge", second, first, "--out", out, "--keep-first")
    assert evaluation.load_results(out)["error"].item() == error * 1.01


@pytest.mark.parametrize(("interval", "status"), [([1.5, 3], 0), ([2.5, 4], 2)])
def test_two_optima_agree_if_their_intervals_overlap(twins, cli, tmp_path, interval, status):
    for folder, ends in zip(twins, ([1, 2], interval), strict=False):
        values = {"error": np.mean(ends), "error_interval": ends}
        edit(
            folder / "cells" / twins[2].name,
            lambda found, values=values: found["result"].update(values),
        )
    cli("merge", *twins[:2], "--out", tmp_path / "out", status=status)


def test_a_finished_cell_replaces_a_failed_one_and_unfinished_work_is_kept(
    twins, fill, cli, tmp_path
):
    first, second, record = twins
    edit(record, lambda found: found.update(status="failed", message="died", result={}))
    fill(
        first, seeds=[4, 5], problem={"n": 100}
    )  # the cell of seed 0 is now one of an earlier config
    pending = evaluation.load_results(first)["key"][1]
    (first / f"cells/{pending}.json").unlink()
    (first / "checkpoints").mkdir()
    (first / f"checkpoints/{pending}.npz").write_bytes(b"chains")
    cli("merge", second, first, "--out", out := tmp_path / "out")
    assert evaluation.load_results(out)["status"].tolist() == ["ok", "ok", "pending"]
    assert (out / f"checkpoints/{pending}.npz").read_bytes() == b"chains"


def test_what_cannot_be_one_table_is_refused(twins, fill, cli, tmp_path):
    first, second, _ = twins

    def refusal(other, out=tmp_path / "out"):
        return cli("merge", first, other, "--out", out, status=2)

    assert "must lie outside" in refusal(second, second) and "must lie outside" in refusal(
        second, first / "within"
    )
    assert "already exists" in refusal(second, tmp_path) and "no readable run.json" in refusal(
        tmp_path / "absent"
    )
    methods = [{"name": "random-features", "width": 5, "label": "ridge"}]
    assert "The label 'ridge' is" in refusal(
        fill(tmp_path / "c", seeds=[7], problem={"n": 100}, methods=methods)
    )
    edit(
        second / "run.json", lambda manifest: manifest["rows"][0].update(sources={"mine": "edited"})
    )
    assert "different versions of your code" in refusal(second)
    edit(second / "run.json", lambda manifest: manifest.update(format_version=3))
    assert "Upgrade" in refusal(second) and not (tmp_path / "out").exists()


def test_the_theory_for_a_users_activation_is_joined_without_importing_it(
    fill, cli, tmp_path, monkeypatch
):
    folders = [
        fill(tmp_path / str(n), seeds=1, problem={"n": n, "activation": "jax.numpy:arctan"})
        for n in (100, 10_000)
    ]
    monkeypatch.setattr("evaluation.store._theory.problem_from", None)
    cli("merge", *folders, "--out", out := tmp_path / "out")
    assert evaluation.load_results(out)["ratio"].tolist() == [
        evaluation.load_results(one)["ratio"][0] for one in folders
    ]
    n, error = evaluation.plot(out, ax=Figure().subplots()).lines[0].get_xydata().T
    assert (n[0], n[-1]) == (50, 20_000) and np.isnan(
        error
    ).sum() == 1  # no line across what was not computed


def test_a_folder_of_the_first_release_joins_once_an_optimum_is_chosen(twins, cli, tmp_path):
    old = shutil.copytree(STORED / "v1-guided/run", tmp_path / "old")
    edit(old / "run.json", lambda manifest: manifest["config"].update(figures=[]))
    out = tmp_path / "out"
    # The old folder has the optimum `auto`, and the other has `theory`.
    assert "--optimum" in cli("merge", old, twins[0], "--out", out, status=2)
    cli("merge", old, twins[0], "--out", out, "--optimum", "theory")
    row = evaluation.load_results(out).iloc[0]
    assert Posterior.load(out / row["posterior_file"]).error == row["error"]
    assert row["reference_error"] == pytest.approx(
        solve_theory(Problem(d=20, k=2, n=400, noise_var=0.1)).total_error
    )
