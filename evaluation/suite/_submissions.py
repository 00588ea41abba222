"""One method's errors on the benchmark's instances, by whichever way they came in."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

ONLY_THE_DATA = "only X and y"  # what a method was told, if its entrant says that it was no more
_SAYING_SO = (ONLY_THE_DATA.lower(), "nothing")


class InstanceResult(NamedTuple):
    error: float  # on the test inputs
    se: float  # from their finite number
    seconds: float | None = None  # by the clock on the wall
    wrong_scale: str | None = None  # a key of WRONG_SCALES
    cpu_seconds: float | None = None  # to fit and to predict, less compilation
    unit_seconds: float | None = None  # one unit of compute, on the same machine

    @property
    def compute(self) -> float | None:
        """The processor time in units, if both are known."""
        if self.cpu_seconds is None or not self.unit_seconds:
            return None
        return self.cpu_seconds / self.unit_seconds


@dataclass
class Submission:
    """One method's results.

    Attributes:
        told: What it knew of the problem beyond X and y, or None if it does not say.
        results: By the instance's key.
        faults: Sentences on why results are absent.
        hardware: That on which its seconds were measured.
        failed: The number of the instances on which it raised an error.
        about: What the method does, in a sentence or two.
    """

    name: str
    told: str | None = None
    results: dict[str, InstanceResult] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    hardware: str | None = None
    failed: int = 0
    about: str | None = None

    def __post_init__(self) -> None:
        self.name = one_line(self.name)
        self.told = join_told([one_line(self.told or "")])
        self.hardware = self.hardware and one_line(self.hardware)

    def stored(self) -> dict[str, Any]:
        """Return its entry in baselines.json."""
        return {name: value for name, value in vars(self).items() if name != "name"}

    @classmethod
    def from_stored(cls, name: str, stored: dict[str, Any]) -> "Submission":
        """Return the submission that has this entry in baselines.json."""
        results = {key: InstanceResult(*values) for key, values in stored["results"].items()}
        return replace(cls(name, **stored), results=results)


def one_line(text: str) -> str:
    """Return the text with one space for each run of white space and control characters."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def join_told(lists: Iterable[str | None]) -> str | None:
    """Return all that these lists with commas name as one such list, or None if all are silent."""
    things = dict.fromkeys(thing for text in filter(None, lists) for thing in text.split(", "))
    known = [thing for thing in things if thing.lower() not in _SAYING_SO]
    return ", ".join(known) or (ONLY_THE_DATA if things else None)


def declared(told: str | Iterable[str] | None) -> str | None:
    """Return an entrant's statement as text. An empty list says that it was told no more."""
    if told is None or isinstance(told, str):
        return told
    return ", ".join(told) or ONLY_THE_DATA


def failure_sentences(failures: Mapping[Any, list[str]]) -> list[str]:
    """Return a sentence for each error, given the names of the instances on which it was raised."""
    return [f"It failed on {', '.join(names)}. {error}" for error, names in failures.items()]
