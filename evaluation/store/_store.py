"""A run's folder: its manifest, and one atomically written record for each cell."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from bayes_fl.utils import InputError, require_version, write_atomically
from evaluation.config import FIRST_RELEASE, Cell

FORMAT_VERSION = 1


class Outcome(NamedTuple):
    """What comes back from a worker, which so needs no access to the run's folder."""

    record: dict[str, Any]
    posterior: bytes | None = None


class Defaults(NamedTuple):
    """What holds where a config is silent, under the manifest's keys."""

    default_optimum: str = "auto"
    default_start: str = "both"


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def posterior_path(self, key: str) -> Path:
        return self.folder / "posteriors" / f"{key}.nc"

    def checkpoint_path(self, cell: Cell) -> Path:
        return self.folder.absolute() / "checkpoints" / f"{cell.key}.npz"

    def defaults(self) -> Defaults:
        """A folder keeps those that it began with."""
        if (manifest := self._read(self.folder / "run.json")) is None:
            return Defaults()
        return Defaults(manifest.get("default_optimum", FIRST_RELEASE), manifest.get("default_start", "guided"))

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        self._read(self.folder / "run.json")  # never write over a later format
        try:
            self._write(self.folder / "run.json", manifest)
        except OSError as error:
            raise InputError(f"Cannot write to the folder {str(self.folder)!r}: {error.strerror}.") from error

    def manifest(self) -> dict[str, Any]:
        manifest = self._read(self.folder / "run.json")
        if manifest is None:
            raise InputError(
                f"{self.folder} has no readable run.json. Give the folder that `bayes-fl run` had as --out. "
                "Running again writes that file anew, and keeps finished cells."
            )
        return manifest

    def save(self, cell: Cell, outcome: Outcome) -> None:
        """The record goes last: a cell is finished once its record exists."""
        record = outcome.record | {"posterior_bytes": len(outcome.posterior or b"")}
        try:
            if outcome.posterior is not None:
                write_atomically(self.posterior_path(cell.key), outcome.posterior)
        except OSError:  # its numbers may still fit; the size keeps the cell unfinished
            self._write(self.record_path(cell.key, cell.for_optimum), record | {"posterior_bytes": -1})
            raise
        self._write(self.record_path(cell.key, cell.for_optimum), record)
        if record["status"] == "ok":
            self.checkpoint_path(cell).unlink(missing_ok=True)

    def record(self, key: str, sources: dict[str, str] | None = None) -> dict[str, Any] | None:
        """The cell's record, or None if it is absent, damaged, or from other code than `sources`."""
        record = self._read(self.record_path(key)) or self._read(self.record_path(key, for_optimum=True))
        if not record or "status" not in record:
            return None
        return record if sources is None or record.get("cell", {}).get("sources", sources) == sources else None

    def is_finished(self, cell: Cell) -> bool:
        """Whether the cell succeeded, and its posterior file, if it has one, is whole."""
        record = self.record(cell.key, cell.sources)
        return record is not None and record["status"] == "ok" and self.is_whole(cell.key, record)

    def is_whole(self, key: str, record: dict[str, Any]) -> bool:
        size, path = record["posterior_bytes"], self.posterior_path(key)
        return not size or (path.is_file() and path.stat().st_size == size)

    def keys_on_disk(self) -> list[str]:
        """Those of earlier configs included."""
        return sorted({path.stem for part in ("cells", "optima") for path in self.folder.glob(f"{part}/*.json")})

    def adopt(self, cell: Cell) -> bool:
        """A record of release 0.1 does not know its sources. Give it today's, so that a later edit is noticed."""
        if not cell.sources or not (record := self.record(cell.key)) or "sources" in record["cell"]:
            return False
        self._write(self.record_path(cell.key), record | {"cell": record["cell"] | {"sources": cell.sources}})
        return True

    def record_path(self, key: str, for_optimum: bool = False) -> Path:
        """Apart for a cell without a row, unless an earlier config gave it one."""
        path = self.folder / "cells" / f"{key}.json"
        return self.folder / "optima" / path.name if for_optimum and not path.exists() else path

    @staticmethod
    def _write(path: Path, content: dict[str, Any]) -> None:
        write_atomically(path, json.dumps({"format_version": FORMAT_VERSION} | content, default=str))

    @staticmethod
    def _read(path: Path) -> dict[str, Any] | None:
        try:
            content = json.loads(path.read_bytes())
            version = content["format_version"]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        require_version(path, version, FORMAT_VERSION)
        return content
