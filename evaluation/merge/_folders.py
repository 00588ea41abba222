"""Copying the cells of several runs into a new folder, which appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bayes_fl.utils import InputError, require_writable
from evaluation.merge._manifests import Manifest, joined_manifest
from evaluation.merge._records import Copy, conflict, ranked
from evaluation.store import Store

_MOST = 3  # conflicts named in a refusal


def merge_folders(
    folders: Sequence[Path], out: Path, optimum: str | None = None, keep_first: bool = False
) -> dict[str, int]:
    """Only reads `folders`. Counts the cells of `out`, those that several runs had, and those that conflicted."""
    stores = list({folder.resolve(): Store(folder) for folder in folders}.values())
    manifests = {str(store.folder): store.manifest() for store in stores}
    _require_new(out, stores)
    manifest = joined_manifest(manifests, optimum)
    copies = _copies(stores, manifest)
    conflicts = _conflicts(copies, manifest)
    if conflicts and not keep_first:
        raise InputError(
            f"{len(conflicts)} cell(s) conflict, so nothing was written: {'; '.join(conflicts[:_MOST])}. "
            "With --keep-first, the earliest folder that has a cell supplies it."
        )
    try:
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        require_writable(
            out.resolve().with_name(".merge")
        )  # on Windows, tempfile retries a denied folder for hours
        scratch = tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.resolve().parent)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {str(out)!r}: {error.strerror}.") from error
    with scratch:
        _write(merged := Store(Path(scratch.name, "merged")), manifest, copies, stores)
        if out.exists():
            out.resolve().rmdir()
        merged.folder.rename(out.resolve())
    shared = sum(len(found) > 1 for found in copies.values())
    return {"cells": len(copies), "shared": shared, "conflicts": len(conflicts)}


def _require_new(out: Path, stores: list[Store]) -> None:
    if inside := [
        store.folder for store in stores if out.resolve().is_relative_to(store.folder.resolve())
    ]:
        raise InputError(f"--out must lie outside {inside[0]}, which a merge leaves as it is.")
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.resolve() == Path.cwd()):
        raise InputError(
            f"{out} already exists. Give --out a new folder; to add to a run, merge that run too."
        )


def _planned(manifest: Manifest) -> dict[str, Manifest]:
    return {row["key"]: row for row in manifest["optima"] + manifest["rows"]}


def _copies(stores: list[Store], manifest: Manifest) -> dict[str, list[Copy]]:
    """Every record, also those of a folder's earlier configs."""
    found: dict[str, list[Copy]] = {}
    for store in stores:
        for key in store.keys_on_disk():
            if record := store.record(key):
                found.setdefault(key, []).append(Copy(store, record))
    planned = _planned(manifest)
    return {
        key: ranked(key, copies, planned.get(key, {}).get("sources"))
        for key, copies in found.items()
    }


def _conflicts(copies: dict[str, list[Copy]], manifest: Manifest) -> list[str]:
    planned, texts = _planned(manifest), {}
    for key, (kept, *others) in copies.items():
        row = planned.get(key, {})
        for other in others:
            if difference := conflict(key, kept, other, row.get("sources")):
                cell = kept.record["cell"]
                texts[key] = (
                    f"{row.get('label', cell['method'])} at n = {cell['problem']['n']}, seed {cell['problem']['seed']} "
                    f"(cell {key}) has {difference} in {kept.store.folder} and {other.store.folder}"
                )
    return list(texts.values())


def _write(
    merged: Store, manifest: Manifest, copies: dict[str, list[Copy]], stores: list[Store]
) -> None:
    def copy(source: Path, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(source, target)

    merged.write_manifest(manifest)
    shown = {row["key"] for row in manifest["rows"]}
    for key, (kept, *_) in copies.items():
        source = kept.store.record_path(key, for_optimum=True)
        copy(
            source,
            merged.record_path(
                key, for_optimum=source.parent.name == "optima" and key not in shown
            ),
        )
        if (posterior := kept.store.posterior_path(key)).is_file():
            copy(posterior, merged.posterior_path(key))
    finished = {key for key, (kept, *_) in copies.items() if kept.record["status"] == "ok"}
    for path in (path for store in stores for path in store.folder.glob("outdated/*")):
        copy(path, merged.folder / "outdated" / path.name)
    checkpoints = [path for store in stores for path in store.folder.glob("checkpoints/*.npz")]
    for path in sorted(
        checkpoints, key=lambda path: path.stat().st_size
    ):  # the longest chain comes last, and stays
        if path.stem not in finished:
            copy(path, merged.folder / "checkpoints" / path.name)
