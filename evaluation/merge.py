"""Joining the folders of several runs into a new one, which appears whole or not at all."""

import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bayes_fl.utils import InputError, digest, require_writable
from evaluation.config import overridden
from evaluation.store import FINGERPRINTS, MAX_PANELS, Store, theory_over

Json = dict[str, Any]

_MOST_NAMED = 3  # conflicts that a refusal names
_ROUNDING = 1e-3  # how far one float32 computation may differ between processors, relatively


class _Copy(NamedTuple):
    """One folder's record of a cell."""

    store: Store
    record: Json
    is_stale: bool  # whether other code of the user's than the merged run's computed it
    is_whole: bool  # whether its posterior is

    @property
    def has_failed(self) -> bool:
        return self.record["status"] != "ok"

    @property
    def revision(self) -> int:
        return self.record["cell"]["revision"]


def merge_folders(
    folders: Sequence[Path], out: Path, optimum: str | None = None, keep_first: bool = False
) -> dict[str, int]:
    """Write the runs of `folders`, which are only read, to `out`.

    Return the counts of its `cells`, of those that several runs `shared`, and of the `conflicts`.
    """
    stores = list({folder.resolve(): Store(folder) for folder in folders}.values())
    manifests = {str(store.folder): store.manifest() for store in stores}
    _require_new(out, stores)
    manifest = _joined_manifest(manifests, optimum)
    planned = {row["key"]: row for row in manifest["optima"] + manifest["rows"]}
    copies = _copies(stores, planned)
    conflicts = _conflicts(copies, planned)
    if conflicts and not keep_first:
        raise InputError(
            f"{len(conflicts)} cell(s) conflict, so nothing was written: "
            f"{'; '.join(conflicts[:_MOST_NAMED])}. "
            "With --keep-first, the earliest folder that has a cell supplies it."
        )
    target = out.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # On Windows, tempfile retries a denied folder for hours.
        require_writable(target.with_name(".merge"))
        scratch = tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=target.parent)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {str(out)!r}: {error.strerror}.") from error
    with scratch:
        merged = Store(Path(scratch.name, "merged"))
        _write(merged, manifest, {key: found[0] for key, found in copies.items()}, stores)
        if target.exists():
            target.rmdir()
        merged.folder.rename(target)
    shared = sum(len(found) > 1 for found in copies.values())
    return {"cells": len(copies), "shared": shared, "conflicts": len(conflicts)}


def _require_new(out: Path, stores: list[Store]) -> None:
    for store in stores:
        if out.resolve().is_relative_to(store.folder.resolve()):
            raise InputError(
                f"--out must lie outside {store.folder}, which a merge leaves as it is."
            )
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.resolve() == Path.cwd()):
        raise InputError(
            f"{out} already exists. Give --out a new folder; to add to a run, merge that run too."
        )


def _joined_manifest(manifests: dict[str, Json], optimum: str | None) -> Json:
    """Return all rows of the manifests, a config that gives those rows, and the theory for them."""
    rules = {name: manifest["config"]["optimum"] for name, manifest in manifests.items()}
    if optimum is None and len(set(rules.values())) > 1:
        each = ", ".join(f"{name} has {rule}" for name, rule in rules.items())
        raise InputError(f"The runs divide by different optima: {each}. Choose one with --optimum.")
    _require_one_meaning_of_each_label(manifests)

    rows: dict[tuple[str, str], Json] = defaultdict(dict)
    optima: dict[str, Json] = {}
    for manifest in manifests.values():
        for row in manifest["rows"]:
            rows[row["label"], row["key"]] |= row
        optima |= {row["key"]: row for row in manifest["optima"]}
    families = list(dict.fromkeys(row["family"] for row in rows.values()))
    ordered = sorted(
        rows.values(), key=lambda row: (families.index(row["family"]), row["problem"]["n"])
    )
    shown = {key for _, key in rows}
    config = _joined_config([manifest["config"] for manifest in manifests.values()])
    return {
        "config": config | {"optimum": optimum or next(iter(rules.values()))},
        "rows": ordered,
        "optima": [row for key, row in optima.items() if key not in shown],
        "merged_from": list(manifests),
        "theory": _joined_theories(ordered, list(manifests.values())),
    }


def _require_one_meaning_of_each_label(manifests: dict[str, Json]) -> None:
    """Refuse runs in which a mean over seeds would pool different things."""
    seen: dict[str, tuple[str, Json]] = {}
    for name, manifest in manifests.items():
        for row in manifest["rows"]:
            label = row["label"]
            problem = row["problem"] | dict.fromkeys(["seed", *FINGERPRINTS])
            other_name, other = seen.setdefault(digest([label, problem]), (name, row))
            if row["method"] != other["method"] or row["settings"] != other["settings"]:
                raise InputError(
                    f"The label {label!r} is {other['method']} with {other['settings']} in "
                    f"{other_name}, but {row['method']} with {row['settings']} in {name}. "
                    "Change the label in one config and run it again, which keeps its cells."
                )
            are_known = None not in (row["sources"], other["sources"])
            is_edited = are_known and row["sources"] != other["sources"]
            if is_edited or row["family"] != other["family"] or row["code"] != other["code"]:
                raise InputError(
                    f"{other_name} and {name} ran {label!r} with different versions of your code "
                    "or of the inputs' file. Run one of them again with the other's version."
                )


