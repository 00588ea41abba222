"""The measurements as they are kept in the repository: one JSON file each."""

import json
from dataclasses import asdict
from typing import Any

from bayes_fl.utils import plain, require_version, write_atomically
from scripts.common.timing import describe_machine
from scripts.figures import Figures
from scripts.provenance import ROOT, code_hash, commit, script_of

_FORMAT_VERSION = 1
_FOLDER = ROOT / "scripts/stored"


def store(name: str, figures: Figures, seconds: float) -> None:
    origin = {
        "commit": commit(),
        "code": code_hash(script_of(name)),
        "hardware": describe_machine(),
    }
    content = (
        {"format_version": _FORMAT_VERSION}
        | origin
        | {"seconds": round(seconds)}
        | plain(asdict(figures))
    )
    write_atomically(_FOLDER / f"{name}.json", json.dumps(content, indent=1) + "\n")


def stored(name: str) -> dict[str, Any] | None:
    if not (path := _FOLDER / f"{name}.json").exists():
        return None
    content = json.loads(path.read_text("utf-8"))
    require_version(path, content["format_version"], _FORMAT_VERSION)
    return content


def status(name: str) -> str:
    if (content := stored(name)) is None:
        return "missing"
    return "current" if content["code"] == code_hash(script_of(name)) else "outdated"
