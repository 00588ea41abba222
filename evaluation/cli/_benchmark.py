"""The benchmark's commands: `tasks`, `score`, `benchmark` and `leaderboard`."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from bayes_fl.utils import require_writable, write_atomically
from bayes_fl.verdict import interval_text
from evaluation import suite
from evaluation.cli._flags import (
    Jobs,
    Json,
    MethodSettings,
    Scheduler,
    Text,
    option,
    parsed_settings,
)
from evaluation.cli._output import emit, format_of, remark, resumable_cells

SuiteName = Annotated[
    Text, option("v1, v2 or quick. Default: v1, unless a task is only in v2.", "--suite")
]
Fresh = Annotated[
    int | None, option("Use new instances, which follow from this seed.", metavar="SEED")
]


def tasks(
    name: Annotated[
        Text, typer.Argument(help="One task, with the reference of each instance.")
    ] = None,
    suite_name: SuiteName = None,
    fresh: Fresh = None,
    export: Annotated[
        Path | None,
        option("Write each instance's X, y and X_test as NAME-SEED.npz.", metavar="DIR"),
    ] = None,
    unit: Annotated[
        bool, option("Only print this machine's seconds for one unit of compute.", "--unit")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the benchmark's tasks, or write their data for any other program."""
    if unit:
        from evaluation.methods import unit_seconds

        return emit(as_json, {"unit_seconds": unit_seconds()}, f"{unit_seconds():.4g}")

    chosen = suite.Suite.choose(suite_name, fresh, holding=suite.task_names(name))
    listed = suite.tasks(name, suite=chosen.name, fresh=fresh)
    values: dict[str, Any] = {"suite": chosen.name, "fresh": fresh}
    if export:
        files = suite.export_tasks(export, name, suite=chosen.name, fresh=fresh)
        values["files"] = list(map(str, files))
        flags = f" --suite {chosen.name}" + ("" if fresh is None else " --fresh SEED")
        text = (
            f"Wrote {len(files)} files to {export}. For each, save predictions on its X_test under "
            f"the same name as .npy, and give their folder to `bayes-fl score{flags}`."
        )
    else:
        suite.solve([one for task in listed for one in task.instances], jobs=None, progress=True)
        text = "\n\n".join(_describe(task, with_instances=bool(name)) for task in listed)
        if not name and not suite_name:
            text += "\n\nThese are the tasks of v1. For the newest suite, add --suite v2."
    emit(as_json, values | {"tasks": [task.summary() for task in listed]}, text)


def _describe(task: "suite.Task", with_instances: bool) -> str:
    """Return the task's text, with the optimum of each instance or else with their average."""
    references = list(task.references.values())
    lines = [
        f"{task.name}, version {task.version}: {task.purpose}",
        ", ".join(f"{name} = {value}" for name, value in task.problem.items()),
    ]
    if not with_instances:
        error = fmean(reference["error"] for reference in references)
        lines.append(f"On average the optimum is {error:.4g}{_features_of(references)}.")
        return "\n  ".join(lines)

    for instance, reference in zip(task.instances, references, strict=True):
        line = f"{instance.name}: optimum {reference['error']:.4g}"
        line += f", 90% interval {interval_text(reference['error_interval'])}"
        if reference["error_bounds"]:
            line += f", bounds {interval_text(reference['error_bounds'])}"
        lines.append(line + _features_of([reference]))
    first = references[0]
    lines.append(f"Found by {first['method']}, with bayes-fl {first['versions']['bayes-fl']}.")
    lines.append(f"Conditional on {first['conditional_on']}.")
    return "\n  ".join(lines)


def _features_of(references: list[dict[str, Any]]) -> str:
    """Return a clause on the mean number of learned features, which only a perceptron has."""
    counts = [reference["features"] for reference in references if "features" in reference]
    return f", with {fmean(counts):.1f} features learned" if counts else ""


def score(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds NAME-SEED.npy, the predictions on X_test.")
    ],
    suite_name: SuiteName = None,
    fresh: Fresh = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Score predictions on the benchmark: how many times the optimal error they have."""
    scored = suite.score_predictions(
        folder, suite=suite_name, fresh=fresh, jobs=jobs, progress=True
    )
    _emit_score(as_json, scored)


def benchmark(
    method: Annotated[str, typer.Argument(help="A baseline's name, or package.module:Class.")],
    out: Annotated[Path, option("The run's folder. Running again resumes it.")],
    suite_name: SuiteName = None,
    names: Annotated[
        list[str] | None, option("Only this task; may be repeated.", "--task", metavar="NAME")
    ] = None,
    instances: Annotated[
        list[str] | None,
        option(
            "Only this instance, such as relu-1; may be repeated.", "--instance", metavar="NAME"
        ),
    ] = None,
    fresh: Fresh = None,
    settings: MethodSettings = None,
    label: Annotated[Text, option("The method's name on the leaderboard.")] = None,
    told: Annotated[
        Text, option("What else the method knows of the problems, or 'only X and y'.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit an estimator to the benchmark's tasks, and score it."""
    with resumable_cells():
        scored = suite.benchmark(
            method,
            out,
            suite=suite_name,
            tasks=names,
            instances=instances,
            fresh=fresh,
            settings=parsed_settings(settings),
            label=label,
            told=told,
            jobs=jobs,
            scheduler=scheduler,
            progress=True,
        )
    _emit_score(as_json, scored)
    if scored.failed:
        remark(f"{out / 'report.html'} has the tracebacks.")
        raise typer.Exit(1)


def _emit_score(as_json: bool, scored: "suite.Score") -> None:
    for warning in scored.warnings:
        remark(f"Warning: {warning}")
    emit(as_json, scored.summary(), replace(scored, warnings=[]).describe())


def leaderboard(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Your predictions, or runs of `benchmark`."),
    ] = None,
    suite_name: SuiteName = None,
    form: Annotated[
        Text, option("markdown, latex, html or csv. Default: by the suffix of --out.", "--format")
    ] = None,
    compare: Annotated[
        Text, option("Pair all with this method. Default: yours, or the leader.", metavar="NAME")
    ] = None,
    out: Annotated[Path | None, option("Write the tables or the page to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Rank your methods among our baselines."""
    form = form or format_of(out, suite.FORMATS)
    if out:
        require_writable(out)
    board = suite.leaderboard(folders or (), suite=suite_name, compare=compare)
    text = board.text(form)
    if out:
        write_atomically(out, text)
    for row in board.rows:
        if row["yours"]:
            for warning in row["warnings"]:
                remark(f"Warning: {row['name']}: {warning}")
    emit(as_json, board.summary() | {"text": text}, f"Wrote {out}." if out else text.rstrip())
