"""A TOML config that gives a run's cells again, in any folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import tomlkit

from bayes_fl.utils import digest
from evaluation.store import FINGERPRINTS

Json = dict[str, Any]

# A file that is found from the config's own folder, or what JSON made of an array, a range or a
# NumPy scalar.
_NOT_AS_TYPED = re.compile(r"(?i)\s*(file\s*:|spectrum\s*:|range\(|\[|[-+]?\d|true$|false$)")
_CODE_OR_FILE = re.compile(r"file:.*|[\w.]+:[^\W\d][\w.]*")


def config_text(manifest: Json) -> str | None:
    """Return the config, or None if a method has the setting None, which TOML cannot hold."""
    config = manifest["config"]
    if not _holds_anywhere(manifest):
        config = config | {"problem": {}, "methods": _spelled_out(manifest["rows"])}
    return None if None in _leaves(config) else tomlkit.dumps(config)


def own_code(manifest: Json) -> list[str]:
    """Return what the config names of the user's code, as `module:name`, and of their data."""
    named = _leaves([[row["method"], row["problem"], row["settings"]] for row in manifest["rows"]])
    texts = dict.fromkeys(leaf for leaf in named if isinstance(leaf, str))
    return list(filter(_CODE_OR_FILE.fullmatch, texts))


def _holds_anywhere(manifest: Json) -> bool:
    """Return whether the config, as it was stored, gives the same cells in a new folder."""
    config = manifest["config"]
    settings = [
        value
        for method in config["methods"]
        for key, value in method.items()
        if key.lower() != "label"
    ]
    for leaf in _leaves([config["problem"], settings]):
        if leaf is None or (isinstance(leaf, str) and _NOT_AS_TYPED.match(leaf)):
            return False
    for row in manifest["rows"]:
        # A list may have been a tuple, which is one value, whereas in a config a list is a grid.
        has_list = any(isinstance(value, list) for value in row["settings"].values())
        if has_list or "former_defaults" in row:
            return False
    return True


def _spelled_out(rows: list[Json]) -> list[Json]:
    """Return each method on each problem, with the settings that its cells really have."""
    examples = {}
    seeds = defaultdict(list)
    for row in rows:
        method = digest([row["label"], row["family"], row["settings"]])
        examples[method] = row
        seeds[method, row["problem"]["n"]].append(row["problem"]["seed"])
    sizes = defaultdict(list)
    for (method, n), own in seeds.items():
        sizes[method, tuple(own)].append(n)
    return [_method(examples[method], own, list(shared)) for (method, shared), own in sizes.items()]


def _method(row: Json, sizes: list[int], seeds: list[int]) -> Json:
    """Return the config's table for the method of a manifest's row."""
    given = {
        name: value
        for name, value in row["problem"].items()
        if value is not None and name not in ("seed", *FINGERPRINTS)
    }
    problem = tomlkit.inline_table()
    problem.update(_without_grids(given) | {"n": sizes})
    names = {"name": row["method"], "label": row["label"], "seeds": seeds, "problem": problem}
    return names | _without_grids(row["settings"] | row.get("former_defaults", {}))


def _without_grids(settings: Json) -> Json:
    """Return settings in which a config reads each list as one value."""
    return {name: [value] if isinstance(value, list) else value for name, value in settings.items()}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
