"""Writing what a run derives from its cells: results.csv, figures, tables, a config and a page."""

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
from evaluation.store import COLUMNS, Row, Store, build_rows, csv_text, own_columns, to_frame


def write_report(folder: str | Path) -> Path:
    """Write the table, the figures and the report from what the folder holds now.

    Return the report's path.

    Args:
        folder: The run's folder.
    """
    store = Store(folder)
    written_config = None
    written_states = None
    while True:  # another shard may finish, or another config begin, while this one writes
        manifest = store.manifest()
        rows = build_rows(manifest, store.record, with_optima=True)
        config = json.dumps(manifest["config"])  # as text, since a NaN in it equals nothing
        states = [(row.status, row.reference_kind, row.note) for row in rows]
        # Whoever finishes the pending cells will write again.
        is_settled = states == written_states or any(row.status == "pending" for row in rows)
        if is_settled and config == written_config:
            return store.folder / "report.html"
        _write(store.folder, manifest, rows)
        written_config = config
        written_states = states


def _write(folder: Path, manifest: dict[str, Any], rows: list[Row]) -> None:
    table = to_frame([row for row in rows if not row.for_optimum])
    write_atomically(folder / "results.csv", csv_text(table[COLUMNS + own_columns(table)]))
    with matplotlib.rc_context(REPORT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        results = Results(table, manifest)
        drawn = [shown_figure(name, results) for name in manifest["config"]["figures"]]
    figures = [figure for figure in drawn if figure]
    config = config_text(manifest)
    latex = _latex(table)

    # A file without content is deleted, since an earlier config may have left it.
    files: dict[str, str | bytes | None] = {
        path: None for name in registry().figures for path in file_names(name)
    }
    for figure in figures:
        files.update(figure.files)
    files["reproduce.toml"] = config  # not config.toml, which a user may well keep in the folder
    files["tables/results.tex"] = latex
    for path, content in files.items():
        if content is None:
            (folder / path).unlink(missing_ok=True)
        else:
            write_atomically(folder / path, content)
    write_atomically(folder / "report.html", page(folder, manifest, rows, figures, config, latex))


def _latex(table: pd.DataFrame) -> str | None:
    """Return the table of means, or None if it would be empty or longer than any paper holds."""
    is_empty = table[list(USUAL_COLUMNS)].isna().all(axis=None)
    is_too_long = table.groupby(["family", "n", "label"]).ngroups > MAX_LINES
    return None if is_empty or is_too_long else render(means(table), "latex")
