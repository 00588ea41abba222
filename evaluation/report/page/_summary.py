"""The report's tables of means over seeds: the algorithms, the measurements of the optimum, and every number."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from evaluation.report.page._findings import measure_of
from evaluation.report.page._narrow_table import MAX_LINES, Block, Line, Sheet
from evaluation.report.wording import (
    INSTANCE,
    Flag,
    carried_se,
    counted,
    display_names,
    estimate,
    flag_text,
    flags,
    is_own_optimum,
    optimum_of,
    optimum_sources,
    optimum_words,
    problem_name,
    varying_columns,
    with_error,
)

_USED = "used"  # the level of the flag on an optimum that ratios divide by


def algorithm_sheets(table: pd.DataFrame, varying: list[str]) -> list[Sheet]:
    """One for each problem, with a block for each n. `table` has each row's `name`."""
    has_result = table[["error", "squared_overlap"]].notna().any(axis=1)
    rows = table[table["optimum_kind"].isna() & (has_result | (table["status"] != "ok"))]
    return _sheets(rows, varying, "algorithm", _algorithms)


def optimum_sheets(
    table: pd.DataFrame, varying: list[str], theory_error: Callable[[str, int], Any]
) -> list[Sheet]:
    """The same for the optimum. `table` also has the cells that were computed only for it."""

    def block(rows: pd.DataFrame, family: pd.DataFrame) -> Block:
        first = rows.iloc[0]
        measured = rows[rows["optimum_kind"].notna() & (rows["optimum_kind"] != "theory")]
        lines = [
            _measurement(str(name), part) for name, part in measured.groupby("name", sort=False)
        ]
        if (error := theory_error(first["family"], first["n"])) is not None:
            lines.append(_theory(error, rows))
        return Block(f"n = {first['n']:,}", lines)

    return _sheets(table, varying, "found by", block)


def _sheets(
    table: pd.DataFrame,
    varying: list[str],
    subject: str,
    block: Callable[[pd.DataFrame, pd.DataFrame], Block],
) -> list[Sheet]:
    sheets, room = [], MAX_LINES
    for _, family in table.groupby("family", sort=False):
        blocks = []
        for _, rows in family.groupby("n"):
            if room > 0 and (made := block(rows, family)).lines:
                blocks.append(made)
                room -= len(made.lines)
        if blocks:
            sheets.append(Sheet(problem_name(family.iloc[0], varying), subject, blocks))
    return sheets


def _algorithms(rows: pd.DataFrame, family: pd.DataFrame) -> Block:
    measure = measure_of(family)
    lines = []
    for name, part in rows.groupby("name", sort=False):
        values = {measure.heading: _mean(part, measure.column)} if measure else {}
        values["error"] = _mean(part, "error")
        values["features found"] = _mean(part, "features_found", with_se=False)
        values["seeds"] = str((part["status"] == "ok").sum())
        lines.append(Line(str(name), values, flags(part)))
    heading = f"n = {rows['n'].iloc[0]:,}"
    finished = rows[rows["status"] == "ok"]
    if optimum := with_error(*optimum_of(rows)):
        heading += f", where the optimum is {optimum} ({optimum_words(finished.drop_duplicates(INSTANCE))})"
    return Block(heading, lines)


def _measurement(name: str, rows: pd.DataFrame) -> Line:
    is_used = rows["key"] == rows["reference_key"]
    values = {
        "error": _mean(rows, "error"),
        "90% interval": _range(rows, "error_interval"),
        "bounds": _range(rows, "error_bounds"),
        "against the one used": _percent(rows.loc[~is_used, "ratio"]),
        "seeds": str((rows["status"] == "ok").sum()),
    }
    return Line(name, values, [*_use(is_used), *flags(rows, ["error"])])


def _theory(error: float, rows: pd.DataFrame) -> Line:
    instances = rows.dropna(subset="ratio").drop_duplicates(INSTANCE)
    is_used = instances["reference_kind"] == "theory"
    values = {
        "error": with_error(error),
        "against the one used": _percent(error / instances.loc[~is_used, "reference_error"]),
    }
    return Line("the theory", values, _use(is_used))


def _use(is_used: pd.Series) -> list[Flag]:
    return [Flag(_USED, f"used for {counted(is_used.sum(), 'seed')}")] if is_used.any() else []


def _percent(ratios: pd.Series) -> str:
    if ratios.isna().all():
        return ""
    mean, se = 100 * (ratios.mean() - 1), 100 * ratios.sem()
    return f"{mean:+z.1f}%" if pd.isna(se) else f"{mean:+z.1f}% \u00b1 {se:.1f}%"


def _mean(rows: pd.DataFrame, column: str, with_se: bool = True) -> str:
    mean, se = estimate(rows, column)
    return with_error(mean, se) if with_se else with_error(mean)


def _range(rows: pd.DataFrame, name: str) -> str:
    """The mean of the instances' own."""
    low, high = rows[f"{name}_low"].mean(), rows[f"{name}_high"].mean()
    return "" if pd.isna(low) else f"{low:#.3g} to {high:#.3g}"


def ratio_table(table: pd.DataFrame) -> pd.DataFrame:
    """Each method at each problem, as text: means over seeds with their standard errors."""
    keys = [*varying_columns(table), "n", "method"]
    groups = table.assign(method=display_names(table)).groupby(keys, sort=False)
    texts = pd.DataFrame(islice(_all_numbers(groups, keys), MAX_LINES))
    return texts.loc[:, texts.ne("").any()]


def _all_numbers(groups: Any, keys: list[str]) -> Iterator[dict[str, str]]:
    for place, rows in groups:
        finished = rows[rows["status"] == "ok"]
        carried = carried_se(rows, "ratio")
        numbers = {
            "ratio": "" if is_own_optimum(rows) else _mean(rows, "ratio"),
            "\u00b1 from the optimum": "" if pd.isna(carried) else f"{carried:.2g}",
            "error": _mean(rows, "error"),
            "optimum": _mean(finished, "reference_error", with_se=False),
            "from": optimum_sources(rows),
            "features found": _mean(rows, "features_found", with_se=False),
            "squared overlap": _mean(rows, "squared_overlap"),
            "measured k_c": _mean(rows, "k_c_measured"),
            "k_c": _mean(rows, "k_c", with_se=False),
        }
        marks = flag_text(flags(rows))
        if marks or any(numbers.values()):
            names = {
                key: f"{value:,}" if key == "n" else str(value)
                for key, value in zip(keys, place, strict=True)
            }
            yield names | numbers | {"seeds": str(len(finished)), "flags": marks}
