"""`bayes-fl merge`: several runs as one."""

from pathlib import Path
from typing import Annotated

import typer

from bayes_fl.utils import choice
from evaluation.cli._output import Json, emit


def merge(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The runs' folders, which are only read.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder.")],
    optimum: Annotated[
        str | None,
        typer.Option(
            help="What ratios divide by, if the runs differ: auto, theory, tap or sampled."
        ),
    ] = None,
    keep_first: Annotated[
        bool,
        typer.Option("--keep-first", help="Of results that conflict, keep the earliest folder's."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Join runs, such as those of two machines, into one folder with one table and report."""

    from evaluation.config import OPTIMA
    from evaluation.merge import merge_folders
    from evaluation.report import write_report

    counts = merge_folders(folders, out, optimum and choice("optimum", optimum, OPTIMA), keep_first)
    path = write_report(out)
    text = (
        f"Merged {counts['cells']} cells, of which {counts['shared']} were in more than one folder"
    )
    text += f" and {counts['conflicts']} conflicted" if counts["conflicts"] else ""
    emit(as_json, counts | {"report": str(path)}, f"{text}. Report: {path}")
