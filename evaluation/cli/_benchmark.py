"""The benchmark's commands: `tasks`, `score`, `benchmark` and `leaderboard`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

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


def tasks(
    name: Annotated[
        Text, typer.Argument(help="One task, with the reference of each instance.")
    ] = None,
    export: Annotated[
        Path | None,
        option("Write each instance's X, y and X_test as NAME-SEED.npz.", metavar="DIR"),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the benchmark's tasks, or write their data for any other program."""
    chosen = suite.tasks(name)
    values = {"suite": suite.SUITE, "tasks": [task.summary() for task in chosen]}
    if export:
        files = suite.export_tasks(export, name)
        values["files"] = list(map(str, files))
        text = (
            f"Wrote {len(files)} files to {export}. For each, save predictions on its X_test as "
            "NAME-SEED.npy, and give their folder to `bayes-fl score`."
        )
    else:
        text = "\n\n".join(_describe(task, with_instances=bool(name)) for task in chosen)
    emit(as_json, values, text)


def _describe(task: "suite.Task", with_instances: bool) -> str:
    """Return the task's text, with the optimum of each instance or else with their average."""
    references = task.references
    lines = [
        f"{task.name}, version {task.version}: {task.purpose}",
        ", ".join(f"{name} = {value}" for name, value in task.problem.items()),
    ]
    if with_instances:
        for seed, reference in references.items():
            line = f"seed {seed}: optimum {reference['error']:.4g}"
            line += f", 90% interval {interval_text(reference['error_interval'])}"
            if reference["error_bounds"]:
                line += f"; bounds {interval_text(reference['error_bounds'])}"
            lines.append(f"{line}; {reference['features']:.1f} features learned")
        first = references[task.seeds[0]]
        lines.append(f"Found by {first['method']}, with bayes-fl {first['versions']['bayes-fl']}.")
        lines.append(f"Conditional on {first['conditional_on']}.")
    else:
        error = fmean(reference["error"] for reference in references.values())
        count = fmean(reference["features"] for reference in references.values())
        lines.append(f"On average the optimum is {error:.4g}, with {count:.1f} features learned.")
    return "\n  ".join(lines)


def score(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds NAME-SEED.npy, the predictions on X_test.")
    ],
    as_json: Json = False,
) -> None:
    """Score predictions on the benchmark: how many times the optimal error they have."""
    _emit_score(as_json, suite.score_predictions(folder))


def benchmark(
    method: Annotated[str, typer.Argument(help="A baseline's name, or package.module:Class.")],
    out: Annotated[Path, option("The run's folder. Running again resumes it.")],
    names: Annotated[
        list[str] | None, option("Only this task; may be repeated.", "--task", metavar="NAME")
    ] = None,
    settings: MethodSettings = None,
    label: Annotated[Text, option("The method's name on the leaderboard.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit an estimator to the benchmark's tasks, and score it."""
    with resumable_cells():
        scored = suite.benchmark(
            method,
            out,
            tasks=names,
            settings=parsed_settings(settings),
            label=label,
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
    emit(as_json, scored.summary(), scored.describe())


def leaderboard(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Your predictions, or runs of `benchmark`."),
    ] = None,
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
    board = suite.leaderboard(folders or (), compare=compare)
    text = board.text(form)
    if out:
        write_atomically(out, text)
    for row in board.rows:
        if row["yours"]:
            for warning in row["warnings"]:
                remark(f"Warning: {row['name']}: {warning}")
    emit(as_json, board.summary() | {"text": text}, f"Wrote {out}." if out else text.rstrip())
