"""What commands print: text or one JSON object on standard output, and doubts on standard error."""

import io
import json
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import typer

from bayes_fl.utils import InputError
from bayes_fl.verdict import Result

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
    """Make redirected output UTF-8, as our files are. A terminal escapes what it cannot show."""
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
    """Print a command's answer, in the form that was asked for."""
    print(json.dumps(values, allow_nan=False) if as_json else text)


def remark(text: str) -> None:
    """Print a line that is no part of the answer."""
    print(text, file=sys.stderr)


def emit_result(as_json: bool, result: Result, extra: Mapping[str, str] | None = None) -> None:
    """Print a result, as text with the `extra` lines. Beside JSON, its findings are remarks."""
    emit(as_json, result.summary(), result.describe(extra))
    if not as_json:
        return
    if not result.converged:
        remark("NOT CONVERGED: " + "; ".join(result.reasons))
    for warning in result.warnings:
        remark(f"Warning: {warning}.")


def resumable(checkpoint: Path | None) -> AbstractContextManager[None]:
    """Return a context that says on Ctrl-C how chains or a pass can continue."""
    if checkpoint:
        return _interruptible("The same command resumes from the checkpoint.")
    return _interruptible("With --checkpoint FILE, a run can resume.")


def resumable_cells() -> AbstractContextManager[None]:
    """Return a context that says on Ctrl-C how a sweep can continue."""
    return _interruptible("Finished cells are stored; the same command resumes.")


@contextmanager
def _interruptible(advice: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        remark(f"Interrupted. {advice}")
        raise typer.Exit(130) from None
