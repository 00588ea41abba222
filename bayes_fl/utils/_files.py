"""Reading a user's file, and writing files that are either whole or absent."""

import csv
import io
import json
import os
import re
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.utils._checks import InputError

# A damaged header can ask for any amount of memory, and ~nobody raises RuntimeError.
_FAULTS = (OSError, ValueError, EOFError, MemoryError, RuntimeError, csv.Error, zipfile.BadZipFile)


@contextmanager
def reading(what: str, path: str | Path, form: str = "") -> Iterator[Path]:
    """Yield the path with ~ expanded. A fault in the block becomes an error that names the file.

    `what` is the file's role, such as "config", and `form` is a phrase such as " as a table".
    """
    try:
        yield Path(path).expanduser()
    except _FAULTS as error:
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        end = "" if reason.endswith((".", "?")) else "."
        raise InputError(f"Cannot read the {what} {str(path)!r}{form}: {reason}{end}") from error


def file_setting(value: Any) -> Any:
    """Return `file:PATH` for a path, or for a text that ends in a suffix. Return all else as is."""
    if isinstance(value, os.PathLike):
        return f"file:{os.fspath(value)}"
    if not isinstance(value, str):
        return value
    text = value.strip()
    kind, colon, path = (part.strip() for part in text.partition(":"))
    if colon and kind.lower() in ("file", "spectrum"):
        return f"{kind.lower()}:{path}"
    return f"file:{text}" if re.search(r"\.[A-Za-z][A-Za-z0-9]+$", text) else text


def read_bytes(what: str, path: str | Path, limit: int) -> bytes:
    """Return the file's content. More than `limit` bytes are refused without being read."""
    with reading(what, path) as found, found.open("rb") as file:
        content = file.read(limit + 1)
        if len(content) > limit:
            raise InputError(
                f"it is larger than its limit of {limit / 1e6:,.1f} MB. Is it the right file?"
            )
    return content


def read_text(what: str, path: str | Path, limit: int) -> str:
    """Return the text of a file in UTF-8 or UTF-16, with \\n as its line ends.

    A file in a code page is refused, since nothing in it says which letters its bytes stand for.
    """
    content = read_bytes(what, path, limit)
    advice = "Save it as plain text in UTF-8, which Excel calls CSV UTF-8."
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = len(content[: error.end].splitlines())
        raise InputError(
            f"The {what} {str(path)!r} is not in UTF-8, so a character in line {line} is "
            f"ambiguous. {advice}"
        ) from None
    if "\0" in text:
        raise InputError(f"The {what} {str(path)!r} is not a text file. {advice}")
    return io.StringIO(text, newline=None).read().removesuffix("\x1a")  # DOS ends a file with it


def _temporary_name(path: Path) -> Path:
    """Return a new hidden name beside `path`."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary name, which replaces `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_name(path)
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        os.replace(temporary, path)
    except OSError as error:  # its message would name the temporary file
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8. A byte of a file's name that is no character is escaped."""
    raw = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with replacing(path) as temporary:
        temporary.write_bytes(raw)


def require_writable(path: Path) -> None:
    """Refuse a file that cannot be written, before the work that would be lost with it."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a file's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # `tempfile` would try billions of names in a folder that Windows denies (cpython#66305).
        probe = _temporary_name(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def require_version(path: str | Path, found: object, latest: int) -> None:
    """Refuse a file whose format version is not one from 1 to the `latest`."""
    if found not in range(1, latest + 1):
        raise InputError(
            f"{path} has format version {found}, and this release of bayes-fl reads versions up to "
            f"{latest}. Upgrade bayes-fl to open it."
        )


def plain(value: Any) -> Any:
    """Return the value as JSON values. What is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
