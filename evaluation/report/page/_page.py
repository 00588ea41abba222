"""What the template of report.html is given. The page has no script, and needs no other file."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from bayes_fl.model import PERCEPTRON
from bayes_fl.teacher import TRAINED
from evaluation.report.page._checks import Checks
from evaluation.report.page._conclusions import conclusions
from evaluation.report.page._figure_files import ShownFigure
from evaluation.report.page._ranking import rank_families
from evaluation.report.page._reproduce import own_code
from evaluation.report.page._sheets import MAX_LINES, algorithm_sheets, every_number, optimum_sheets
from evaluation.report.wording import (
    counted,
    display_names,
    first_few,
    listed,
    quoted,
    varying_columns,
)
from evaluation.store import GIVEN_TEACHER, MAX_PANELS, SOURCES, Role, Row, own_columns, to_frame

_RESULTS = ["error", "squared_overlap", "first_hit", "k_c_measured", "converged"]
_SETTINGS = {
    "readout": "Readouts, the units' weights in the output",
    "rows": "Rows, their weights on the input",
    "inputs": "Inputs",
}


@cache
def template(name: str) -> jinja2.Template:
    """Return the template of this folder with that name. It escapes every value."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evaluation", "report/page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"with_code": _with_code, "counted": counted, "anchor": _anchor}
    return environment.get_template(name)


def _with_code(advice: str) -> Markup:
    """Return our own advice, with the settings between its backticks as code."""
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(advice))))


def _anchor(finding: Any) -> str:
    """Return the id of the element that has the details of a finding."""
    sections = {"failed": "failed", "not_converged": "remarks", "pending": "reproducing"}
    among_remarks = re.sub(r"[^a-zA-Z0-9_]", "-", f"{finding.level}-{finding.code}")
    return sections.get(finding.code, among_remarks)


def page(
    folder: Path,
    manifest: dict[str, Any],
    rows: list[Row],
    figures: list[ShownFigure],
    config_text: str | None,
    latex: str | None,
) -> str:
    """Return the HTML of a run's report. `rows` include the cells that are `for_optimum`."""
    whole = _with_names(to_frame(rows))
    rows = [
        row if row.role == role else replace(row, role=Role(role))
        for row, role in zip(rows, whole["role"], strict=True)
    ]
    table = whole[~whole["for_optimum"]]
    varying = varying_columns(table)
    with_data = _with_data(table)
    rankings = rank_families(table)
    drawn = {figure.name for figure in figures}
    return template("report.html.jinja").render(
        config=manifest["config"],
        counts=Counter(table["status"]),
        merged_from=[Path(name).name for name in manifest.get("merged_from", ())],
        opening=[_problem_sentence(with_data), _optimum_sentence(table)],
        settings=_other_settings(with_data),
        conclusions=conclusions(table, varying, rankings),
        hidden_families=max(0, table["family"].nunique() - MAX_PANELS),
        checks=Checks(rows, varying, rankings, manifest["config"]["optimum"]),
        figures=figures,
        undrawn=[name for name in manifest["config"]["figures"] if name not in drawn],
        algorithms=algorithm_sheets(table, varying),
        optima=optimum_sheets(whole, varying, manifest["theory"]),
        has_bound=not _has_given_teacher(table) and table["noise_var"].all(),
        conditions=list(_conditions(table)),
        all_numbers=every_number(table, varying),
        is_cut=whole.groupby(["family", "n", "label"]).ngroups > MAX_LINES,
        most=MAX_LINES,
        failed=[row for row in rows if row.status == "failed"],
        posteriors=[
            row for row in rows if row.posterior_file and (folder / row.posterior_file).is_file()
        ],
        own_code=own_code(manifest),
        environments=sorted({_environment(row) for row in rows if row.versions}),
        config_text=config_text,
        latex=latex,
    )


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with each row's `name`, and with one role for all cells of a student.

    Only its result tells that a sampler's student is mismatched, and so is an algorithm.
    """
    algorithms = table.loc[table["role"] == Role.ALGORITHM, "label"]
    is_unfinished_algorithm = table["label"].isin(algorithms) & (table["status"] != "ok")
    role = table["role"].mask(is_unfinished_algorithm, Role.ALGORITHM)
    return table.assign(name=display_names(table), role=role)


def _with_data(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows without a study's predictions, whose n may be a mere placeholder."""
    has_no_result = (table["status"] == "ok") & table[_RESULTS].isna().all(axis=1)
    drew_nothing = [isinstance(one, dict) and "samples" not in one for one in table["details"]]
    is_prediction = has_no_result & pd.Series(drew_nothing, table.index)
    return table if is_prediction.all() else table[~is_prediction]


def _problem_sentence(rows: pd.DataFrame) -> str:
    variance = _span(rows["noise_var"])
    if (rows["likelihood"] != "gaussian").any():
        laws = listed(rows["likelihood"].unique(), "or")
        noise = f"by the likelihood {laws}, whose noise has the squared scale {variance}"
    else:
        noise = f"with noise of variance {variance}" if rows["noise_var"].any() else "without noise"
    teachers = listed(_teachers(rows), "or")
    inputs = "inputs" if _has_given_teacher(rows) else "random inputs"
    return (
        f"{teachers[0].upper()}{teachers[1:]} labels {inputs} of dimension d = "
        f"{_span(rows['d'])}, {noise}, and a method must learn the teacher's function from n = "
        f"{_span(rows['n'])} of these samples."
    )


