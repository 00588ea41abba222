"""A run's rows as a pandas table, for the user and for the report, and the way back from one."""

import json
import re
import warnings
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_fl.formats import Json, current_table_row
from bayes_fl.utils import InputError
from evaluation.store._folder import Store
from evaluation.store._optimum import build_rows
from evaluation.store._row import ARRAYS, COLUMNS, GIVEN_TEACHER, PROBLEM_COLUMNS, Role, Row
from evaluation.store._theory import MAX_PANELS, is_self_contained, theory_over

if TYPE_CHECKING:
    from bayes_fl.posterior import Posterior

_NULLABLE: dict[Any, str] = {int | None: "Int64", float | None: "float64"}
_DTYPES = {one.name: _NULLABLE[one.type] for one in fields(Row) if one.type in _NULLABLE}
_DTYPES |= {"converged": "boolean", "mixed": "boolean"}
_MAIN_RESULTS = (
    "error",
    "reference_error",
    "reference_kind",
    "ratio",
    "squared_overlap",
    "k_c_measured",
    "first_hit",
    "misclassification",
    "log_loss",
    "features_found",
    "converged",
)
_WIDTH_IN_LABEL = re.compile(r" width=(\w+)")


def to_frame(rows: list[Row]) -> pd.DataFrame:
    """Return a table with a column for each field of `Row`, and for each of their own settings."""
    table = pd.DataFrame([vars(row) | row.own_settings for row in rows]).astype(_DTYPES)
    own = list(dict.fromkeys(name for row in rows for name in row.own_settings))
    table[own] = table[own].astype(object).fillna("")
    table.attrs["own_columns"] = own
    return table


def own_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that hold the settings of a package's problem families."""
    return table.attrs.get("own_columns", [])


def csv_text(table: pd.DataFrame) -> str:
    """Return the table as CSV, in which no text can run as a spreadsheet's formula."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{name: texts[name].map(_inert) for name in texts})
    return safe.to_csv(index=False, lineterminator="\n")


def _inert(value: Any) -> Any:
    """Return the value, after an apostrophe if it looks like a formula and not like a decimal."""
    is_formula = isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value)
    return f"'{value}" if is_formula and not re.fullmatch(r"-\d+\.\d+", value) else value


class ResultsTable(pd.DataFrame):
    """A DataFrame that displays only its main columns, for as long as it has all of a run's."""

    @property
    def _constructor(self) -> type["ResultsTable"]:
        return ResultsTable

    def __repr__(self) -> str:
        main = self._main()
        return super().__repr__() if main is None else f"{main!r}\n\n{self._footer(main)}"

    def _repr_html_(self) -> str | None:
        main = self._main()
        if main is None:
            return super()._repr_html_()
        html = main._repr_html_()
        return html and f"{html}<p>{self._footer(main)}</p>"

    def _main(self) -> pd.DataFrame | None:
        """Return what tells the rows apart, what they found, and any column that was added."""
        if not (self.columns.is_unique and set(COLUMNS) <= set(self.columns)):
            return None
        varying = [name for name in PROBLEM_COLUMNS if self[name].nunique() > 1]
        status = ["status"] if (self["status"] != "ok").any() else []
        found = [name for name in _MAIN_RESULTS if self[name].notna().any()]
        added = [name for name in self.columns if name not in COLUMNS + ARRAYS]
        return pd.DataFrame(self)[["label", *varying, "n", "seed", *status, *found, *added]]

    def _footer(self, main: pd.DataFrame) -> str:
        shown = f"{main.shape[1]} of {self.shape[1]} columns are shown."
        return f"{shown} The attribute `columns` lists them all."


def load_results(folder: str | Path) -> pd.DataFrame:
    """Return a run's table, finished or not: results.csv, then overlaps, curves and details.

    It displays only its main columns. `table.columns` lists them all, and any that you select are
    displayed.

    Args:
        folder: The run's folder.
    """
    whole, manifest = open_results(Path(folder))
    table = ResultsTable(whole[COLUMNS + own_columns(whole) + ARRAYS])
    # For `plot`. It is text, since pandas copies every other kind of attribute at each operation.
    table.attrs = whole.attrs | {"manifest": json.dumps({"theory": manifest["theory"]})}
    return table


