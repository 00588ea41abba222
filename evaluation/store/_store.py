"""A run's folder: its manifest, and one atomically written record for each cell."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from bayes_fl.utils import InputError, require_version, write_atomically
from evaluation.config import Cell
from evaluation.store._migration import current_manifest, is_of_earlier_release, revision_of

FORMAT_VERSION = 1


class Outcome(NamedTuple):
    """What comes back from a worker, which so needs no access to the run's folder."""

    record: dict[str, Any]
    posterior: bytes | None = None


def is_no_optimum(record: dict[str, Any] | None) -> bool:
    """Return whether the cell of this record has run, and has failed or not converged."""
    return record is not None and (
        record["status"] != "ok" or record["result"].get("converged") is False
    )


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def posterior_path(self, key: str) -> Path:
        return self.folder / "posteriors" / f"{key}.nc"

    def checkpoint_path(self, cell: Cell) -> Path:
        return self.folder.absolute() / "checkpoints" / f"{cell.key}.npz"

    def begin(self, manifest: dict[str, Any]) -> None:
        """Write a run's manifest, and set aside any checkpoint that an earlier revision of its method left."""
        earlier = self._read(self.folder / "run.json") or {}
        revisions = {row["key"]: row["revision"] for row in manifest["rows"] + manifest["optima"]}
        for row in earlier.get("rows", []) + earlier.get("optima", []):
            if revision_of(row) < revisions.get(row["key"], 0):
                self._set_aside(self.folder / "checkpoints" / f"{row['key']}.npz", revision_of(row))
        self.write_manifest(manifest)

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        self._read(self.folder / "run.json")  # never write over a later format
        try:
            self._write(self.folder / "run.json", manifest)
        except OSError as error:
            raise InputError(
                f"Cannot write to the folder {str(self.folder)!r}: {error.strerror}."
            ) from error

    def manifest(self) -> dict[str, Any]:
        manifest = self._read(self.folder / "run.json")
        if manifest is None:
            raise InputError(
                f"{self.folder} has no readable run.json. Give the folder that `bayes-fl run` had as --out. "
                "Running again writes that file anew, and keeps finished cells."
            )
        return current_manifest(manifest)

    def save(self, cell: Cell, outcome: Outcome) -> None:
        """The record goes last: a cell is finished once its record exists."""
        record = outcome.record | {"posterior_bytes": len(outcome.posterior or b"")}
        if (earlier := self.record(cell.key)) and is_of_earlier_release(
            earlier.get("cell", {}), cell
        ):
            revision = revision_of(earlier.get("cell", {}))
            self._set_aside(self.posterior_path(cell.key), revision)
            self._set_aside(self.record_path(cell.key, for_optimum=True), revision)
        try:
            if outcome.posterior is not None:
                write_atomically(self.posterior_path(cell.key), outcome.posterior)
        except OSError:  # its numbers may still fit; the size keeps the cell unfinished
            self._write(
                self.record_path(cell.key, cell.for_optimum), record | {"posterior_bytes": -1}
            )
            raise
        self._write(self.record_path(cell.key, cell.for_optimum), record)
        if record["status"] == "ok":
            self.checkpoint_path(cell).unlink(missing_ok=True)

    def record(self, key: str, sources: dict[str, str] | None = None) -> dict[str, Any] | None:
        """The cell's record, or None if it is absent, damaged, or from other code than `sources`."""
        record = self._read(self.record_path(key)) or self._read(
            self.record_path(key, for_optimum=True)
        )
        if not record or "status" not in record:
            return None
        return (
            record
            if sources is None or record.get("cell", {}).get("sources", sources) == sources
            else None
        )

    def is_finished(self, cell: Cell) -> bool:
        """Whether the cell succeeded with today's code, and its posterior file, if it has one, is whole."""
        record = self._current_record(cell)
        return record is not None and record["status"] == "ok" and self.is_whole(cell.key, record)

    def gave_no_optimum(self, cell: Cell) -> bool:
        """Whether the cell has run with today's code, and has failed or not converged."""
        return is_no_optimum(self._current_record(cell))

    def _current_record(self, cell: Cell) -> dict[str, Any] | None:
        """Return the cell's record, unless another revision of its method or of the user's code wrote it."""
        if (record := self.record(cell.key)) is None:
            return None
        stored = record.get("cell", {})
        is_current = (
            revision_of(stored) == cell.revision and stored.get("sources", {}) == cell.sources
        )
        return record if is_current else None

    def _set_aside(self, path: Path, revision: int) -> None:
        """Move a file of this revision, if it exists, to where no run writes over it."""
        if path.exists():
            kept = self.folder / "outdated" / f"{path.stem}-revision-{revision}{path.suffix}"
            kept.parent.mkdir(exist_ok=True)
            path.replace(kept)

    def is_whole(self, key: str, record: dict[str, Any]) -> bool:
        size, path = record["posterior_bytes"], self.posterior_path(key)
        return not size or (path.is_file() and path.stat().st_size == size)

    def keys_on_disk(self) -> list[str]:
        """Those of earlier configs included."""
        return sorted(
            {
                path.stem
                for part in ("cells", "optima")
                for path in self.folder.glob(f"{part}/*.json")
            }
        )

    def record_path(self, key: str, for_optimum: bool = False) -> Path:
        """Apart for a cell without a row, unless an earlier config gave it one."""
        path = self.folder / "cells" / f"{key}.json"
        return self.folder / "optima" / path.name if for_optimum and not path.exists() else path

    @staticmethod
    def _write(path: Path, content: dict[str, Any]) -> None:
        write_atomically(
            path, json.dumps({"format_version": FORMAT_VERSION} | content, default=str)
        )

    @staticmethod
    def _read(path: Path) -> dict[str, Any] | None:
        try:
            content = json.loads(path.read_bytes())
            version = content["format_version"]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        require_version(path, version, FORMAT_VERSION)
        return content
