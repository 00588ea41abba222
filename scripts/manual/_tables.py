"""What the style sheet needs in order to show a wide table as a card for each row."""

from docutils import nodes
from sphinx.application import Sphinx

_PHONE_CHARACTERS = 34  # that fit in one line of a table
_MANY_COLUMNS = 7


def prepare_for_phones(app: Sphinx, page: nodes.document, name: str) -> None:
    for table in page.findall(nodes.table):
        rows = [list(row.findall(nodes.entry)) for row in table.findall(nodes.row)]
        columns = list(zip(*rows, strict=True))
        if len(columns) >= _MANY_COLUMNS:
            table["classes"].append("many-columns")
        if sum(map(_width, columns)) > _PHONE_CHARACTERS:
            table["classes"].append("wide")
            if len(columns) > 2:  # a name and its meaning need no labels
                for column in columns:
                    _name_cells(*column)


def _width(column: tuple[nodes.entry, ...]) -> int:
    """Return the characters that a column takes, with one for its margins."""
    return 1 + max(len(cell.astext()) for cell in column)


def _name_cells(head: nodes.entry, *cells: nodes.entry) -> None:
    for cell in cells:
        if not cell.astext():
            cell["classes"].append("empty")
        elif head.astext():
            title = head.next_node(nodes.paragraph).deepcopy()
            cell.insert(0, nodes.inline("", "", *title.children, classes=["column-name"]))
