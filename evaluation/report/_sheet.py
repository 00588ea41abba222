"""A table that fits a phone: a name, one key number and flags, with further numbers where there is room."""

from typing import NamedTuple

from evaluation.report._flags import Flag

MAX_LINES = 500  # of any one table; results.csv has every cell


class Line(NamedTuple):
    name: str
    values: dict[str, str]  # by column, the key one first
    flags: list[Flag]


class Block(NamedTuple):
    heading: str
    lines: list[Line]


class Sheet(NamedTuple):
    title: str
    subject: str  # heads the names
    blocks: list[Block]

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block.lines]

    @property
    def columns(self) -> list[str]:
        """Those that have any value."""
        names = dict.fromkeys(name for line in self.lines for name in line.values)
        return [name for name in names if any(line.values.get(name) for line in self.lines)]
