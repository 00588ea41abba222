"""From a row of a run's table to its posterior."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayes_fl.utils import InputError

if TYPE_CHECKING:
    from bayes_fl.posterior import Posterior

_NEEDED = ("label", "status", "optimum_kind", "posterior_file", "reference_posterior_file")


def load_posterior(folder: str | Path, row: Any, *, activation: Any = None) -> "Posterior":
    """A sampler's own posterior, or for any other row that of the sampled optimum which its ratio divides by.

    Args:
        folder: The run's folder.
        row: One row of its table, as from `table.iloc[0]` or `itertuples`, or a table of one row.
        activation: Your own activation, if the problem has one and the posterior is to predict.
    """
    from bayes_fl.posterior import Posterior

    values = _values(row)
    if values["optimum_kind"] == "sampled" and values["status"] != "ok":
        raise InputError(
            f"The cell of {values['label']} has no posterior, since its status is {values['status']}."
        )
    files = [
        values[name]
        for name in ("posterior_file", "reference_posterior_file")
        if isinstance(values[name], str)
    ]
    if not files:
        raise InputError(
            f"{values['label']} is no sampler, and its instance has no converged sampled optimum. "
            'Run the config again with optimum = "sampled".'
        )
    path = Path(folder, files[0])
    if not path.is_file():
        raise InputError(
            f"{path} is missing. Give the folder that the row is from. Running again restores the file."
        )
    return Posterior.load(path, activation=activation)


def _values(row: Any) -> dict[str, Any]:
    import pandas as pd

    if isinstance(row, pd.DataFrame):
        if len(row) != 1:
            raise InputError(f"Give one row, as in table.iloc[0], and not {len(row)}.")
        row = row.iloc[0]
    try:
        return {name: row[name] if hasattr(row, "keys") else getattr(row, name) for name in _NEEDED}
    except (KeyError, AttributeError):
        raise InputError(
            "Give a row of `load_results` with all its columns, as in table.iloc[0]."
        ) from None
