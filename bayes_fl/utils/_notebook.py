"""A result as a small table, for a notebook."""

from collections.abc import Iterable, Mapping
from html import escape

_CELL = 'style="text-align: left"'


def notebook_table(
    title: str, lines: Mapping[str, str], warnings: Iterable[str] = (), reasons: Iterable[str] | None = None
) -> str:
    """HTML in the notebook's own style. `reasons` are those of a failed verdict, or None if there is no verdict."""
    rows = list(lines.items())
    if reasons is not None:
        rows.append(("verdict", f"NOT CONVERGED: {failed}" if (failed := "; ".join(reasons)) else "converged"))
    rows += [("warning", warning) for warning in warnings]
    body = "".join(f"<tr><th {_CELL}>{escape(name)}</th><td {_CELL}>{escape(text)}</td></tr>" for name, text in rows)
    return f'<table style="max-width: 45em"><tr><th colspan="2" {_CELL}>{escape(title)}</th></tr>{body}</table>'


def with_interval(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.4g}, 90% interval {interval[0]:.4g} to {interval[1]:.4g}"
