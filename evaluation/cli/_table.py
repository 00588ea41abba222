"""`bayes-fl table`: a run's means over seeds, ready for a paper."""

from pathlib import Path
from typing import Annotated

import typer

from bayes_fl.utils import choice, plain, require_writable, write_atomically
from evaluation.cli._output import Json, emit, format_of


def table(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    form: Annotated[
        str | None,
        typer.Option(
            "--format", help="markdown, latex (with booktabs) or csv. Default: by --out's suffix."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="NAME",
            help="A column of results.csv; may be repeated. Default error, ratio.",
        ),
    ] = None,
    compare: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL", help="Add the first column's paired difference from this method."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table to this file.")] = None,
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
    emit(
        as_json,
        {"rows": plain(summary.to_dict("records")), "text": text},
        f"Wrote {out}." if out else text[:-1],
    )
