"""The page's tables of a run's summary: the algorithms, the optimum, and every number.

A `Sheet` fits a phone. Each line has a name, one key number and flags, and further numbers where
there is room.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from bayes_fl.verdict import NOTE, WARNING, Finding
from evaluation.report.summary import INSTANCE, mean_text, summarise, summarise_optimum
from evaluation.report.wording import counted, problem_name, with_error
from evaluation.store import Role

MAX_LINES = 500  # of any one kind of table; results.csv has every cell
_PLACE = ["family", "n"]
_USED = "used"  # the level of a flag that marks the optimum which the ratios divide by


class Line(NamedTuple):
    name: str
    values: dict[str, str]  # by column, the key one first
    flags: list[Finding]


class Block(NamedTuple):
    heading: str
    lines: list[Line]

    @property
    def shared_flags(self) -> list[Finding]:
        """The warnings that every line has, which would drown the others if each repeated them."""
        first, *others = self.lines
        warnings = [flag for flag in first.flags if flag.level in (WARNING, NOTE)]
        return [flag for flag in warnings if others and all(flag in line.flags for line in others)]


class Sheet(NamedTuple):
    """A table for one family of problems."""

    title: str
    subject: str  # heads the names
    blocks: list[Block]
    sentences: Sequence[str] = ()  # what follows from it, the most important first

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block.lines]

    @property
    def columns(self) -> list[str]:
        """The columns that have any value."""
        names = dict.fromkeys(name for line in self.lines for name in line.values)
        return [name for name in names if any(line.values.get(name) for line in self.lines)]

    @property
    def has_own_flags(self) -> bool:
        return any(
            set(line.flags) - set(block.shared_flags)
            for block in self.blocks
            for line in block.lines
        )


class Measure(NamedTuple):
    """A column by which algorithms can be ranked."""

    column: str
    heading: str
    winning: str  # what the best algorithm did
    having: str  # what an algorithm has
    sign: int = 1  # -1 if more is better


_MEASURES = (
    Measure(
        "ratio", "times the optimum", "came closest to the optimum", "{} times the optimal error"
    ),
    Measure(
        "squared_overlap",
        "squared overlap",
        "came closest to the teacher",
        "a squared overlap of {}",
        sign=-1,
    ),
    Measure("error", "error", "did best", "an error of {}"),
)
SCORES = ["ratio", "squared_overlap", "error", "features_found"]  # what `scores_of` needs


def measure_of(rows: pd.DataFrame) -> Measure | None:
    """Return the first of those measures that the most methods have."""
    counts = {one: rows["label"][rows[one.column].notna()].nunique() for one in _MEASURES}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def scores_of(line: Any, measure: Measure | None) -> dict[str, str]:
    """Return an algorithm's values for a sheet, from its row of a summary."""
    values = {measure.heading: mean_text(line, measure.column)} if measure else {}
    values["error"] = mean_text(line, "error")
    values["features found"] = with_error(line["features_found"])
    return values


def algorithm_sheets(table: pd.DataFrame, varying: list[str]) -> list[Sheet]:
    """Return a sheet for each problem, with a block for each n. `table` has each row's `name`."""
    has_result = table[["error", "squared_overlap"]].notna().any(axis=1)
    rows = table[(table["role"] == Role.ALGORITHM) & (has_result | (table["status"] != "ok"))]
    measures = {family: measure_of(own) for family, own in rows.groupby("family")}
    optima = summarise_optimum(rows, _PLACE).dropna(subset="optimum_error").to_dict("index")
    blocks = {}
    for (family, n), summary in summarise(rows, [*_PLACE, "name"], SCORES).groupby(_PLACE):
        lines = []
        for line in summary.to_dict("records"):
            values = scores_of(line, measures[family]) | {"seeds": str(line["seeds"])}
            lines.append(Line(line["name"], values, line["findings"]))
        heading = f"n = {n:,}"
        optimum = optima.get((family, n))
        if optimum:
            error = with_error(optimum["optimum_error"], optimum["optimum_error_se"])
            heading += f", where the optimum is {error} ({optimum['optimum_from']})"
        blocks[family, n] = Block(heading, lines)
    return _sheets(rows, varying, "algorithm", blocks)