def load_posterior(folder: str | Path, row: Any, *, activation: Any = None) -> "Posterior":
    """Return a sampler's own posterior, or for any other row that of its sampled optimum.

    Args:
        folder: The run's folder.
        row: One row of its table, as from `table.iloc[0]` or `itertuples`, or a table of one row.
        activation: Your own activation, if the problem has one and the posterior is to predict.
    """
    from bayes_fl.posterior import Posterior

    if isinstance(row, pd.DataFrame):
        if len(row) != 1:
            raise InputError(f"Give one row, as in table.iloc[0], and not {len(row)}.")
        row = row.iloc[0]
    try:
        row = pd.Series(row) if hasattr(row, "keys") else row
        label = row.label
        is_unfinished_sampler = row.optimum_kind == Role.SAMPLED and row.status != "ok"
        named = [row.posterior_file, row.reference_posterior_file]
    except AttributeError:
        raise InputError(
            "Give a row of `load_results` with all its columns, as in table.iloc[0]."
        ) from None
    if is_unfinished_sampler:
        raise InputError(f"The cell of {label} has no posterior, since its status is {row.status}.")
    files = [file for file in named if isinstance(file, str)]
    if not files:
        raise InputError(
            f"{label} is no sampler, and its instance has no converged sampled optimum. "
            'Run the config again with optimum = "sampled".'
        )
    path = Path(folder, files[0])
    if not path.is_file():
        raise InputError(
            f"{path} is missing. Give the folder that the row is from. "
            "Running again restores the file."
        )
    return Posterior.load(path, activation=activation)


def open_results(source: str | Path | pd.DataFrame) -> tuple[pd.DataFrame, Json]:
    """Return a run's table with all fields of `Row`, and its manifest.

    `source` is a folder, or a table that the user has selected from, relabelled or joined. The
    manifest of such a table has only the theory.
    """
    if isinstance(source, str | Path):
        store = Store(source)
        manifest = store.manifest()
        return to_frame(build_rows(manifest, store.record)), manifest
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"Give a run's folder or its table, not {type(source).__name__}.")
    table = to_frame(_rows_of(source)).drop_duplicates(["label", "key"])
    table.attrs["has_details"] = "details" in source
    twice = table[table.duplicated(["label", "family", "n", "seed"])]
    if len(twice):
        raise InputError(f"Two different methods have the label {twice['label'].iloc[0]!r}.")
    stored = json.loads(source.attrs.get("manifest", '{"theory": {}}'))["theory"]
    theories = {}
    for rank, (family, rows) in enumerate(table.groupby("family", sort=False)):
        has_none = family in stored and stored[family] is None
        is_wanted = rank < MAX_PANELS and not has_none
        theories[family] = _theory_for(rows, stored.get(family)) if is_wanted else None
    return table, {"theory": theories}


def _rows_of(given: pd.DataFrame) -> list[Row]:
    """Return the rows of a user's table."""
    if given.empty:
        raise InputError("The table has no rows.")
    records = given.astype(object).where(given.notna(), None).to_dict("records")
    records = [current_table_row(record) for record in records]
    missing = [name for name in COLUMNS if name not in records[0]]
    if missing:
        named = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
        raise InputError(
            f"The table lacks the column(s) {named}. "
            "Give the run's folder, or rows of `load_results` with all their columns."
        )
    return [_row_of(record, own_columns(given)) for record in records]


def _row_of(record: Json, own: list[str]) -> Row:
    values = {name: record[name] for name in COLUMNS + ARRAYS if record.get(name) is not None}
    values["label"] = str(record["label"])
    width = _WIDTH_IN_LABEL.search(values["label"])
    return Row(
        **values,
        role=record["optimum_kind"] or Role.ALGORITHM,
        series=_WIDTH_IN_LABEL.sub("", values["label"]),
        width_rule=width[1] if width and width[1] in ("k", "k_c") else "",
        own_settings={name: record[name] for name in own if name in record},
    )


def _theory_for(rows: pd.DataFrame, stored: Json | None) -> Json | None:
    """Return the theory for one family's rows in a user's table, with a warning if it is lost."""
    settings = ["n", *(name for name in PROBLEM_COLUMNS if name != "link")]
    settings += [name for name in GIVEN_TEACHER if name in rows]
    (columns,) = rows[settings].head(1).to_dict("records")
    # A setting that the problem lacks is empty in its row, or 0.
    problem = {name: value for name, value in columns.items() if value or name == "noise_var"}
    sizes = sorted(set(rows["n"].tolist()))
    theory = theory_over(problem, sizes, drawn=True, stored=[stored] if stored else [])
    if theory is None and rows["k_c"].notna().any() and not is_self_contained(problem):
        warnings.warn(
            "The theory is left out: it needs your own activation, readouts or inputs, and this "
            "table does not carry it. Give the run's folder, and join runs with `bayes-fl merge`.",
            stacklevel=4,
        )
    return theory
