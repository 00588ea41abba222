"""Reading the results on the benchmark's instances from a sweep's folder."""

import json
from collections import defaultdict
from pathlib import Path

from evaluation.store import Row, Store, build_rows
from evaluation.suite._files import Description, read_description
from evaluation.suite._instances import TaskInstance
from evaluation.suite._submissions import (
    InstanceResult,
    Submission,
    declared,
    failure_sentences,
    join_told,
)
from evaluation.suite._tasks import Suite, instance_with

# An entrant who gives one of these settings has told the method something of the problem.
_KNOWLEDGE = (
    "activation",
    "likelihood",
    "architecture",
    "layers",
    "inner",
    "readouts",
    "noise_var",
)

Cells = list[tuple[TaskInstance, Row]]


def is_run(folder: Path) -> bool:
    """Return whether the harness has stored cells here. A run.json alone can be the user's own."""
    return (folder / "run.json").exists() and bool(Store(folder).keys_on_disk())


def cells_of(folder: Path) -> Cells:
    """Return the rows in which an estimator was scored on an instance of any suite, or failed."""
    store = Store(folder)
    manifest = store.manifest()
    instances = [instance_with(planned["problem"]) for planned in manifest["rows"]]
    rows = build_rows(manifest, store.record)
    return [
        (instance, row)
        for instance, row in zip(instances, rows, strict=True)
        if instance and (row.test or row.status == "failed")
    ]


def read_run(folder: Path, suite: Suite) -> list[Submission]:
    """Return a submission for each estimator that has cells on the suite's instances."""
    about = read_description(folder, suite)
    keys = {instance.key for instance in suite.instances}
    by_label = defaultdict(list)
    for instance, row in cells_of(folder):
        if instance.key in keys:
            by_label[row.label].append((instance, row))
    return [_submission_of(label, cells, about) for label, cells in by_label.items()]


def _submission_of(label: str, cells: Cells, about: Description) -> Submission:
    failures = defaultdict(list)  # the instances' names, by the message
    for instance, row in cells:
        if row.status == "failed":
            failures[row.message].append(instance.name)
    scored = [row for _, row in cells if row.test]
    _, first = cells[0]
    return Submission(
        name=label,
        told=join_told([_knowledge_in(scored), declared(about.told)]),
        results={row.test["instance"]: _result_of(row) for row in scored if row.test},
        faults=failure_sentences(failures),
        settings={"method": first.method} | json.loads(first.settings),
        hardware=about.hardware,
        about=about.about,
        failed=sum(map(len, failures.values())),
    )


def _result_of(row: Row) -> InstanceResult:
    test = row.test or {}
    # Processor time says little of a fit on an accelerator.
    is_timed = row.fit_cpu_seconds is not None and row.device in ("cpu", None)
    return InstanceResult(
        error=test["error"],
        se=test["se"],
        seconds=row.seconds,
        wrong_scale=test.get("wrong_scale"),
        cpu_seconds=row.fit_cpu_seconds + test["cpu_seconds"] if is_timed else None,
        unit_seconds=test.get("unit_seconds"),
    )


def _knowledge_in(rows: list[Row]) -> str | None:
    """Return what the harness told these fits, and what their settings show that they knew."""
    things = []
    for row in rows:
        settings = json.loads(row.settings)
        things += [row.told, row.width_rule, *(name for name in _KNOWLEDGE if name in settings)]
    if rows and all(row.width == row.k for row in rows):
        things.append("k")
    return join_told(things)