def optimum_sheets(table: pd.DataFrame, varying: list[str], theory: dict[str, Any]) -> list[Sheet]:
    """Return the sheets of the optimum. `table` also has the cells that are `for_optimum`."""
    rows = table[table["role"].isin([Role.SAMPLED, Role.TAP])]
    is_used = rows["key"] == rows["reference_key"]
    rows = rows.assign(used=is_used.where(is_used), against_used=rows["ratio"].mask(is_used))
    ends = [f"error_{kind}_{end}" for kind in ("interval", "bounds") for end in ("low", "high")]
    summary = summarise(
        rows, [*_PLACE, "name"], ["error", "used", "against_used", *ends], ["error"]
    )
    measured = dict(list(summary.groupby(_PLACE)))
    blocks = {}
    for (family, n), own in table.groupby(_PLACE):
        found = measured[family, n].to_dict("records") if (family, n) in measured else []
        lines = [_measurement_line(line) for line in found]
        if theory[family]:
            lines.append(_theory_line(theory[family]["points"][str(n)]["total_error"], own))
        if lines:
            blocks[family, n] = Block(f"n = {n:,}", lines)
    return _sheets(table, varying, "found by", blocks)


def _sheets(
    rows: pd.DataFrame, varying: list[str], subject: str, blocks: dict[tuple[str, int], Block]
) -> list[Sheet]:
    """Return the blocks by family, in the order of the rows, until they have `MAX_LINES`."""
    firsts = rows.drop_duplicates("family").to_dict("records")
    sheets = {row["family"]: Sheet(problem_name(row, varying), subject, []) for row in firsts}
    ranks = {family: rank for rank, family in enumerate(sheets)}
    room = MAX_LINES
    for family, n in sorted(blocks, key=lambda place: ranks[place[0]]):
        if room > 0:
            sheets[family].blocks.append(blocks[family, n])
            room -= len(blocks[family, n].lines)
    return [sheet for sheet in sheets.values() if sheet.blocks]


def _measurement_line(line: dict[str, Any]) -> Line:
    values = {
        "error": mean_text(line, "error"),
        "90% interval": _range(line["error_interval_low"], line["error_interval_high"]),
        "bounds": _range(line["error_bounds_low"], line["error_bounds_high"]),
        "against the one used": _percent(line["against_used"], line["against_used_sem"]),
        "seeds": str(line["seeds"]),
    }
    return Line(line["name"], values, [*_used_for(line["used_count"]), *line["findings"]])


def _theory_line(error: float, rows: pd.DataFrame) -> Line:
    instances = rows.dropna(subset="ratio").drop_duplicates(INSTANCE)
    is_used = instances["reference_kind"] == "theory"
    ratios = error / instances["reference_error"][~is_used]
    values = {
        "error": with_error(error),
        "against the one used": _percent(ratios.mean(), ratios.sem()),
    }
    return Line("the theory", values, _used_for(is_used.sum()))


def _used_for(seeds: int) -> list[Finding]:
    """Return the flag of an optimum that the ratios of so many seeds divide by."""
    return [Finding("", f"used for {counted(seeds, 'seed')}", _USED)] if seeds else []


def _percent(ratio: float, se: float) -> str:
    if pd.isna(ratio):
        return ""
    return f"{ratio - 1:+z.1%}" if pd.isna(se) else f"{ratio - 1:+z.1%} \u00b1 {se:.1%}"


def _range(low: float, high: float) -> str:
    return "" if pd.isna(low) else f"{low:#.3g} to {high:#.3g}"


def every_number(table: pd.DataFrame, varying: Iterable[str]) -> pd.DataFrame:
    """Return each method at each problem as text, without the columns that are empty."""
    by = [*varying, "n", "method"]
    finished_optimum = table["reference_error"].where(table["status"] == "ok")
    rows = table.assign(method=table["name"], finished_optimum=finished_optimum)
    summary = summarise(rows, by, [*SCORES, "finished_optimum", "k_c_measured", "k_c"])
    texts = []
    for line in summary.to_dict("records"):
        carried = line["ratio_optimum_se"]
        numbers = {
            "ratio": "" if line["is_optimum"] else mean_text(line, "ratio"),
            "\u00b1 from the optimum": "" if pd.isna(carried) else f"{carried:.2g}",
            "error": mean_text(line, "error"),
            "optimum": with_error(line["finished_optimum"]),
            "from": line["optimum"],
            "features found": with_error(line["features_found"]),
            "squared overlap": mean_text(line, "squared_overlap"),
            "measured k_c": mean_text(line, "k_c_measured"),
            "k_c": with_error(line["k_c"]),
        }
        if line["remarks"] or any(numbers.values()):
            names = {name: str(line[name]) for name in by} | {"n": f"{line['n']:,}"}
            texts.append(names | numbers | {"seeds": str(line["seeds"]), "flags": line["remarks"]})
    shown = pd.DataFrame(texts[:MAX_LINES])
    return shown.loc[:, shown.ne("").any()]
