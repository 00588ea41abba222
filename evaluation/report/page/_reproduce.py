"""A TOML config that gives a run's cells again, in any folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import tomlkit

from bayes_fl.utils import digest
from evaluation.store import FINGERPRINTS, current_settings, revision_of

# A file that is found from the config's own folder, or what JSON made of an array, a range or a NumPy scalar.
_NOT_AS_TYPED = re.compile(r"(?i)\s*(file\s*:|spectrum\s*:|range\(|\[|[-+]?\d|true$|false$)")


def config_text(manifest: dict[str, Any]) -> str | None:
    """None if a method has the setting None, which TOML cannot hold."""
    config = dict(manifest["config"])
    if not _holds_anywhere(manifest):
        config |= {"problem": {}, "methods": _spelled_out(manifest["rows"])}
    return None if None in _leaves(config) else tomlkit.dumps(config)


def own_code(manifest: dict[str, Any]) -> list[str]:
    """What the config names of the user's code, as `module:name`, and of their data."""
    named = (
        leaf
        for row in manifest["rows"]
        for leaf in _leaves([row["method"], row["problem"], row["settings"]])
    )
    pattern = re.compile(r"file:.*|[\w.]+:[^\W\d][\w.]*")
    return list(
        dict.fromkeys(text for text in named if isinstance(text, str) and pattern.fullmatch(text))
    )


def _holds_anywhere(manifest: dict[str, Any]) -> bool:
    """Whether the config, as it was stored, means the same in a new folder."""
    config, settings = manifest["config"], [row["settings"] for row in manifest["rows"]]
    methods = [
        {key: value for key, value in method.items() if key.lower() != "label"}
        for method in config["methods"]
    ]
    for leaf in _leaves([config["problem"], methods]):
        if leaf is None or (isinstance(leaf, str) and _NOT_AS_TYPED.match(leaf)):
            return False
    if any(isinstance(value, list) for own in settings for value in own.values()):
        return False  # it may have been a tuple, which is one value, whereas a list is a grid
    if any(current_settings(row) != row["settings"] for row in manifest["rows"]):
        return False
    # The config of an earlier revision, or of one of several merged runs, may have had another default start.
    samplers = [row for row in manifest["rows"] if "start" in row["settings"]]
    if "merged_from" in manifest:
        return not samplers
    return all(revision_of(row) > 1 for row in samplers)


def _spelled_out(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each method on each problem, with the settings that its cells really have."""
    seeds, examples = defaultdict(list), {}
    for row in rows:
        method = digest([row["label"], row["family"], row["settings"]])
        examples[method] = row
        seeds[method, row["problem"]["n"]].append(row["problem"]["seed"])
    sizes = defaultdict(list)
    for (method, n), own in seeds.items():
        sizes[method, tuple(own)].append(n)
    return [_method(examples[method], own, list(shared)) for (method, shared), own in sizes.items()]


def _method(row: dict[str, Any], sizes: list[int], seeds: list[int]) -> dict[str, Any]:
    def as_one_value(settings: dict[str, Any]) -> dict[str, Any]:
        return {
            name: [value] if isinstance(value, list) else value for name, value in settings.items()
        }

    kept = {name: value for name, value in row["problem"].items() if value is not None}
    problem = tomlkit.inline_table()
    problem.update(
        as_one_value({name: kept[name] for name in kept if name not in ("seed", *FINGERPRINTS)})
    )
    problem["n"] = sizes
    names = {"name": row["method"], "label": row["label"], "seeds": seeds, "problem": problem}
    return names | as_one_value(current_settings(row))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
