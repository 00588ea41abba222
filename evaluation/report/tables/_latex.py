"""LaTeX tables that fit the text of a page, and need only the package booktabs.

pandas writes them. This module chooses the size of the type and the widths of the columns, from an
estimate of how wide each text prints.
"""

import re
from string import ascii_lowercase
from typing import NamedTuple

import pandas as pd

from evaluation.report.wording import for_latex

# In points.
_PAGE = 340  # a little under the text of the class `article`, since widths here are estimates
_LETTER = 5.0  # a digit at the normal size, which is also more than the mean letter
_NARROWEST = 60  # a column of names

_SPANNED = r"\spanned"  # stands for a cell that the one on its left reaches across


class _TypeSize(NamedTuple):
    command: str
    scale: float
    gap: int  # between two columns


_SIZES = (
    _TypeSize(r"\normalsize", scale=1, gap=12),
    _TypeSize(r"\small", scale=0.925, gap=8),
    _TypeSize(r"\footnotesize", scale=0.85, gap=6),
)


def paper_tabular(lines: pd.DataFrame, numbers: pd.DataFrame, footer: str) -> str:
    """Return a table in sections. The type shrinks, and then the names wrap, until it fits.

    Args:
        lines: For each row, the `heading` of its section in LaTeX, and its `name` and its `remarks`
            as typed. The remarks become footnotes.
        numbers: The other columns, in LaTeX.
        footer: The first line below the table, in LaTeX.
    """
    widths = [max(map(_width, [head, *numbers[head]])) for head in numbers]
    longest = _LETTER + max(map(_width, ["method", *lines["name"]]))
    for size in _SIZES:
        taken = size.scale * sum(widths) + size.gap * len(widths)
        needed = size.scale * longest
        if _PAGE - taken >= min(needed, 2 * _NARROWEST):
            break
    widest_heading = size.scale * max(map(_width, lines["heading"]))
    wanted = max(needed, widest_heading - taken)
    name_width = max(min(wanted, _PAGE - taken), min(needed, _NARROWEST))

    def across(text: str) -> str:
        paragraph = f"@{{}}p{{{int(0.95 * (name_width + taken))}pt}}@{{}}"
        return rf"\multicolumn{{{1 + len(widths)}}}{{{paragraph}}}{{\raggedright {text}}}"

    marks = _footnote_marks(lines["remarks"])
    body: list[list[str]] = []
    for heading, section in lines.groupby("heading", sort=False):
        rule = "\\midrule\n" if body else ""
        body.append([rule + across(_one_line(heading)), *[_SPANNED] * len(widths)])
        for line in section.itertuples():
            name = _cell(line.name) + marks.get(line.remarks, "")
            # In a row's last cell, \raggedright would take the meaning from its `\\`.
            body.append([rf"\raggedright {name}" if widths else name, *numbers.loc[line.Index]])
    notes = [footer, *(f"{mark}{for_latex(remark)}." for remark, mark in marks.items())]
    below = "".join(across(rf"\footnotesize {note}") + " \\\\\n" for note in notes)
    table = pd.DataFrame(body, columns=["method", *numbers])
    return _tabular(table, f"p{{{int(name_width)}pt}}" + "r" * len(widths), size, below)


def plain_tabular(table: pd.DataFrame) -> str:
    """Return a table of text. The type shrinks, and then the headings and one column wrap."""
    columns = [[_cell(str(text)) for text in (head, *table[head])] for head in table]
    widths = [max(map(_width, column)) for column in columns]

    def excess(size: _TypeSize) -> float:
        return size.scale * sum(widths) + size.gap * (len(widths) - 1) - _PAGE

    size = next((size for size in _SIZES if excess(size) <= 0), _SIZES[-1])
    if excess(size) > 0:
        widths = [max(map(_width, ["", *head.split(), *cells])) for head, *cells in columns]
        widest = max(widths)
        if widest > _NARROWEST:
            narrowed = widest - max(0, excess(size)) / size.scale
            widths[widths.index(widest)] = max(_NARROWEST, narrowed)

    def fitted(text: str, width: float) -> str:
        if _width(text) <= width:
            return text
        return rf"\parbox[t]{{{int(size.scale * width)}pt}}{{\raggedright {text}\strut}}"

    heads, *body = (list(map(fitted, row, widths)) for row in zip(*columns, strict=True))
    return _tabular(pd.DataFrame(body, columns=heads), "l" * len(heads), size)


def _tabular(table: pd.DataFrame, column_format: str, size: _TypeSize, below: str = "") -> str:
    """Return the LaTeX of a table whose cells are LaTeX, with the rows `below` its last rule."""
    text = table.style.hide().to_latex(column_format=f"@{{}}{column_format}@{{}}", hrules=True)
    text = text.replace(f" & {_SPANNED}", "").replace(r"\end{tabular}", below + r"\end{tabular}")
    if size == _SIZES[0]:
        return text
    return rf"{{{size.command}\setlength{{\tabcolsep}}{{{size.gap // 2}pt}}{text.strip()}}}" + "\n"


def _cell(text: str) -> str:
    """Return a text as one cell. A star is guarded, since the row above would take it."""
    escaped = _one_line(for_latex(text))
    return "{}" + escaped if escaped.startswith("*") else escaped


def _one_line(text: str) -> str:
    """Return the text without line breaks, since a blank line in a cell is an error."""
    return " ".join(text.split())


def _footnote_marks(remarks: pd.Series) -> dict[str, str]:
    """Return a raised letter for each distinct remark, or a number if the letters run out."""
    distinct = [remark for remark in remarks.unique() if remark]
    has_letters = len(distinct) <= len(ascii_lowercase)
    return {
        remark: rf"\textsuperscript{{{ascii_lowercase[index] if has_letters else index + 1}}}"
        for index, remark in enumerate(distinct)
    }


def _width(text: str) -> float:
    """Return the points that LaTeX prints at the normal size, rather too many than too few."""
    spaced_signs = len(re.findall(r"\\pm|\\times|=", text))
    printed = re.sub(r"\\[a-zA-Z]+|[${}^_\\]", "", re.sub(r" ?\\(pm|times) ?", "", text))
    thin = len(re.findall("[.,() ilt]", printed))
    wide = len(re.findall("[A-Zmw%-]", printed))
    return _LETTER * (len(printed) - 0.35 * thin + 0.6 * wide + 2.5 * spaced_signs)
