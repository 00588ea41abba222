"""Keeping the results of long runs, so that a script can be stopped and continued."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayes_fl.utils import digest, write_atomically


def cached(folder: Path | None, settings: dict[str, Any], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What `compute` returns, or returned for the same settings. The key leaves out the code's version."""
    if folder is None:
        return compute()
    path = folder / f"{digest(settings)}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(compute()))
    return json.loads(path.read_text())
