"""The method setting `tune`: its checks, its cost, and what it leaves in the row."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from baselines.tuning import EXTENSION_FITS, SEARCH_FITS, checked_space
from bayes_fl.utils import InputError, plain
from evaluation.registry import Cost, Settings

if TYPE_CHECKING:
    from baselines.tuning import Tuning


def resolve_space(
    given: Any, fixed: Settings, spell: Callable, resolve: Callable[[Settings], Settings]
) -> Settings:
    """A user's table, with each value resolved and checked beside the `fixed` settings, as if it were one of them."""
    space = spell(checked_space(given))
    if both := [name for name in space if name in fixed or name in ("tune", "tell")]:
        raise InputError(f"{both[0]} is a fixed setting, so it cannot also be under tune.")
    first = fixed | {
        name: values[0] for name, values in space.items()
    }  # a class may require any of them
    resolved = {
        name: [resolve(first | {name: value})[name] for value in values]
        for name, values in space.items()
    }
    return {
        name: [one for i, one in enumerate(values) if one not in values[:i]]
        for name, values in resolved.items()
    }


def tuned_cost(space: Any, extend: bool, cost: Callable[[Settings], Cost]) -> Cost:
    """`cost` is that of one fit with some more settings. The dearest single value stands for all."""
    changes = [
        {name: one}
        for name, values in (space.items() if isinstance(space, dict) else ())
        for one in values
    ]
    seconds, memory = map(max, zip(*map(cost, changes or [{}]), strict=True))
    return Cost((SEARCH_FITS + extend * EXTENSION_FITS + 1) * seconds, memory)


def with_tuning(row: dict[str, Any], tuning: "Tuning") -> dict[str, Any]:
    failed = [trial for trial in tuning.trials if trial["failure"]]
    notes = [f"warning: {text}" for text in tuning.warnings] + [
        "some settings failed in tuning"
    ] * bool(failed)
    if "flops" in (
        curve := row.get("curve") or {}
    ):  # the last fit goes on from the search, and so owes its work
        searched = sum(trial.get("flops", 0) for trial in tuning.trials)
        row = row | {"curve": curve | {"flops": [searched + flops for flops in curve["flops"]]}}
    return row | {
        "tuned": json.dumps(plain(tuning.chosen), sort_keys=True),
        "note": "; ".join(filter(None, [row["note"], *notes])) or None,
        "warnings": tuning.warnings,
        "details": (row["details"] or {}) | {"trials": plain(tuning.trials)},
    }
