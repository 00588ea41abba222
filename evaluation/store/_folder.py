"""A run's folder: its manifest, and one atomically written record for each cell."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bayes_fl.formats import FORMAT_VERSION, Json, current_manifest, current_record
from bayes_fl.utils import InputError, require_version, write_atomically
from evaluation.config import Cell
from evaluation.store._theory import solve_again


class Outcome(NamedTuple):
    """What comes back from a worker, which so needs no access to the run's folder."""

    record: dict[str, Any]
    posterior: bytes | None = None


def is_no_optimum(record: Json | None) -> bool:
    """Return whether the cell of this record has run, and has failed or not converged."""
    if record is None:
        return False
    return record["status"] != "ok" or record["result"].get("converged") is False


class Store:
    """Reads and writes the folder. Whatever it returns is in the current format."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._manifest_path = self.folder / "run.json"

    def posterior_path(self, key: str) -> Path:
        return self.folder / "posteriors" / f"{key}.nc"

    def checkpoint_path(self, cell: Cell) -> Path:
        return self.folder.absolute() / "checkpoints" / f"{cell.key}.npz"

    def record_path(self, key: str, for_optimum: bool = False) -> Path:
        """Return the record's path. A cell that has never had a row is kept in `optima`."""
        path = self.folder / "cells" / f"{key}.json"
        return self.folder / "optima" / path.name if for_optimum and not path.exists() else path

    def keys_on_disk(self) -> list[str]:
        """Return the key of every record, including those of the folder's earlier configs."""
        paths = [*self.folder.glob("cells/*.json"), *self.folder.glob("optima/*.json")]
        return sorted({path.stem for path in paths})

    def manifest(self) -> Json:
        """Return the run's config, its planned `rows` and `optima`, and the theory for them."""
        manifest = self._read_manifest()
        if manifest is None and (self.folder / "method.json").exists():
            raise InputError(
                f"{self.folder} holds predictions for the benchmark, and no run. Give it to "
                "`bayes-fl score` or `bayes-fl leaderboard`."
            )
        if manifest is None:
            raise InputError(
                f"{self.folder} has no readable run.json. Give the folder that `bayes-fl run` had "
                "as --out. Running again writes that file anew, and keeps finished cells."
            )
        return manifest

    def begin(self, manifest: Json) -> None:
        """Write a run's manifest, and set aside the checkpoints of methods that were revised."""
        revisions = {row["key"]: row["revision"] for row in manifest["rows"] + manifest["optima"]}
        earlier = self._read_manifest()
        for row in earlier["rows"] + earlier["optima"] if earlier else ():
            if row["revision"] < revisions.get(row["key"], 0):
                self._set_aside(self.folder / "checkpoints" / f"{row['key']}.npz", row["revision"])
        self.write_manifest(manifest)

    def write_manifest(self, manifest: Json) -> None:
        _read(self._manifest_path, migrate=dict)  # refuses to write over a later format
        try:
            _write(self._manifest_path, manifest)
        except OSError as error:
            raise InputError(
                f"Cannot write to the folder {str(self.folder)!r}: {error.strerror}."
            ) from error

    def record(self, key: str, sources: dict[str, str] | None = None) -> Json | None:
        """Return the record, or None if it is absent, damaged or from other code than `sources`."""
        record = _read(self.record_path(key), current_record)
        record = record or _read(self.record_path(key, for_optimum=True), current_record)
        if not record or not {"status", "cell"} <= record.keys():
            return None
        is_other_code = sources is not None and record["cell"]["sources"] not in (sources, None)
        return None if is_other_code else record

    def save(self, cell: Cell, outcome: Outcome) -> None:
        """Store a cell. The record goes last, since a cell is finished once its record exists."""
        self._set_aside_if_outdated(cell)
        path = self.record_path(cell.key, cell.for_optimum)
        if outcome.posterior is not None:
            try:
                write_atomically(self.posterior_path(cell.key), outcome.posterior)
            except OSError:  # its numbers may still fit, and the size keeps the cell unfinished
                _write(path, outcome.record | {"posterior_bytes": -1})
                raise
        _write(path, outcome.record | {"posterior_bytes": len(outcome.posterior or b"")})
        if outcome.record["status"] == "ok":
            self.checkpoint_path(cell).unlink(missing_ok=True)

    def is_finished(self, cell: Cell) -> bool:
        """Return whether the cell succeeded with today's code, and any posterior file is whole."""
        record = self._record_of_todays_code(cell)
        return record is not None and record["status"] == "ok" and self.is_whole(cell.key, record)

    def gave_no_optimum(self, cell: Cell) -> bool:
        """Return whether the cell has run with today's code, and has failed or not converged."""
        return is_no_optimum(self._record_of_todays_code(cell))

    def is_whole(self, key: str, record: Json) -> bool:
        """Return whether the cell's posterior, if it has one, has the recorded size."""
        size = record["posterior_bytes"]
        path = self.posterior_path(key)
        return not size or (path.is_file() and path.stat().st_size == size)

    def _read_manifest(self) -> Json | None:
        return _read(self._manifest_path, partial(current_manifest, solve_theory=solve_again))

    def _record_of_todays_code(self, cell: Cell) -> Json | None:
        record = self.record(cell.key)
        if record is None or record["cell"]["revision"] != cell.revision:
            return None
        return record if (record["cell"]["sources"] or {}) == cell.sources else None

    def _set_aside_if_outdated(self, cell: Cell) -> None:
        """Keep the files of a cell that another revision, or unknown code of a user's, computed."""
        record = self.record(cell.key)
        if record is None:
            return
        revision = record["cell"]["revision"]
        had_unknown_code = cell.sources and record["cell"]["sources"] is None
        if revision != cell.revision or had_unknown_code:
            self._set_aside(self.posterior_path(cell.key), revision)
            self._set_aside(self.record_path(cell.key, for_optimum=True), revision)

    def _set_aside(self, path: Path, revision: int) -> None:
        """Move a file of this revision, if it exists, to where no run writes over it."""
        if path.exists():
            kept = self.folder / "outdated" / f"{path.stem}-revision-{revision}{path.suffix}"
            kept.parent.mkdir(exist_ok=True)
            path.replace(kept)


def _write(path: Path, content: Json) -> None:
    write_atomically(path, json.dumps({"format_version": FORMAT_VERSION} | content, default=str))


def _read(path: Path, migrate: Callable[[Json], Json]) -> Json | None:
    """Return the file's migrated content, or None if it is absent or damaged."""
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if version not in range(1, FORMAT_VERSION):
        require_version(path, version, FORMAT_VERSION)
    try:
        return migrate(content)
    except KeyError:
        return None
