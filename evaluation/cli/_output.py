"""What every command prints: text or one JSON object on standard output, and its doubts on standard error."""

import io
import json
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_fl.utils import InputError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_FORMAT_OF_SUFFIX = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
}


def print_any_text() -> None:
    """Make redirected output UTF-8, as all our files are. A terminal escapes what it cannot show."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def format_of(out: Path | None, formats: Collection[str]) -> str:
    """Return the one of `formats` that the file's suffix names, or `markdown` without a suffix."""
    if out is None or not out.suffix:
        return "markdown"
    known = {suffix: form for suffix, form in _FORMAT_OF_SUFFIX.items() if form in formats}
    if out.suffix.lower() not in known:
        raise InputError(
            f"The suffix of {out} names none of the formats {', '.join(formats)}. "
            f"Use one of {', '.join(known)}, or give --format."
        )
    return known[out.suffix.lower()]


def emit(as_json: bool, values: dict[str, Any], text: str) -> None:
    print(json.dumps(values, allow_nan=False) if as_json else text)


def emit_result(as_json: bool, result: Any, text: str) -> None:
    emit(as_json, result.summary(), text)
    if as_json and not result.converged:
        print("NOT CONVERGED: " + "; ".join(result.reasons), file=sys.stderr)
    for warning in getattr(result, "warnings", ()) if as_json else ():
        print(f"Warning: {warning}.", file=sys.stderr)


@contextmanager
def resumable(checkpoint: Path | None) -> Iterator[None]:
    """Say on Ctrl-C how a run of chains can continue."""
    try:
        yield
    except KeyboardInterrupt:
        advice = (
            "The same command resumes from the checkpoint."
            if checkpoint
            else "With --checkpoint FILE, a run can resume."
        )
        print(f"Interrupted. {advice}", file=sys.stderr)
        raise typer.Exit(130) from None


@contextmanager
def resumable_cells() -> Iterator[None]:
    """The same for a sweep."""
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Finished cells are stored; the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
