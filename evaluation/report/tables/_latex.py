"""LaTeX tables that fit the text of a page, and need only the package booktabs."""

import re
from string import ascii_lowercase
from typing import NamedTuple

import pandas as pd

from evaluation.report.wording import for_latex

# In points.
_PAGE = 340  # a little under the text of the class `article`, since widths here are estimates
_LETTER = 5.0  # a digit at the normal size, which is also more than the mean letter
_NARROWEST = 60  # a column of names


class _Size(NamedTuple):
    command: str
    scale: float
    gap: int  # between two columns


_SIZES = (
    _Size(r"\normalsize", 1, 12),
    _Size(r"\small", 0.925, 8),
    _Size(r"\footnotesize", 0.85, 6),
)


class Section(NamedTuple):
    heading: str  # LaTeX
    names: list[str]  # as typed
    cells: list[list[str]]  # LaTeX, for each name
    remarks: list[str]  # as typed, for each name


def paper_tabular(heads: list[str], sections: list[Section], footer: str) -> str:
    """The type shrinks, and then the names wrap, until it fits. Remarks become footnotes."""
    marks = _marks([remark for section in sections for remark in section.remarks])
    numbers = [heads[1:], *(cells for section in sections for cells in section.cells)]
    widths = [max(map(_width, column)) for column in zip(*numbers, strict=True)]
    longest = _LETTER + max(
        _width(name) for section in sections for name in [heads[0], *section.names]
    )
    for size in _SIZES:
        taken = size.scale * sum(widths) + size.gap * len(widths)
        needed = size.scale * longest
        if _PAGE - taken >= min(needed, 2 * _NARROWEST):
            break
    heading = size.scale * max(_width(section.heading) for section in sections)
    first = max(min(max(needed, heading - taken), _PAGE - taken), min(needed, _NARROWEST))

    whole = f"@{{}}p{{{int(0.95 * (first + taken))}pt}}@{{}}"

    def across(text: str) -> str:
        return rf"\multicolumn{{{len(heads)}}}{{{whole}}}{{\raggedright {text}}} \\"

    lines = [_row(heads)]
    for section in sections:
        lines += [r"\midrule", across(section.heading)]
        for name, cells, remark in zip(section.names, section.cells, section.remarks, strict=True):
            mark = rf"\textsuperscript{{{marks[remark]}}}" if remark else ""
            lines.append(
                _row(
                    [
                        rf"\raggedright {for_latex(name)}{mark}"
                        if cells
                        else for_latex(name) + mark,
                        *cells,
                    ]
                )
            )
    notes = [
        footer,
        *(rf"\textsuperscript{{{mark}}}{for_latex(remark)}." for remark, mark in marks.items()),
    ]
    lines += [r"\bottomrule", *(across(rf"\footnotesize {note}") for note in notes)]
    return _tabular(f"p{{{int(first)}pt}}" + "r" * len(widths), lines, size)


def plain_tabular(table: pd.DataFrame) -> str:
    """A table of text. If it is too wide, the type shrinks, and then its headings and its widest column wrap."""
    head, *body = (
        [for_latex(str(text)) for text in row] for row in [table.columns, *table.to_numpy()]
    )
    columns = list(zip(head, *body, strict=True))
    natural = [max(map(_width, column)) for column in columns]
    size = next((size for size in _SIZES if _total(natural, size) <= _PAGE), _SIZES[-1])
    widths = natural
    if _total(natural, size) > _PAGE:
        widths = [max(map(_width, ["", *heading.split(), *cells])) for heading, *cells in columns]
        excess = max(0, _total(widths, size) - _PAGE) / size.scale
        if (widest := max(widths)) > _NARROWEST:
            widths[widths.index(widest)] = max(_NARROWEST, widest - excess)

    def fitted(text: str, width: float) -> str:
        if _width(text) <= width:
            return text
        return rf"\parbox[t]{{{int(size.scale * width)}pt}}{{\raggedright {text}\strut}}"

    first, *others = (_row(list(map(fitted, row, widths))) for row in [head, *body])
    return _tabular("l" * len(head), [first, r"\midrule", *others, r"\bottomrule"], size)


def _total(widths: list[float], size: _Size) -> float:
    return size.scale * sum(widths) + size.gap * (len(widths) - 1)


def _marks(remarks: list[str]) -> dict[str, str]:
    distinct = list(dict.fromkeys(filter(None, remarks)))
    letters = (
        ascii_lowercase if len(distinct) <= len(ascii_lowercase) else range(1, len(distinct) + 1)
    )
    return {remark: str(letter) for remark, letter in zip(distinct, letters, strict=False)}


def _width(text: str) -> float:
    """At the normal size, and a little too much rather than too little."""
    spaced_signs = len(re.findall(r"\\pm|\\times|=", text))
    printed = re.sub(r"\\[a-zA-Z]+|[${}^_\\]", "", re.sub(r" ?\\(pm|times) ?", "", text))
    thin = sum(printed.count(sign) for sign in ".,() ilt")
    wide = len(re.findall("[A-Zmw%-]", printed))
    return _LETTER * (len(printed) - 0.35 * thin + 0.6 * wide + 2.5 * spaced_signs)


def _row(cells: list[str]) -> str:
    line = " & ".join(cells)
    guard = (
        "{}" if line.lstrip().startswith("*") else ""
    )  # the row above would take the star as its own
    return guard + line + r" \\"


def _tabular(columns: str, lines: list[str], size: _Size) -> str:
    lines = [
        re.sub(r"\s*[\r\n]\s*", " ", line) for line in lines
    ]  # a blank line in a cell is an error
    text = "\n".join(
        [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", *lines, r"\end{tabular}"]
    )
    if size != _SIZES[0]:
        text = rf"{{{size.command}\setlength{{\tabcolsep}}{{{size.gap // 2}pt}}{text}}}"
    return text + "\n"
