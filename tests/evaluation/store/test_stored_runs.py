"""The folders of every release open whole, and the cells of revised methods are outdated."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import evaluation
from bayes_fl import Posterior
from evaluation.store import Store
from evaluation.sweep import make_plan

STORED = Path(__file__).parents[2] / "stored"
RUNS = [
    pytest.param("v1/run", marks=pytest.mark.study("hard_directions")),
    "v1-guided/run",
    "v0.2/merged",
    "v0.3/run",
]
REVISED = {"theory", "mclmc", "tap", "adam", "optax"}
# These follow from the rule for the optimum, and are not measured.
DERIVED = r"^(reference_|ratio|excess_|gap_|universal_|note$|k_spinodal$)"


def copy_without_figures(name, folder):
    """Return a copy of a stored run whose report saves no figures, which would take seconds."""
    shutil.copytree(STORED / name, folder)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["config"]["figures"] = []
    (folder / "run.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_its_figures_can_still_be_drawn(figures_of, name):
    assert {"error", "ratio", "effective-width"} <= set(figures_of(STORED / name))


@pytest.mark.parametrize("name", RUNS)
def test_every_measured_value_is_still_there_and_revised_methods_are_outdated(tmp_path, name):
    folder = copy_without_figures(name, tmp_path / "run")
    before = pd.read_csv(folder / "results.csv")
    page = evaluation.write_report(folder).read_text()
    after = pd.read_csv(folder / "results.csv")
    measured = before.drop(columns=before.filter(regex=DERIVED).columns)
    pd.testing.assert_frame_equal(after[measured.columns], measured)
    assert all(
        after["note"][row].startswith(note.split("; ")[0])
        for row, note in before["note"].dropna().items()
    )
    is_outdated = after["note"].str.contains(r"(?:^|; )outdated: ", na=False)
    assert is_outdated.tolist() == after["method"].isin(REVISED).tolist() and "outdated" in page


@pytest.mark.parametrize("name", RUNS)
def test_only_outdated_cells_and_new_optima_are_left_to_compute(name):
    store = Store(STORED / name)
    plan = make_plan(store.manifest()["config"], store, None, None, None, None)
    shown = [cell for cell in plan.cells if not cell.for_optimum]
    assert [cell in plan.missing for cell in shown] == [cell.method in REVISED for cell in shown]


def test_a_stored_ratio_to_the_theory_gains_the_theorys_uncertainty():
    (row,) = evaluation.load_results(STORED / "v0.3/run").query("activation == 'relu'").itertuples()
    assert row.reference_kind == "theory" and row.ratio_interval_high > 1.2 * row.ratio


def test_running_again_computes_an_outdated_cell_anew_and_keeps_its_files(tmp_path):
    store = Store(shutil.copytree(STORED / "v0.3/run", tmp_path / "run"))
    config = store.manifest()["config"]
    (old,) = evaluation.load_results(store.folder).query("method == 'mclmc'").itertuples()
    (store.folder / "checkpoints").mkdir()
    shutil.copy(
        STORED / "v0.3/two-sides-checkpoint.npz", store.folder / f"checkpoints/{old.key}.npz"
    )

    config |= {"methods": config["methods"][:1], "figures": []}
    (new,) = evaluation.run(config, store.folder, jobs=1).itertuples()
    assert new.key == old.key and new.seconds != old.seconds and "outdated" not in new.note
    assert not make_plan(config, store, None, None, None, None).missing
    kept = store.folder / f"outdated/{old.key}-revision-1"
    assert json.loads(kept.with_suffix(".json").read_text())["result"]["error"] == old.error
    assert (
        Posterior.load(kept.with_suffix(".nc")).error == old.error
        and kept.with_suffix(".npz").exists()
    )


def test_the_config_that_a_report_writes_keeps_an_untuned_method_untuned(tmp_path):
    folder = copy_without_figures("v0.3/run", tmp_path / "run")
    evaluation.write_report(folder)
    plan = make_plan(folder / "reproduce.toml", None, None, None, None, None)
    adams = [entry for entry in plan.entries if entry.cell.method == "adam"]
    tuned = {entry.label: bool(entry.cell.settings.get("tune")) for entry in adams}
    stored = evaluation.load_results(folder).query("method == 'adam'")
    assert tuned == dict(zip(stored["label"], stored["tuned"].notna(), strict=True)) and not all(
        tuned.values()
    )
