"""Which record to keep of a cell that several runs hold, and whether theirs conflict."""

import math
from typing import Any, NamedTuple

from evaluation.store import Store, revision_of

_ROUNDING = 1e-3  # how far one float32 computation may differ between processors, relatively


class Copy(NamedTuple):
    store: Store
    record: dict[str, Any]

    @property
    def revision(self) -> int:
        return revision_of(self.record["cell"])


def ranked(key: str, copies: list[Copy], sources: dict[str, str] | None) -> list[Copy]:
    """The best first: from the config's code, successful, of the latest revision, and with a whole posterior."""

    def faults(copy: Copy) -> tuple[int, ...]:
        is_stale = copy.store.record(key, sources) is None
        has_failed = copy.record["status"] != "ok"
        return is_stale, has_failed, -copy.revision, not copy.store.is_whole(key, copy.record)

    return sorted(copies, key=faults)


def conflict(key: str, kept: Copy, other: Copy, sources: dict[str, str] | None) -> str:
    """How two finished records of one cell disagree; empty if they do not."""
    if any(
        copy.record["status"] != "ok" or copy.store.record(key, sources) is None
        for copy in (kept, other)
    ):
        return ""
    if kept.revision != other.revision:
        return ""
    first, second = kept.record["result"], other.record["result"]
    if first.get("error") is None or second.get("error") is None:
        return "" if _close(first, second) else "different results"
    # Chains amplify rounding, so an optimum repeats only to within its interval.
    lows, highs = zip(
        *(result.get("error_interval") or (None, None) for result in (first, second)), strict=True
    )
    if _close(first["error"], second["error"]) or (
        None not in lows + highs and max(lows) <= min(highs)
    ):
        return ""
    return f"the errors {first['error']:.6g} and {second['error']:.6g}"


def _close(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return all(
            _close(first[name], second[name]) for name in first.keys() & second.keys() - {"seconds"}
        )
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_close, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=_ROUNDING)
    return bool(first == second)
