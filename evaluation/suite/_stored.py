"""The files of references and of our entries. Each maps names to JSON values."""

import json
from pathlib import Path
from typing import Any

from bayes_fl.utils import require_version, write_atomically

# Scripts write these two files, and everything else only reads them.
REFERENCES = Path(__file__).with_name("references.json")
BASELINES = Path(__file__).with_name("baselines.json")
_FORMAT_VERSION = 1


def read_stored(path: Path) -> dict[str, Any]:
    """Return the entries of a file like `REFERENCES` or `BASELINES`."""
    content = json.loads(path.read_bytes())
    require_version(path, content["format_version"], _FORMAT_VERSION)
    return content["entries"]


def write_stored(path: Path, entries: dict[str, Any]) -> None:
    """Write such a file with one entry to a line, so that a change shows as one."""
    lines = ",\n".join(
        f" {json.dumps(name)}: {json.dumps(entry, allow_nan=False)}"
        for name, entry in entries.items()
    )
    write_atomically(path, f'{{"format_version": {_FORMAT_VERSION}, "entries": {{\n{lines}\n}}}}\n')
