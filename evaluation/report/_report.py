"""A run's results.csv, figures and self-contained report.html."""

import base64
import io
import json
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd

from bayes_fl.utils import write_atomically
from evaluation.registry import registry
from evaluation.report._findings import findings, troubles
from evaluation.report._layout import Layout
from evaluation.report._names import instance_names
from evaluation.report._numbers import numbers
from evaluation.report._plot import draw
from evaluation.report._results import Results
from evaluation.report._style import REPORT_STYLE
from evaluation.report._summary import notes, ratio_table
from evaluation.store import MAX_PANELS, Store, build_rows, csv_text, optimum_rule, to_frame, write_csv

_MAX_LISTED = 500  # rows of any one table; results.csv has them all
_SUFFIXES = ("pdf", "png", "csv", "table.csv")
_DPI = 200


def write_report(folder: str | Path) -> Path:
    """Write the table, figures and report from what the folder holds now, and return the report's path."""
    store = Store(folder)
    written = None
    while True:  # another shard may finish, or another config begin, while this one writes
        manifest = store.manifest()
        rows = build_rows(manifest, store.record)
        same_config = written is not None and written[0] == json.dumps(manifest["config"])
        # Whoever finishes the pending cells will write again.
        if written and same_config and (written[1] == _statuses(rows) or "pending" in _statuses(rows)):
            return store.folder / "report.html"
        _write(store.folder, manifest, to_frame(rows))
        written = json.dumps(manifest["config"]), _statuses(rows)


def _statuses(rows: list[dict[str, Any]]) -> list[str]:
    return [text for row in rows for text in (row["status"], row["reference_kind"], row["note"])]


def _write(folder: Path, manifest: dict[str, Any], table: pd.DataFrame) -> None:
    write_csv(table, folder / "results.csv")
    config = manifest["config"]
    with matplotlib.rc_context(REPORT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        results = Results(table, manifest)
        figures = [figure for name in config["figures"] if (figure := _figure(name, results, folder / "figures"))]
        found = findings(table)
    written = {file for figure in figures for file in figure["files"]}
    for file in {f"{name}.{suffix}" for name in registry().figures for suffix in _SUFFIXES} - written:
        (folder / "figures" / file).unlink(missing_ok=True)  # left by an earlier config
    environments = {
        ", ".join(
            f"{name} {value}" for name, value in (versions | {"device": device}).items() if isinstance(value, str)
        )
        for versions, device in zip(table["versions"], table["device"], strict=True)
        if isinstance(versions, dict)
    }
    flagged = (table["status"] == "failed") | table["converged"].eq(False).fillna(False)
    problems = table.assign(instance=instance_names(table))[flagged]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("evaluation", "report"), autoescape=True)
    html = environment.get_template("report.html.jinja").render(
        config=config,
        config_text=json.dumps(config, indent=2, ensure_ascii=False),
        own_problems=any(key.lower() in ("problem", "seeds") for method in config["methods"] for key in method),
        counts=Counter(table["status"]),
        findings=found,
        troubles=troubles(table),
        merged_from=[Path(name).name for name in manifest.get("merged_from", ())],
        hidden_families=max(0, table["family"].nunique() - MAX_PANELS),
        figures=figures,
        undrawn=[name for name in config["figures"] if name not in {figure["name"] for figure in figures}],
        ratios=ratio_table(table),
        problems=problems.head(_MAX_LISTED).fillna({"traceback": ""}).to_dict("records"),
        environments=sorted(environments),
        most=_MAX_LISTED,
        optimum=optimum_rule(manifest),
        notes=notes(table),
    )
    write_atomically(folder / "report.html", html)


def _figure(name: str, results: Results, folder: Path) -> dict[str, Any] | None:
    # A figure that is not registered is of a package that is not installed here.
    if name not in registry().figures or (drawing := draw(name, results, Layout())) is None:
        return None
    if engine := drawing.figure.get_layout_engine():  # once, since that is most of the time that saving takes
        engine.execute(drawing.figure)
        drawing.figure.set_layout_engine(None)
    pdf, png = io.BytesIO(), io.BytesIO()
    drawing.figure.savefig(pdf, format="pdf")
    drawing.figure.savefig(png, format="png", dpi=_DPI)
    tables = [csv_text(table).encode() for table in (numbers(drawing.figure), drawing.table) if table is not None]
    contents = [pdf.getvalue(), png.getvalue(), *tables]
    files = {f"{name}.{suffix}": content for suffix, content in zip(_SUFFIXES, contents, strict=False)}
    for file, content in files.items():
        write_atomically(folder / file, content)
    shown = {"png": base64.b64encode(png.getvalue()).decode(), "inches": drawing.figure.get_figwidth()}
    return drawing._asdict() | shown | {"name": name, "files": list(files)}
