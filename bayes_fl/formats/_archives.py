"""A checkpoint's container: an .npz archive of arrays, with a JSON header."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.formats._migration import FORMAT_VERSION
from bayes_fl.utils import replacing, require_version

_UNREADABLE = (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile)


class DamagedArchiveError(Exception):
    """The file is absent, cut short, or no archive of ours."""


def write_archive(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Replace the file only once the whole archive has been written."""
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays as they were stored. A later format is refused."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").item())
    except _UNREADABLE as error:
        raise DamagedArchiveError(path) from error
    require_version(path, header.get("format_version"), FORMAT_VERSION)
    return header, arrays
