"""The commands on sweeps and their folders: `run`, `report`, `table`, `merge` and `presets`."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_fl.utils import (
    InputError,
    choice,
    machine_memory,
    plain,
    require_writable,
    write_atomically,
)
from evaluation.cli._flags import Jobs, Json, Scheduler, Text, option
from evaluation.cli._output import emit, format_of, remark, resumable_cells
from evaluation.config import parse_toml

_MOST_MESSAGES = 10


def run(
    config: Annotated[
        str, typer.Argument(metavar="PRESET|FILE.toml", help="See `bayes-fl presets`.")
    ],
    out: Annotated[
        Path | None,
        option("The run's folder; required, unless it is a dry run. Running again resumes it."),
    ] = None,
    scale: Annotated[Text, option("Apply one of the config's scales, such as `paper`.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    shard: Annotated[
        Text, option("Compute only part I of N, counting from 1.", metavar="I/N")
    ] = None,
    dry_run: Annotated[
        bool, option("List the cells with estimated time and memory.", "--dry-run")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a preset or a config into results.csv, figures and report.html."""
    from evaluation.report import write_report
    from evaluation.store import Store
    from evaluation.sweep import execute, list_cells, make_plan, require_own_folder

    store = Store(out) if out else None
    plan = make_plan(config, store, scale, jobs, scheduler, shard)
    if dry_run:
        listed = list_cells(plan)
        lines = [*map(_cell_line, listed["cells"]), _total_line(listed)]
        return emit(as_json, listed, "\n".join(lines))
    if store is None:
        raise InputError("Give the run's folder with --out DIR.")
    with resumable_cells():
        failed, unstored = execute(plan, store, scheduler, progress=True)
    if unstored:
        with suppress(OSError):
            write_report(store.folder)
        raise OSError(unstored)
    require_own_folder(plan, store)
    report(store.folder, as_json)
    if failed:
        raise typer.Exit(1)


def _cell_line(cell: dict[str, Any]) -> str:
    """Return a dry run's line for one cell."""
    status = "done" if cell["done"] else "to do"
    cost = f"{cell['seconds']:7.1f} s  {cell['memory'] / 1e9:5.1f} GB"
    sizes = f"d={cell['d']} k={cell['k']} n={cell['n']} noise_var={cell['noise_var']:g}"
    instance = " ".join([sizes, *_teacher_words(cell), f"seed={cell['seed']}"])
    return f"{cell['key']}  {status:5}  {cost}  {instance}  {cell['label']}"


def _teacher_words(cell: dict[str, Any]) -> list[str]:
    """Return the cell's link, or its activation and readouts and whatever else is not usual."""
    words = [
        cell[name] for name in ("link", "architecture", "activation", "readout") if cell.get(name)
    ]
    words = [word if isinstance(word, str) else "custom" for word in words]
    if inputs := cell.get("inputs"):
        words.append(f"inputs={inputs if isinstance(inputs, str) else 'custom'}")
    return words + [
        f"{name}={cell[name]}"
        for name in (
            "likelihood",
            "inner",
            "outputs",
            "bias_sd",
            "tokens",
            "trained",
            "weights",
            "queries",
        )
        if cell.get(name)
    ]


def _total_line(listed: dict[str, Any]) -> str:
    """Return a dry run's last line."""
    cells = listed["cells"]
    line = f"{listed['to_compute']} of {len(cells)} cells to compute"
    if listed["optima_to_compute"]:
        line += f", and {listed['optima_to_compute']} optima for their ratios"
    time = timedelta(seconds=round(min(listed["seconds"], 1e10)))
    line += f": roughly {time} with {listed['jobs']} job(s)."
    too_large = sum(cell["memory"] > machine_memory() for cell in cells if not cell["done"])
    if too_large:
        line += f" {too_large} need more memory than this machine has."
    return line


def report(folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Write the table, figures and report again from a run's folder, finished or not."""
    from evaluation.report import instance_names, write_report
    from evaluation.store import load_results

    path = write_report(folder)
    rows = load_results(folder)
    statuses = ("ok", "failed", "pending")
    counts = {status: int(rows["status"].eq(status).sum()) for status in statuses}
    counts["unconverged"] = int(rows["converged"].eq(False).sum())

    flagged = rows.assign(instance=instance_names(rows))[rows["message"].notna()]
    for row in flagged.head(_MOST_MESSAGES).itertuples():
        remark(f"{row.label} at {row.instance}: {row.message}")
    if len(flagged) > _MOST_MESSAGES:
        remark(f"And {len(flagged) - _MOST_MESSAGES} more, in the column `message` of results.csv.")
    if counts["failed"]:
        remark("The report has the tracebacks.")
    text = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    emit(as_json, counts | {"report": str(path)}, f"Cells: {text}. Report: {path}")


def table(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    form: Annotated[
        Text,
        option("markdown, latex (with booktabs) or csv. Default: by --out's suffix.", "--format"),
    ] = None,
    columns: Annotated[
        list[str] | None,
        option(
            "A column of results.csv; may be repeated. Default error, ratio.",
            "--column",
            metavar="NAME",
        ),
    ] = None,
    compare: Annotated[
        Text, option("Add the first column's paired difference from this method.", metavar="LABEL")
    ] = None,
    out: Annotated[Path | None, option("Write the table to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Tabulate a run's means over seeds, with their standard errors."""
    from evaluation.report import FORMATS, means, render
    from evaluation.store import open_results

    form = choice("format", form or format_of(out, FORMATS), FORMATS)
    summary = means(open_results(folder)[0], columns or (), compare)
    text = render(summary, form)
    if out:
        require_writable(out)
        write_atomically(out, text)
    values = {"rows": plain(summary.published().to_dict("records")), "text": text}
    emit(as_json, values, f"Wrote {out}." if out else text[:-1])


def merge(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The runs' folders, which are only read.")
    ],
    out: Annotated[Path, option("A new folder.")],
    optimum: Annotated[
        Text, option("What ratios divide by, if the runs differ: auto, theory, tap or sampled.")
    ] = None,
    keep_first: Annotated[
        bool, option("Of results that conflict, keep the earliest folder's.", "--keep-first")
    ] = False,
    as_json: Json = False,
) -> None:
    """Join runs, such as those of two machines, into one folder with one table and report."""
    from evaluation.config import OPTIMA
    from evaluation.merge import merge_folders
    from evaluation.report import write_report

    counts = merge_folders(folders, out, optimum and choice("optimum", optimum, OPTIMA), keep_first)
    path = write_report(out)
    text = f"Merged {counts['cells']} cells, counting those of the optima"
    text += f". Of these, {counts['shared']} were in more than one folder"
    if counts["conflicts"]:
        text += f" and {counts['conflicts']} conflicted"
    emit(as_json, counts | {"report": str(path)}, f"{text}. Report: {path}")


def presets(
    name: Annotated[
        Text, typer.Argument(help="Print this preset's TOML, to copy and edit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the presets."""
    from evaluation.config import presets as preset_texts

    texts = preset_texts()
    if name:
        text = texts[choice("preset", name, texts)]
        return emit(as_json, parse_toml(text), text.rstrip())
    described = {name: parse_toml(text)["description"] for name, text in texts.items()}
    emit(as_json, described, "\n".join(f"{name:17}{text}" for name, text in described.items()))
