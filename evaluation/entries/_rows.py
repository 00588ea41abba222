"""The methods in a run's folder, as entries to the benchmark."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from evaluation.entries._submission import Result, Submission, join_told
from evaluation.store import Store, build_rows
from evaluation.suite import TaskInstance, instance_with

Row = dict[str, Any]


def is_run(folder: Path) -> bool:
    """Return whether the harness has stored cells here. A run.json alone can be the entrant's own."""
    return (folder / "run.json").exists() and bool(Store(folder).keys_on_disk())


def read_run(folder: Path) -> list[Submission]:
    """One for each label that is an algorithm's, and has cells on the benchmark's instances."""
    store = Store(folder)
    manifest = store.manifest()
    by_label = defaultdict(list)
    for planned, row in zip(manifest["rows"], build_rows(manifest, store.record), strict=True):
        instance = instance_with(planned["problem"])
        if instance and (row["test"] or row["status"] != "ok"):
            by_label[row["label"]].append((instance, row))
    return [_submission(label, cells) for label, cells in by_label.items()]


def _submission(label: str, cells: list[tuple[TaskInstance, Row]]) -> Submission:
    finished = [row for _, row in cells if row["status"] == "ok"]
    results = {}
    for row in finished:
        test = row["test"]
        results[test["instance"]] = Result(
            test["error"], test["se"], row["seconds"], test.get("wrong_scale")
        )
    failures = defaultdict(list)
    for instance, row in cells:
        if row["status"] == "failed":
            failures[row["message"]].append(instance.name)
    faults = [f"It failed on {', '.join(names)}. {message}" for message, names in failures.items()]
    first = cells[0][1]
    settings = {"method": first["method"]} | json.loads(first["settings"])
    return Submission(
        label, _told(finished), results, faults, settings, failed=sum(map(len, failures.values()))
    )


def _told(rows: list[Row]) -> str | None:
    """A width that was given as `k` or `k_c` is knowledge of the teacher too."""
    return (
        join_told(text for row in rows for text in (row["told"], row["width_rule"]))
        if rows
        else None
    )
