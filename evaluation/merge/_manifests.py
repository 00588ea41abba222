"""One manifest from those of several runs: all their rows, a config that gives those rows, and the theory for them."""

from typing import Any

from bayes_fl.utils import InputError, digest
from evaluation.config import overridden
from evaluation.store import FINGERPRINTS, MAX_PANELS, theory_over

Manifest = dict[str, Any]


def joined_manifest(manifests: dict[str, Manifest], optimum: str | None) -> Manifest:
    """`manifests` is by the name of each one's folder."""
    rules = {name: manifest["config"]["optimum"] for name, manifest in manifests.items()}
    if optimum is None and len(set(rules.values())) > 1:
        each = ", ".join(f"{name} has {rule}" for name, rule in rules.items())
        raise InputError(f"The runs divide by different optima: {each}. Choose one with --optimum.")
    _require_one_meaning_of_each_label(manifests)
    first, every = next(iter(manifests.values())), list(manifests.values())
    rows = list({(row["label"], row["key"]): row for one in every for row in one["rows"]}.values())
    families = {
        family: rank for rank, family in enumerate(dict.fromkeys(row["family"] for row in rows))
    }
    shown = {row["key"] for row in rows}
    rule = optimum or first["config"]["optimum"]
    joined = {
        "config": _config([one["config"] for one in every]) | {"optimum": rule},
        "rows": sorted(rows, key=lambda row: (families[row["family"]], row["problem"]["n"])),
        "optima": list(
            {
                row["key"]: row for one in every for row in one["optima"] if row["key"] not in shown
            }.values()
        ),
        "merged_from": list(manifests),
    }
    return joined | {"theory": _theories(joined, every)}


def _require_one_meaning_of_each_label(manifests: dict[str, Manifest]) -> None:
    """Otherwise a mean over seeds would pool different things."""
    seen: dict[str, tuple[str, dict[str, Any]]] = {}
    for name, manifest in manifests.items():
        for row in manifest["rows"]:
            problem = {
                key: value
                for key, value in row["problem"].items()
                if key not in ("seed", *FINGERPRINTS)
            }
            other_name, other = seen.setdefault(digest([row["label"], problem]), (name, row))
            if (row["method"], row["settings"]) != (other["method"], other["settings"]):
                raise InputError(
                    f"The label {row['label']!r} is {other['method']} with {other['settings']} in {other_name}, but "
                    f"{row['method']} with {row['settings']} in {name}. Change the label in one config and run it "
                    "again, which keeps its cells."
                )
            # Release 0.1 recorded no sources.
            edited = "sources" in row and "sources" in other and row["sources"] != other["sources"]
            if (
                edited
                or row["family"] != other["family"]
                or row.get("code", "") != other.get("code", "")
            ):
                raise InputError(
                    f"{other_name} and {name} ran {row['label']!r} with different versions of your code or of the "
                    "inputs' file. Run one of them again with the other's version."
                )


def _config(configs: list[dict[str, Any]]) -> dict[str, Any]:
    """Each method takes along its seeds, and whatever part of its problem the others do not share."""
    methods = []
    for config in configs:
        for given in config["methods"]:
            method = {
                key.lower() if key.lower() in ("problem", "seeds") else key: value
                for key, value in given.items()
            }
            problem = overridden(config["problem"], method.get("problem", {}))
            methods.append({"seeds": config["seeds"]} | method | {"problem": problem})
    shared = {
        key: value
        for key, value in methods[0]["problem"].items()
        if all(method["problem"].get(key) == value for method in methods)
    }
    seeds = sorted({seed for config in configs for seed in config["seeds"]})
    for method in methods:
        if own := {key: value for key, value in method.pop("problem").items() if key not in shared}:
            method["problem"] = own
        if method["seeds"] == seeds:
            del method["seeds"]
    return {
        "title": " + ".join(dict.fromkeys(config["title"] for config in configs)),
        "description": " ".join(
            dict.fromkeys(filter(None, (config["description"] for config in configs)))
        ),
        "seeds": seeds,
        "figures": list(dict.fromkeys(name for config in configs for name in config["figures"])),
        "problem": shared,
        "methods": list({digest(method): method for method in methods}.values()),
    }


def _theories(joined: Manifest, manifests: list[Manifest]) -> dict[str, Any]:
    problems: dict[str, dict[int, dict[str, Any]]] = {}
    for row in joined["rows"]:
        problems.setdefault(row["family"], {})[row["problem"]["n"]] = row["problem"]
    theories = dict.fromkeys(problems)
    for rank, (family, by_n) in enumerate(problems.items()):
        if stored := [theory for one in manifests if (theory := one["theory"].get(family))]:
            sizes, drawn = sorted(by_n), rank < MAX_PANELS
            theories[family] = theory_over(by_n[sizes[0]], sizes, drawn, stored)
    return theories
