"""The first sentences of a report: what the problem is, and what the optimum is."""

from collections.abc import Iterator

import pandas as pd

from evaluation.report.wording import first_few, listed, span
from evaluation.store import KINDS, own_columns

_RESULTS = ["error", "squared_overlap", "first_hit", "k_c_measured"]
_SETTINGS = {
    "readout": "Readouts, the units' weights in the output",
    "rows": "Rows, their weights on the input",
    "inputs": "Inputs",
}


def opening(table: pd.DataFrame) -> list[str]:
    rows = _with_data(table)
    noise = (
        "without noise"
        if (rows["noise_var"] == 0).all()
        else f"with noise of variance {span(rows['noise_var'])}"
    )
    if (rows["likelihood"] != "gaussian").any():
        laws = listed(rows["likelihood"].unique(), "or")
        noise = (
            f"by the likelihood {laws}, whose noise has the squared scale {span(rows['noise_var'])}"
        )
    problem = (
        f"{listed(_teachers(rows), 'or')} labels random inputs of dimension d = {span(rows['d'])}, {noise}, and a "
        f"method must learn the teacher's function from n = {span(rows['n'])} of these samples."
    )
    return [problem[0].upper() + problem[1:], _optimum(table)]


def settings(table: pd.DataFrame) -> dict[str, str]:
    """The rest of the problem, which the opening leaves out."""
    rows = _with_data(table)
    names = _SETTINGS | {name: name for name in own_columns(table)}
    values = {
        title: [str(value) for value in rows[name].unique() if value != ""]
        for name, title in names.items()
    }
    if rows["remove_linear"].any():
        removed = rows["remove_linear"].unique()
        values["The activation's linear part"] = ["removed" if flag else "kept" for flag in removed]
    values["Seeds at each size"] = [span(rows.groupby(["label", "family", "n"])["seed"].nunique())]
    return {title: first_few(texts) for title, texts in values.items() if texts}


def _with_data(table: pd.DataFrame) -> pd.DataFrame:
    """A study's predictions draw no data, so their n may be a mere placeholder."""
    is_prediction = (
        (table["status"] == "ok") & table[_RESULTS].isna().all(axis=1) & table["converged"].isna()
    )
    is_prediction &= table["details"].map(
        lambda details: isinstance(details, dict) and "samples" not in details
    )
    return table if is_prediction.all() else table[~is_prediction]


def _teachers(rows: pd.DataFrame) -> Iterator[str]:
    networks, indexed = rows[rows["activation"] != ""], rows[rows["link"] != ""]
    if len(networks):
        activations = listed(networks["activation"].unique(), "or")
        units = f"k = {span(networks['k'])} hidden units"
        if (networks["inner"] != "").any():
            widths = listed((inner or "none" for inner in networks["inner"].unique()), "or")
            units += f" in its last layer, inner layers of the widths {widths},"
        yield f"a teacher network with {units} and the activation {activations}"
    if len(indexed):
        links = listed(indexed["link"].unique(), "or")
        yield f"a teacher that applies the function {links} to k = {span(indexed['k'])} of the input's directions"
    if len(networks) + len(indexed) < len(rows):
        yield "a teacher from an added family of problems"


def _optimum(table: pd.DataFrame) -> str:
    if (table["status"] == "ok").all() and table["error"].isna().all():
        return "This run measures how that learning goes, and not its error, so it has no optimum to compare with."
    error = "The method's error is its mean squared distance from that function on new inputs"
    if table["misclassification"].notna().any():
        error = "The method's error is its mean squared distance from the mean label on new inputs, for classes -1 and 1"
    used = set(table.loc[table["status"] == "ok", "reference_kind"])
    ways = [kind.how for name, kind in KINDS.items() if name in used]
    if not ways:
        return f"{error}; this run has no value for the optimum, the least error that any method can reach."
    return (
        f"{error}, and the optimum is the least error that any method can reach on average; "
        f"here it comes from {', or else from '.join(ways)}."
    )
