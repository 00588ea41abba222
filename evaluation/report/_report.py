"""Writing what a run's folder derives from its cells: results.csv, figures, tables, a config and report.html."""

import json
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from bayes_fl.utils import write_atomically
from evaluation.registry import registry
from evaluation.report.drawing import REPORT_STYLE, Results
from evaluation.report.page import MAX_LINES, config_text, file_names, page, shown_figure
from evaluation.report.tables import USUAL_COLUMNS, means, render
from evaluation.store import Store, build_rows, to_frame, write_csv

# Not config.toml, which a user may well keep in the folder.
_CONFIG, _LATEX = "reproduce.toml", "tables/results.tex"


def write_report(folder: str | Path) -> Path:
    """Write the table, figures and report from what the folder holds now, and return the report's path.

    Args:
        folder: The run's.
    """
    store = Store(folder)
    written = None
    while True:  # another shard may finish, or another config begin, while this one writes
        manifest = store.manifest()
        rows = build_rows(manifest, store.record, with_optima=True)
        same_config = written is not None and written[0] == json.dumps(manifest["config"])
        # Whoever finishes the pending cells will write again.
        if (
            written
            and same_config
            and (written[1] == _statuses(rows) or "pending" in _statuses(rows))
        ):
            return store.folder / "report.html"
        _write(store.folder, manifest, rows)
        written = json.dumps(manifest["config"]), _statuses(rows)


def _statuses(rows: list[dict[str, Any]]) -> list[str]:
    return [text for row in rows for text in (row["status"], row["reference_kind"], row["note"])]


def _write(folder: Path, manifest: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    table = to_frame([row for row in rows if not row["for_optimum"]])
    write_csv(table, folder / "results.csv")
    with matplotlib.rc_context(REPORT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        results = Results(table, manifest)
        figures = [
            figure
            for name in manifest["config"]["figures"]
            if (figure := shown_figure(name, results))
        ]
    config, latex = config_text(manifest), _latex(table)
    # What has no content now may have been left by an earlier config.
    files: dict[str, str | bytes | None] = {
        file: None for name in registry().figures for file in file_names(name)
    }
    files |= {file: content for figure in figures for file, content in figure.files.items()}
    files |= {_CONFIG: config, _LATEX: latex}
    for file, content in files.items():
        if content is None:
            (folder / file).unlink(missing_ok=True)
        else:
            write_atomically(folder / file, content)
    write_atomically(
        folder / "report.html",
        page(folder, manifest, rows, figures, config_text=config, latex=latex),
    )


def _latex(table: pd.DataFrame) -> str | None:
    """None if there is nothing to tabulate, or more than any paper holds."""
    if (
        table[list(USUAL_COLUMNS)].isna().all(axis=None)
        or table.groupby(["family", "n", "label"]).ngroups > MAX_LINES
    ):
        return None
    return render(means(table), "latex")
