"""A run's table for the user, whose many columns would hide one another in a notebook."""

import json
from pathlib import Path

import pandas as pd

from evaluation.store._store import Store
from evaluation.store._table import (
    ARRAYS,
    COLUMNS,
    PROBLEM_COLUMNS,
    build_rows,
    own_columns,
    to_frame,
)

_RESULTS = (
    "error",
    "reference_error",
    "reference_kind",
    "ratio",
    "squared_overlap",
    "k_c_measured",
    "first_hit",
    "misclassification",
    "log_loss",
)


def load_results(folder: str | Path) -> pd.DataFrame:
    """A run's table, finished or not: the columns of results.csv, then overlaps, training curves and details.

    It displays only its main columns. `table.columns` lists them all, and any that you select are displayed.

    Args:
        folder: The run's.
    """
    store = Store(folder)
    manifest = store.manifest()
    whole = to_frame(build_rows(manifest, store.record))
    table = ResultsTable(whole[COLUMNS + own_columns(whole) + ARRAYS])
    # For `plot`. It is text, since pandas copies every other kind of attribute at each operation.
    for_plot = json.dumps({"theory": manifest["theory"]})
    table.attrs = whole.attrs | {"manifest": for_plot}
    return table


class ResultsTable(pd.DataFrame):
    """A DataFrame that displays its main columns, for as long as it has all of a run's."""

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
        """What tells the rows apart, what they found, and any column that the user or a package has added."""
        if not (self.columns.is_unique and set(COLUMNS) <= set(self.columns)):
            return None
        varying = [name for name in PROBLEM_COLUMNS if self[name].nunique() > 1]
        found = [
            name for name in (*_RESULTS, "features_found", "converged") if self[name].notna().any()
        ]
        added = [name for name in self.columns if name not in (*COLUMNS, *ARRAYS)]
        status = ["status"] if (self["status"] != "ok").any() else []
        return pd.DataFrame(self)[["label", *varying, "n", "seed", *status, *found, *added]]

    def _footer(self, main: pd.DataFrame) -> str:
        return f"{main.shape[1]} of {self.shape[1]} columns are shown. The attribute `columns` lists them all."
