"""One method's errors on the benchmark's instances, by whichever way they came in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Result(NamedTuple):
    error: float  # on the test inputs
    se: float  # from their finite number
    seconds: float | None = None
    wrong_scale: str | None = None  # a key of WRONG_SCALES


@dataclass
class Submission:
    name: str
    told: str | None = None  # what it knew of the problem beyond X and y; None if it does not say
    results: dict[str, Result] = field(default_factory=dict)  # by the instance's key
    faults: list[str] = field(default_factory=list)  # why results are absent, in sentences
    settings: dict[str, Any] = field(default_factory=dict)
    hardware: str | None = None  # on which its seconds were measured
    failed: int = 0  # cells of the harness

    def __post_init__(self) -> None:
        self.name = one_line(self.name)
        self.told = self.told and one_line(self.told)
        self.hardware = self.hardware and one_line(self.hardware)

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "name"}

    @classmethod
    def from_stored(cls, name: str, stored: dict[str, Any]) -> "Submission":
        results = {key: Result(*values) for key, values in stored["results"].items()}
        return replace(cls(name, **stored), results=results)


def one_line(text: str) -> str:
    """Return the text with one space for each run of white space and control characters."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def join_told(lists: Iterable[str | None]) -> str:
    """All that several fits were told, in the form in which each says it."""
    things = dict.fromkeys(thing for text in filter(None, lists) for thing in text.split(", "))
    return ", ".join(thing for thing in things if thing != "nothing") or "nothing"
