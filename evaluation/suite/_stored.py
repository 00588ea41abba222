"""The computed files that ship with the benchmark. Scripts write them, and everything else only reads."""

import json
from pathlib import Path
from typing import Any

from bayes_fl.utils import require_version, write_atomically

REFERENCES = Path(__file__).with_name("references.json")
BASELINES = Path(__file__).with_name("baselines.json")
_FORMAT_VERSION = 1


def read_stored(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    require_version(path, content["format_version"], _FORMAT_VERSION)
    return content["entries"]


def write_stored(path: Path, entries: dict[str, Any]) -> None:
    """One entry to a line, so that a change shows as one."""
    lines = ",\n".join(
        f" {json.dumps(name)}: {json.dumps(entry, allow_nan=False)}"
        for name, entry in entries.items()
    )
    write_atomically(path, f'{{"format_version": {_FORMAT_VERSION}, "entries": {{\n{lines}\n}}}}\n')
