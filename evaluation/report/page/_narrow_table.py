"""A table that fits a phone: a name, one key number and flags, with further numbers where there is room."""

from typing import NamedTuple

from evaluation.report.wording import Flag
from evaluation.store import WARNING

MAX_LINES = 500  # of any one table; results.csv has every cell


class Line(NamedTuple):
    name: str
    values: dict[str, str]  # by column, the key one first
    flags: list[Flag]


class Block(NamedTuple):
    heading: str
    lines: list[Line]

    @property
    def shared_flags(self) -> list[Flag]:
        """Warnings that every line has, which would drown the others if each line repeated them."""
        first, *others = self.lines
        warnings = [flag for flag in first.flags if flag.level == WARNING]
        return [flag for flag in warnings if others and all(flag in line.flags for line in others)]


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

    @property
    def has_own_flags(self) -> bool:
        return any(
            set(line.flags) - set(block.shared_flags)
            for block in self.blocks
            for line in block.lines
        )