def _joined_config(configs: list[Json]) -> Json:
    """Return a config in which each method has its own seeds and problem, where those differ."""
    methods = []
    for config in configs:
        for given in config["methods"]:
            method = {"seeds": config["seeds"]}
            for key, value in given.items():
                method[key.lower() if key.lower() in ("problem", "seeds") else key] = value
            method["problem"] = overridden(config["problem"], method.get("problem", {}))
            methods.append(method)
    shared = {
        key: value
        for key, value in methods[0]["problem"].items()
        if all(method["problem"].get(key) == value for method in methods)
    }
    seeds = sorted({seed for config in configs for seed in config["seeds"]})
    for method in methods:
        own = {key: value for key, value in method.pop("problem").items() if key not in shared}
        if own:
            method["problem"] = own
        if method["seeds"] == seeds:
            del method["seeds"]
    descriptions = dict.fromkeys(config["description"] for config in configs)
    return {
        "title": " + ".join(dict.fromkeys(config["title"] for config in configs)),
        "description": " ".join(filter(None, descriptions)),
        "seeds": seeds,
        "figures": list(dict.fromkeys(name for config in configs for name in config["figures"])),
        "problem": shared,
        "methods": list({digest(method): method for method in methods}.values()),
    }


def _joined_theories(rows: list[Json], manifests: list[Json]) -> Json:
    """Return each family's theory over all of its rows, which are in the order of n."""
    problems = defaultdict(list)
    for row in rows:
        problems[row["family"]].append(row["problem"])
    theories = dict.fromkeys(problems)
    for rank, (family, own) in enumerate(problems.items()):
        stored = [one["theory"][family] for one in manifests if one["theory"].get(family)]
        sizes = sorted({problem["n"] for problem in own})
        if stored:
            theories[family] = theory_over(own[0], sizes, drawn=rank < MAX_PANELS, stored=stored)
    return theories


def _copies(stores: list[Store], planned: dict[str, Json]) -> dict[str, list[_Copy]]:
    """Return every record by its key, also those of a folder's earlier configs, the best first."""
    copies = defaultdict(list)
    for store in stores:
        for key in store.keys_on_disk():
            record = store.record(key)
            if record:
                is_stale = store.record(key, planned.get(key, {}).get("sources")) is None
                copies[key].append(_Copy(store, record, is_stale, store.is_whole(key, record)))

    def faults(copy: _Copy) -> tuple[int, ...]:
        return copy.is_stale, copy.has_failed, -copy.revision, not copy.is_whole

    return {key: sorted(found, key=faults) for key, found in copies.items()}


def _conflicts(copies: dict[str, list[_Copy]], planned: dict[str, Json]) -> list[str]:
    """Return a sentence for each cell of which two finished records disagree."""
    sentences = {}
    for key, (kept, *others) in copies.items():
        for other in others:
            if other.is_stale or other.has_failed or other.revision != kept.revision:
                continue
            difference = _difference(kept.record["result"], other.record["result"])
            if difference:
                cell = kept.record["cell"]
                label = planned[key]["label"] if key in planned else cell["method"]
                sentences[key] = (
                    f"{label} at n = {cell['problem']['n']}, seed {cell['problem']['seed']} "
                    f"(cell {key}) has {difference} in {kept.store.folder} and {other.store.folder}"
                )
    return list(sentences.values())


def _difference(first: Json, second: Json) -> str:
    """Return how two results of one cell disagree, or an empty text if they do not."""
    if first.get("error") is None or second.get("error") is None:
        return "" if _are_close(first, second) else "different results"
    # Chains amplify rounding, so an optimum repeats only to within its interval.
    one = first.get("error_interval") or [None]
    other = second.get("error_interval") or [None]
    do_overlap = None not in one + other and one[0] <= other[1] and other[0] <= one[1]
    if do_overlap or _are_close(first["error"], second["error"]):
        return ""
    return f"the errors {first['error']:.6g} and {second['error']:.6g}"


def _are_close(first: Any, second: Any) -> bool:
    """Return whether two JSON values differ only by rounding and in their times."""
    if isinstance(first, dict) and isinstance(second, dict):
        names = (first.keys() & second.keys()) - {"seconds"}
        return all(_are_close(first[name], second[name]) for name in names)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_are_close, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=_ROUNDING)
    return bool(first == second)


def _write(merged: Store, manifest: Json, kept: dict[str, _Copy], stores: list[Store]) -> None:
    """Write the manifest, and copy the kept cells, outdated files and unfinished checkpoints."""
    merged.write_manifest(manifest)
    shown = {row["key"] for row in manifest["rows"]}
    for key, copy in kept.items():
        record = copy.store.record_path(key, for_optimum=True)
        for_optimum = record.parent.name == "optima" and key not in shown
        _copy_file(record, merged.record_path(key, for_optimum))
        if copy.store.posterior_path(key).is_file():
            _copy_file(copy.store.posterior_path(key), merged.posterior_path(key))
    for store in stores:
        for path in store.folder.glob("outdated/*"):
            _copy_file(path, merged.folder / "outdated" / path.name)
    checkpoints = [path for store in stores for path in store.folder.glob("checkpoints/*.npz")]
    # Of one cell's checkpoints, the longest chain is copied last, and so stays.
    for path in sorted(checkpoints, key=lambda path: path.stat().st_size):
        if path.stem not in kept or kept[path.stem].has_failed:
            _copy_file(path, merged.folder / "checkpoints" / path.name)


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    shutil.copyfile(source, target)
