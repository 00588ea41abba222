"""Folders of format version 1, of version 2, and of both."""

import copy
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from bayes_fl import InputError
from bayes_fl.formats import current_manifest, current_record, current_table_row
from evaluation import load_results
from evaluation.store import Role, Store, build_rows

STORED = Path(__file__).parents[2] / "stored"


def read(path):
    return json.loads(path.read_text())


def cannot_solve(problem, sizes, drawn):
    return None


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*/run.json")), ids=lambda path: path.parts[-3]
)
def test_a_migration_changes_nothing_that_was_stored_and_happens_once(path):
    manifest = read(path)
    untouched = copy.deepcopy(manifest)
    current = current_manifest(manifest, cannot_solve)
    assert manifest == untouched and current["format_version"] == 2
    assert current_manifest(current, None) == current
    for old, new in zip(manifest["rows"], current["rows"], strict=True):
        assert old.items() <= new.items()
    for record in map(read, path.parent.glob("*/*.json")):
        migrated = current_record(record)
        assert record["result"].items() <= migrated["result"].items()
        assert record["cell"].items() <= migrated["cell"].items()
        assert current_record(migrated) == migrated


def test_a_theory_that_cannot_be_solved_again_serves_as_an_approximation():
    manifest = read(STORED / "v1-guided/run/run.json")
    (old,) = manifest["theory"].values()
    (new,) = current_manifest(manifest, cannot_solve)["theory"].values()
    assert new["approximate"] and new["curve"]["total_error"] == old["curve"]["error"]
    assert new["points"]["400"]["total_error"] == old["points"]["400"]["error"]


def test_the_warning_of_a_tuned_method_gains_its_code():
    result = {"tuned": '{"alpha": 1}', "warnings": ["the largest value tried"]}
    record = current_record({"format_version": 1, "cell": {}, "result": result})
    assert record["result"]["warning_codes"] == ["tuning_edge"]


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"method": "mclmc", "start": "tap"}, "sampled"),
        ({"method": "mclmc", "start": "random"}, None),
        ({"method": "mclmc", "start": "teacher", "mismatched": True}, None),
        ({"method": "mine:Estimator", "start": "warm"}, None),
        ({"method": "tap"}, "tap"),
    ],
)
def test_a_table_without_roles_gains_them(row, kind):
    assert current_table_row(row)["optimum_kind"] == kind


def test_old_rows_have_the_roles_that_todays_would(fill, tmp_path):
    old = Store(STORED / "v0.3/run")
    new = Store(fill(tmp_path, lambda cell: None, **old.manifest()["config"] | {"figures": []}))
    old_roles, new_roles = (
        {row.label: row.role for row in build_rows(store.manifest(), store.record)}
        for store in (old, new)
    )
    assert old_roles == new_roles and set(old_roles.values()) == set(Role)


def test_a_folder_with_cells_of_both_versions_opens_whole(fill, tmp_path):
    folder = shutil.copytree(STORED / "v0.3/run", tmp_path / "run")
    before = load_results(folder).query("method == 'ridge'").set_index("key")["error"]
    config = Store(folder).manifest()["config"]
    config["methods"] = [*config["methods"], {"name": "tensor"}]
    config["figures"] = []
    fill(folder, lambda cell: {"error": 2.0} if cell.method == "tensor" else None, **config)
    assert read(folder / "run.json")["format_version"] == 2
    assert {read(path)["format_version"] for path in folder.glob("cells/*")} == {1, 2}
    table = load_results(folder).set_index("key")
    pd.testing.assert_series_equal(table["error"][before.index], before)
    assert table.query("method == 'tensor'")["error"].tolist() == [2.0]


@pytest.mark.parametrize("pattern", ["run.json", "cells/*"])
def test_a_later_version_is_refused(tmp_path, pattern):
    folder = shutil.copytree(STORED / "v0.2/merged", tmp_path / "run")
    path = next(folder.glob(pattern))
    path.write_text(json.dumps(read(path) | {"format_version": 3}))
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        load_results(folder)