def _teachers(rows: pd.DataFrame) -> Iterator[str]:
    networks = rows[(rows["activation"] != "") & (rows["architecture"] == PERCEPTRON)]
    indexed = rows[rows["link"] != ""]
    if len(networks):
        units = f"k = {_span(networks['k'])} hidden units"
        if (networks["inner"] != "").any():
            widths = listed((inner or "none" for inner in networks["inner"].unique()), "or")
            units += f" in its last layer, inner layers of the widths {widths},"
        activations = listed(networks["activation"].unique(), "or")
        if networks["bias_sd"].any():
            units += ", which have biases,"
        if (networks["outputs"] > 1).any():
            units += f" and {_span(networks['outputs'])} outputs,"
        yield f"a teacher network with {units} and the activation {activations}"
    others = rows[rows["architecture"] != PERCEPTRON]
    for name, some in others.groupby("architecture", sort=False):
        if name == "attention":
            sizes = f"rank k = {_span(some['k'])} on sequences of {_span(some['tokens'])} tokens"
            yield f"an attention head of {sizes}"
        elif name == TRAINED:
            yield "a trained network"
        elif name == "gated":
            yield f"a gated layer of k = {_span(some['k'])} units"
        else:
            yield f"a teacher of the architecture {quoted(name)}"
    if len(indexed):
        links = listed(indexed["link"].unique(), "or")
        directions = f"k = {_span(indexed['k'])} of the input's directions"
        yield f"a teacher that applies the function {links} to {directions}"
    if len(networks) + len(others) + len(indexed) < len(rows):
        yield "a teacher from an added family of problems"


def _optimum_sentence(table: pd.DataFrame) -> str:
    if (table["status"] == "ok").all() and table["error"].isna().all():
        return (
            "This run measures how that learning goes, and not its error, so it has no optimum to "
            "compare with."
        )
    target = "that function on new inputs"
    if table["misclassification"].notna().any():
        target = "the mean label on new inputs, for classes -1 and 1"
        if (table["likelihood"] == "softmax").any():
            target += ", or from each of many classes' probabilities"
    elif (table["outputs"] > 1).any():
        target += ", averaged over the outputs"
    error = f"The method's error is its mean squared distance from {target}"
    least = "the least error that any method can reach"
    used = set(table.loc[table["status"] == "ok", "reference_kind"])
    ways = ", or else from ".join(source.how for kind, source in SOURCES.items() if kind in used)
    if ways and _has_given_teacher(table):
        return (
            f"{error}. The teacher is no draw from a prior, so what this page calls the optimum is "
            "only a reference, and bounds nothing: it is the error of a Bayesian student with the "
            "teacher's architecture, whose prior for a trained network is fitted to its layers."
        )
    if ways and not table["noise_var"].all():
        ways += ". Where labels have no noise it assumes a little, so the optimum may be lower"
    if not ways:
        return f"{error}; this run has no value for the optimum, {least}."
    return f"{error}, and the optimum is {least} on average; here it comes from {ways}."


def _has_given_teacher(table: pd.DataFrame) -> bool:
    return any((table[name] != "").any() for name in GIVEN_TEACHER if name in table)


def _other_settings(rows: pd.DataFrame) -> dict[str, str]:
    """Return the rest of the problem, which the opening sentences leave out."""
    titles = _SETTINGS | {name: name for name in own_columns(rows)}
    values = {
        title: [str(value) for value in rows[name].unique() if value != ""]
        for name, title in titles.items()
    }
    if rows["remove_linear"].any():
        removed = rows["remove_linear"].unique()
        values["The activation's linear part"] = ["removed" if flag else "kept" for flag in removed]
    seeds = rows.groupby(["label", "family", "n"])["seed"].nunique()
    values["Seeds at each size"] = [_span(seeds)]
    return {title: first_few(texts) for title, texts in values.items() if texts}


def _span(values: Iterable[float]) -> str:
    """Return one or two numbers in words, or else the least and the largest."""
    texts = [f"{value:,.10g}" for value in sorted(set(values))]
    return listed(texts, "or") if len(texts) < 3 else f"{texts[0]} to {texts[-1]}"


def _conditions(table: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield each optimum that a ratio divides by, and what it is conditional on."""
    divided = table.dropna(subset="ratio")
    optima = divided.groupby(["reference_kind", "reference_condition"], sort=False)
    for (kind, condition), labels in optima["reference_label"]:
        methods = listed(map(quoted, labels.unique()), "or")
        yield "The theory" if kind == "theory" else f"The optimum by {methods}", condition


def _environment(row: Row) -> str:
    used = (row.versions or {}) | {"device": row.device}
    return ", ".join(f"{name} {value}" for name, value in used.items() if value)
