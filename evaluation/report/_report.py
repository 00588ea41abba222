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

from bayes_fl.utils import import_object, write_atomically
from evaluation.registry import registry
from evaluation.report._canvas import Drawing
from evaluation.report._results import Results
from evaluation.report._summary import notes, ratio_table
from evaluation.store import MAX_PANELS, Store, build_rows, optimum_rule, to_frame, write_csv

_MAX_LISTED = 500  # rows of any one table; results.csv has them all
_FORMATS = ("pdf", "png")
_STYLE: Any = {
    "text.parse_math": False,  # a label is the user's text, dollar signs included
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "pdf.fonttype": 42,
}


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
    results, config = Results(table, manifest), manifest["config"]
    figures = [_figure(name, results, folder / "figures") for name in config["figures"] if results.families()]
    for name in set(registry().figures) - {figure["name"] for figure in figures if figure}:  # left by an earlier config
        for suffix in _FORMATS:
            (folder / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)
    environments = {
        ", ".join(
            f"{name} {value}" for name, value in (versions | {"device": device}).items() if isinstance(value, str)
        )
        for versions, device in zip(table["versions"], table["device"], strict=True)
        if isinstance(versions, dict)
    }
    problems = table[(table["status"] == "failed") | table["converged"].eq(False).fillna(False)]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("evaluation", "report"), autoescape=True)
    html = environment.get_template("report.html.jinja").render(
        config=config,
        config_text=json.dumps(config, indent=2, ensure_ascii=False),
        own_problems=any(key.lower() in ("problem", "seeds") for method in config["methods"] for key in method),
        counts=Counter(table["status"]),
        unconverged=int(table["converged"].eq(False).sum()),
        hidden_families=max(0, table["family"].nunique() - MAX_PANELS),
        figures=[figure for figure in figures if figure],
        undrawn=[name for name in config["figures"] if name not in {figure["name"] for figure in figures if figure}],
        ratios=ratio_table(table),
        problems=problems.head(_MAX_LISTED).fillna({"traceback": ""}).to_dict("records"),
        environments=sorted(environments),
        most=_MAX_LISTED,
        optimum=optimum_rule(manifest),
        notes=notes(table),
    )
    write_atomically(folder / "report.html", html)


def _figure(name: str, results: Results, folder: Path) -> dict[str, Any] | None:
    if name not in registry().figures:  # it is of a package that is not installed here
        return None
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing: Drawing | None = import_object("figure", registry().figures[name])(results)
        if drawing is None:
            return None
        for suffix in _FORMATS:
            image = io.BytesIO()
            drawing.figure.savefig(image, format=suffix, dpi=130)
            write_atomically(folder / f"{name}.{suffix}", image.getvalue())
    return drawing._asdict() | {"name": name, "png": base64.b64encode(image.getvalue()).decode()}
