"""A table of text in Markdown."""

import io
from collections.abc import Container, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from evaluation.report.wording import for_markdown


def markdown_table(columns: Mapping[str, Sequence[str]], numbers: Container[str]) -> str:
    """`columns` are by their headings, and those among `numbers` are aligned to the right."""
    heads = [
        Column(_cell(head), justify="right" if head in numbers else "left") for head in columns
    ]
    grid = Table(*heads, box=box.MARKDOWN)
    for row in zip(*columns.values(), strict=True):
        grid.add_row(*(_cell(text) for text in row))
    written = io.StringIO()
    Console(file=written, width=10**6, color_system=None, force_jupyter=False).print(grid)
    return written.getvalue().strip() + "\n"


def _cell(text: str) -> Text:
    """Return the text on one line, since a line break would end its row."""
    return Text(for_markdown(" ".join(text.split())))
