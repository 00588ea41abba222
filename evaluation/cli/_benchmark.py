"""The benchmark's commands: `tasks`, `score`, `benchmark` and `leaderboard`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from bayes_fl.utils import require_writable, write_atomically
from evaluation.cli._flags import Jobs, MethodSettings, Scheduler, parsed_settings
from evaluation.cli._output import Json, emit, format_of, resumable_cells

if TYPE_CHECKING:
    from evaluation.entries import Score
    from evaluation.suite import Task


def tasks(
    name: Annotated[
        str | None, typer.Argument(help="One task, with the reference of each instance.")
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each instance's X, y and X_test as NAME-SEED.npz."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the benchmark's tasks, or write their data for any other program."""
    from evaluation.entries import export_tasks
    from evaluation.suite import SUITE, tasks as find_tasks

    chosen = find_tasks(name)
    values = {"suite": SUITE, "tasks": [task.summary() for task in chosen]}
    if not export:
        return emit(
            as_json,
            values,
            "\n\n".join(_describe(task, with_instances=bool(name)) for task in chosen),
        )
    files = export_tasks(export, name)
    advice = "For each, save predictions on its X_test as NAME-SEED.npy, and give their folder to `bayes-fl score`."
    emit(
        as_json,
        values | {"files": list(map(str, files))},
        f"Wrote {len(files)} files to {export}. {advice}",
    )


def score(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds NAME-SEED.npy, the predictions on X_test.")
    ],
    as_json: Json = False,
) -> None:
    """Score predictions on the benchmark: how many times the optimal error they have."""
    from evaluation.entries import score_predictions

    _emit_score(as_json, score_predictions(folder))


def benchmark(
    method: Annotated[str, typer.Argument(help="A baseline's name, or package.module:Class.")],
    out: Annotated[Path, typer.Option(help="The run's folder. Running again resumes it.")],
    names: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="NAME", help="Only this task; may be repeated."),
    ] = None,
    settings: MethodSettings = None,
    label: Annotated[str | None, typer.Option(help="The method's name on the leaderboard.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit an estimator to the benchmark's tasks, and score it."""
    from evaluation.entries import benchmark as run_benchmark

    given = parsed_settings(settings)
    with resumable_cells():
        scored = run_benchmark(
            method,
            out,
            tasks=names,
            settings=given,
            label=label,
            jobs=jobs,
            scheduler=scheduler,
            progress=True,
        )
    _emit_score(as_json, scored)
    if scored.failed:
        print(f"{out / 'report.html'} has the tracebacks.", file=sys.stderr)
        raise typer.Exit(1)


def leaderboard(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Your predictions, or runs of `benchmark`."),
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format", help="markdown, latex, html or csv. Default: by the suffix of --out."
        ),
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Pair all with this method. Default: yours, or the leader."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the tables or the page to this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank your methods among our baselines."""
    from evaluation.entries import FORMATS, leaderboard as rank

    form = form or format_of(out, FORMATS)
    if out:
        require_writable(out)
    board = rank(folders or (), compare=compare)
    text = board.text(form)
    if out:
        write_atomically(out, text)
    for row in board.rows:
        for warning in row["warnings"] if row["yours"] else ():
            print(f"Warning: {row['name']}: {warning}", file=sys.stderr)
    emit(as_json, board.summary() | {"text": text}, f"Wrote {out}." if out else text.rstrip())


def _emit_score(as_json: bool, scored: "Score") -> None:
    from evaluation.entries import describe_score

    for warning in scored.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    emit(as_json, scored.summary(), describe_score(scored))


def _describe(task: "Task", with_instances: bool) -> str:
    references = task.references
    settings = ", ".join(f"{name} = {value}" for name, value in task.problem.items())
    lines = [f"{task.name}, version {task.version}: {task.purpose}", f"  {settings}"]
    if not with_instances:
        error, features = (
            np.mean([one[name] for one in references.values()]) for name in ("error", "features")
        )
        return "\n".join(
            [
                *lines,
                f"  On average the optimum is {error:.4g}, with {features:.1f} features learned.",
            ]
        )
    for seed, one in references.items():
        numbers = "{:.4g}, 90% interval {:.4g} to {:.4g}".format(
            one["error"], *one["error_interval"]
        )
        bounds = (
            "; bounds {:.4g} to {:.4g}".format(*one["error_bounds"]) if one["error_bounds"] else ""
        )
        lines.append(
            f"  seed {seed}: optimum {numbers}{bounds}; {one['features']:.1f} features learned"
        )
    first = references[task.seeds[0]]
    lines.append(f"  Found by {first['method']}, with bayes-fl {first['versions']['bayes-fl']}.")
    return "\n".join([*lines, f"  Conditional on {first['conditional_on']}."])
