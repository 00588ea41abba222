"""report.html: what its template is given. The page has no script, and shows everything without its folder."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from evaluation.report.page._alerts import alerts
from evaluation.report.page._figure_files import Shown
from evaluation.report.page._findings import findings
from evaluation.report.page._introduction import opening, settings
from evaluation.report.page._narrow_table import MAX_LINES
from evaluation.report.page._remarks import Row, cells_of, remark_groups, statements
from evaluation.report.page._reproduce import own_code
from evaluation.report.page._summary import algorithm_sheets, optimum_sheets, ratio_table
from evaluation.report.page._templates import template
from evaluation.report.wording import display_names, listed, quoted, varying_columns
from evaluation.store import MAX_PANELS, to_frame


def page(
    folder: Path,
    manifest: dict[str, Any],
    rows: list[Row],
    figures: list[Shown],
    **texts: str | None,
) -> str:
    """`rows` include the cells that were computed only for the optimum. `texts` are those of the files it links to."""
    whole = _named(to_frame(rows))
    table = whole[~whole["for_optimum"]]
    config, varying = manifest["config"], varying_columns(table)
    groups = remark_groups(rows, varying)

    def theory_error(family: str, n: int) -> float | None:
        theory = manifest["theory"][family]
        return theory and theory["points"][str(n)]["total_error"]

    def described(chosen: list[Row]) -> list[Row]:
        return [row | {"cell": cells_of([row], varying)[0]} for row in chosen]

    return template("report.html.jinja").render(
        config=config,
        counts=Counter(table["status"]),
        merged_from=[Path(name).name for name in manifest.get("merged_from", ())],
        opening=opening(table),
        settings=settings(table),
        findings=findings(table, varying),
        hidden_families=max(0, table["family"].nunique() - MAX_PANELS),
        alerts=alerts(rows, groups, varying),
        figures=figures,
        undrawn=[
            name for name in config["figures"] if name not in {figure.name for figure in figures}
        ],
        algorithms=algorithm_sheets(table, varying),
        optima=optimum_sheets(whole, varying, theory_error),
        conditions=_conditions(table),
        all_numbers=ratio_table(table),
        is_cut=whole.groupby(["family", "n", "label"]).ngroups > MAX_LINES,
        most=MAX_LINES,
        groups=groups,
        statements=statements(rows, varying),
        failed=described([row for row in rows if row["status"] == "failed"]),
        posteriors=described([row for row in rows if _has_posterior(folder, row)]),
        own_code=own_code(manifest),
        environments=_environments(rows),
        **texts,
    )


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """Until it has finished, a mismatched student's cell passes for a measurement of the optimum."""
    algorithms = table.loc[table["optimum_kind"].isna(), "label"]
    is_mistaken = table["label"].isin(algorithms) & (table["status"] != "ok")
    return table.assign(
        name=display_names(table), optimum_kind=table["optimum_kind"].mask(is_mistaken)
    )


def _conditions(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Each optimum that a ratio divides by, and what it is conditional on."""
    used = table.dropna(subset="ratio").groupby(
        ["reference_kind", "reference_condition"], sort=False
    )
    return [
        (
            "The theory"
            if kind == "theory"
            else f"The optimum by {listed(map(quoted, labels.unique()), 'or')}",
            condition,
        )
        for (kind, condition), labels in used["reference_label"]
    ]


def _has_posterior(folder: Path, row: Row) -> bool:
    return bool(row["posterior_file"]) and (folder / row["posterior_file"]).is_file()


def _environments(rows: list[Row]) -> list[str]:
    found = [row["versions"] | {"device": row["device"]} for row in rows if row["versions"]]
    return sorted(
        {", ".join(f"{name} {value}" for name, value in own.items() if value) for own in found}
    )
