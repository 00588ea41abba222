"""The words that tables, figures and the page share: escaped text, numbers, lists and names."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from evaluation.store import PROBLEM_COLUMNS, SOURCES, Role, own_columns, start_named

_MOST_LISTED = 4
_UNSEEN = "\u200b"  # Matplotlib leaves a label out of its legend if an underscore comes first
_FORMULA = re.compile(r"(?<!\\)\$(.*?)\$")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",  # a row's `\\` would read on into a bracket
        "]": "{]}",
    }
)
# An underscore within a word, and an ampersand that begins no entity, mean nothing in CommonMark.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
_TITLES = {
    "d": "$d={}$",
    "k": "$k={}$",
    "noise_var": "noise variance {}",
    "activation": "{}",
    "link": "{}",
    "readout": "readouts {}",
    "rows": "{} rows",
    "inputs": "inputs {}",
    "likelihood": "likelihood {}",
    "inner": "inner layers {}",
    "architecture": "{}",
    "bias_sd": "biases of sd {}",
}


def for_latex(text: str) -> str:
    """Return LaTeX that prints the text as it was typed."""
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def for_markdown(text: str) -> str:
    """Return Markdown that shows the text as it was typed, on one line."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def literal(text: object) -> str:
    """Return a label that Matplotlib draws as typed, also beside a formula or with `usetex`."""
    from matplotlib import rcParams

    if rcParams["text.usetex"]:
        return for_latex(str(text))
    escaped = str(text).replace("$", r"\$")
    return _UNSEEN + escaped if escaped.startswith("_") else escaped


def as_typed(label: str) -> str:
    """Return a figure's label as plain text. `literal` is undone, and formulas lose markup."""
    parts = _FORMULA.split(label)  # text and formulas by turns
    parts[::2] = [part.replace(r"\$", "$").replace(_UNSEEN, "") for part in parts[::2]]
    parts[1::2] = [re.sub(r"\\mathrm|[\\{}]", "", part.replace(r"\,", " ")) for part in parts[1::2]]
    return "".join(parts).replace("\n", " ")


def wrapped(label: str, width: int) -> str:
    """Return the label in at most four lines. They break only at spaces, which formulas lack."""
    shortened = re.sub(r"([^\s$\\{}]{57})[^\s$\\{}]{4,}", r"\1...", label)
    return textwrap.fill(
        shortened,
        max(width, 12),
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=4,
        placeholder=" ...",
    )


def with_error(mean: float, se: float = 0.0, latex: bool = False) -> str:
    """Return a mean with its standard error, or an empty text if the mean is missing.

    Both end at the error's first digit, or at its second if the first is 1 or 2. A mean alone has
    three digits.
    """
    if pd.isna(mean):
        return ""
    if pd.isna(se) or se < 1e-7 * abs(mean):  # equal values can differ by rounding
        se = 0.0
    size = max(abs(mean), se)
    power = math.floor(math.log10(size)) if 0 < size < math.inf else 0
    exponent = 0 if -5 <= power < 7 else power
    if se:
        decimals = -math.floor(math.log10(se / 3))
    elif float(mean).is_integer() and not exponent:
        decimals = 0
    else:
        decimals = 2 - power

    def digits(value: float) -> str:
        return f"{round(value, decimals) / 10.0**exponent:z.{max(0, decimals + exponent)}f}"

    text = digits(mean)
    if se:
        text += (r" \pm " if latex else " \u00b1 ") + digits(se)
    if exponent:
        text = f"({text})" if se else text
        text += rf" \times 10^{{{exponent}}}" if latex else f"e{exponent}"
    return f"${text}$" if latex else text


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    """Return the items as `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def with_commas(*parts: str) -> str:
    """Return those parts that are not empty, with commas between them."""
    return ", ".join(filter(None, parts))


def first_few(texts: Sequence[str]) -> str:
    """Return the first texts with semicolons between them, and a count of the rest."""
    more = len(texts) - _MOST_LISTED
    return "; ".join(texts[:_MOST_LISTED]) + (f"; and {more} more" if more > 0 else "")


def quoted(label: object) -> str:
    """Return a label in quotation marks, since it may hold commas or read like a phrase."""
    return f"\u201c{label}\u201d"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def sizes_text(sizes: Iterable[int]) -> str:
    return "n = " + listed(f"{n:,}" for n in sorted(set(sizes)))


def optimum_name(rows: pd.DataFrame) -> str:
    """Return which optima these rows' ratios divide by, as in `sampled or TAP`."""
    used = set(rows["reference_kind"])
    return " or ".join(source.name for kind, source in SOURCES.items() if kind in used)


def varying_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns, apart from n and the seed, that tell the table's problems apart."""
    return [name for name in (*PROBLEM_COLUMNS, *own_columns(table)) if table[name].nunique() > 1]


def instance_names(table: pd.DataFrame) -> list[str]:
    """Return for each row what tells its instance from the table's others, as plain text."""
    columns = ["n", *varying_columns(table)]
    rows = table[[*columns, "seed"]].to_dict("records")
    return [f"{problem_name(row, columns)}, seed {row['seed']}" for row in rows]


def problem_name(row: Any, columns: Sequence[str]) -> str:
    """Return a mapping's values in these columns, as plain text."""
    values = {name: row.get(name) for name in columns}  # a problem of another family lacks some
    return ", ".join(
        f"{name} = {value}" for name, value in values.items() if pd.notna(value) and value != ""
    )


def problem_title(row: pd.Series, columns: list[str]) -> str:
    """Return the row's values in these columns, as a title for Matplotlib."""
    return with_commas(*(_title_part(column, row[column]) for column in columns))


def _title_part(column: str, value: Any) -> str:
    if value == "" or (column, value) == ("tokens", 0):
        return "no inner layer" if column == "inner" else ""
    if column in ("outputs", "tokens"):
        return counted(int(value), column.removesuffix("s"))
    if column == "remove_linear":
        return "without the linear part" if value else "with the linear part"
    text = literal(re.sub(r"^file:.*[/\\]", "file:", str(value)))
    if column == "readout" and text.startswith("power:"):
        return rf"$\beta={text.removeprefix('power:')}$"
    return _TITLES[column].format(text) if column in _TITLES else f"{literal(column)} = {text}"


def display_names(table: pd.DataFrame, for_figure: bool = False) -> list[str]:
    """Return each row's label, with the chains' start and any approximation in brackets."""
    collapsed = set(table.loc[table["approximate"].eq(True), "label"])
    mismatched = set(table.loc[table["mismatched"].eq(True), "label"])

    def name(label: str, start_name: object, role: Role) -> str:
        start = start_named(start_name)
        notes = [
            start.name if start else "",
            "states from the teacher" if role == Role.TAP else "",
            "not Bayes-optimal" if label in mismatched else "",
            "tail collapsed" if label in collapsed else "",
        ]
        note = "; ".join(filter(None, notes))
        if for_figure:
            label = _label_for_figure(label)
            note = literal(note).replace("k_c", "$k_c$")
        return f"{label} ({note})" if note else label

    # A user's estimator may have a setting `start` too, but it has no verdict.
    has_chains = (
        table["converged"].notna() | (table["role"] == Role.SAMPLED) | (table["start"] == "random")
    )
    return list(map(name, table["label"], table["start"].where(has_chains), table["role"]))


def _label_for_figure(label: str) -> str:
    """Return the label as typed, but with a width `k` or `k_c` as a formula."""
    parts = re.split(r"(?<= width=)(k_c|k)(?= |$)", label)  # text and widths by turns
    return "".join(f"${part}$" if index % 2 else literal(part) for index, part in enumerate(parts))
