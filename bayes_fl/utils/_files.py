"""Reading text as people save it, and writing files that are either whole or absent."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.utils._checks import InputError


def read_bytes(what: str, path: str | Path, limit: int) -> bytes:
    """A file of more than `limit` bytes is refused without being read whole."""
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(limit + 1)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the {what} {str(path)!r}: {reason}.") from error
    if len(raw) > limit:
        raise InputError(
            f"The {what} {str(path)!r} is larger than its limit of {limit / 1e6:,.1f} MB. Is it the right file?"
        )
    return raw


def read_text(what: str, path: str | Path, limit: int) -> str:
    """The file's text with \\n line ends, from UTF-8, UTF-16 or a Windows code page."""
    from bs4 import UnicodeDammit

    raw = read_bytes(what, path, limit)
    text = (
        UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    )
    if "\0" in text:
        raise InputError(
            f"The {what} {str(path)!r} is not a text file. Save it as plain text in UTF-8."
        )
    return io.StringIO(text, newline=None).read().removesuffix("\x1a")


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
    except OSError as error:
        raise OSError(
            error.errno, error.strerror, str(path)
        ) from error  # the temporary name would mean nothing
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Write text as UTF-8. A byte of a file's name that is no character is written as an escape."""
    raw = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with replacing(path) as temporary:
        temporary.write_bytes(raw)


def require_writable(path: Path) -> None:
    """Refuse before the work, rather than lose it afterwards."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a file's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not by `tempfile`, which tries billions of names in a folder that Windows denies (cpython#66305).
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
    """`value` as JSON values; what is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
