"""What every result has: a verdict, a summary, and one table for the terminal and the notebook."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from html import escape
from typing import Any, ClassVar

from bayes_fl.utils import plain
from bayes_fl.verdict._verdict import Verdict

_CELL = 'style="text-align: left"'
_MOST_LISTED = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The base of all results. A subclass adds its fields, its `_title` and its `_lines`.

    Attributes:
        verdict: The findings of its checks, each with a level, a code, a sentence and advice.
    """

    verdict: Verdict = field(default_factory=Verdict)

    _in_repr: ClassVar[tuple[str, ...]] = ()
    _shows_verdict: ClassVar[bool] = True  # false for a result that no check can fail

    @property
    def converged(self) -> bool:
        """Whether every check passed, so that the result can be quoted."""
        return self.verdict.converged

    @property
    def reasons(self) -> tuple[str, ...]:
        """A sentence for each check that failed."""
        return self.verdict.reasons

    @property
    def failed_checks(self) -> tuple[str, ...]:
        """The stable code of each of the `reasons`."""
        return self.verdict.fields()["failed_checks"]

    @property
    def warnings(self) -> tuple[str, ...]:
        """A sentence for each doubt that does not fail the verdict."""
        return self.verdict.warnings

    @property
    def warning_codes(self) -> tuple[str, ...]:
        """The stable code of each of the `warnings`."""
        return self.verdict.fields()["warning_codes"]

    def summary(self) -> dict[str, Any]:
        """Return the public attributes as JSON values. What is not finite becomes None."""
        names = [one.name for one in fields(self) if not one.name.startswith("_")]
        values = {name: getattr(self, name) for name in names if name != "verdict"}
        return plain(values | self.verdict.fields())

    def describe(self, extra: Mapping[str, str] | None = None) -> str:
        """Return the text that the command prints, with the `extra` lines after its own."""
        lines = self._lines() | dict(extra or {})
        if self._shows_verdict:
            lines["verdict"] = "converged" if self.converged else "NOT CONVERGED"
        reasons = [f"  - {reason}" for reason in self.reasons]
        warnings = [f"Warning: {warning}." for warning in self.warnings]
        return "\n".join([aligned(lines), *reasons, *warnings])

    def _title(self) -> str:
        """Return the heading of its table in a notebook."""
        raise NotImplementedError

    def _lines(self) -> dict[str, str]:
        """Return what a reader should see, as a name and a text for each line."""
        raise NotImplementedError

    def _verdict_text(self) -> str:
        """Return the verdict in one line, as a notebook and a file show it."""
        return "converged" if self.converged else "NOT CONVERGED: " + "; ".join(self.reasons)

    def _repr_html_(self) -> str:
        lines = self._lines()
        if self._shows_verdict:
            lines["verdict"] = self._verdict_text()
        return notebook_table(self._title(), lines, self.warnings)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._in_repr)
        return f"{type(self).__name__}({shown})"


def aligned(lines: Mapping[str, str]) -> str:
    """Return the lines as two columns of text."""
    width = max(map(len, lines))
    return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items())


def notebook_table(title: str, lines: Mapping[str, str], warnings: Iterable[str] = ()) -> str:
    """Return the lines as an HTML table in the notebook's own style."""
    rows = [*lines.items(), *(("warning", warning) for warning in warnings)]
    head = f'<tr><th colspan="2" {_CELL}>{escape(title)}</th></tr>'
    body = "".join(
        f"<tr><th {_CELL}>{escape(name)}</th><td {_CELL}>{escape(text)}</td></tr>"
        for name, text in rows
    )
    return f'<table style="max-width: 45em">{head}{body}</table>'


def interval_text(ends: tuple[float, float]) -> str:
    """Return an interval as `0.1 to 0.2`."""
    return f"{ends[0]:.4g} to {ends[1]:.4g}"


def with_interval(value: float, ends: tuple[float, float]) -> str:
    """Return a value with its 90% interval."""
    return f"{value:.5g}, 90% interval {interval_text(ends)}"


def overlaps_text(overlaps: Iterable[float]) -> str:
    """Return the overlaps in one line, without the middle of a long list."""
    texts = [f"{overlap:.3f}" for overlap in overlaps]
    if len(texts) > _MOST_LISTED:
        texts = [*texts[:7], "...", *texts[-2:]]
    return " ".join(texts) or "none"
