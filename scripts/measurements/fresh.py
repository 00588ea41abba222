"""The benchmark on fresh instances.

Two of our entries meet five new teachers of each of seven tasks, from `--fresh 2027`. A ratio has
its 90% interval. The two agree if those intervals overlap.
"""

from typing import Any

import evaluation
from scripts.cache import Cache
from scripts.compute_leaderboard import ENTRIES
from scripts.figures import Figures, Table, Target

_SEED = 2027
_METHODS = ("Short student or Adam", "Adam, short")
_TASKS = ("few-samples", "relu", "heavy-tails", "depth", "many-outputs", "attention", "gated")


def on_fresh(name: str) -> list[dict[str, Any]]:
    entry = ENTRIES[name]
    score = evaluation.benchmark(entry.method, tasks=_TASKS, fresh=_SEED, settings=entry.settings)
    return score.tasks


def shown(task: dict[str, Any]) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(task["ratio"], *task["ratio_interval"])


def measure(cache: Cache) -> Figures:
    rows: dict[str, dict[str, str]] = {task: {"task": f"`{task}`"} for task in _TASKS}
    agreements = []
    entries = {row["name"]: row["tasks"] for row in evaluation.leaderboard(suite="v2").rows}
    for name in _METHODS:
        stored = {task["name"]: task for task in entries[name]}
        for fresh in cache(on_fresh, name):
            own = stored[fresh["name"]]
            rows[fresh["name"]] |= {f"{name}: stored": shown(own), f"{name}: fresh": shown(fresh)}
            lows, highs = zip(own["ratio_interval"], fresh["ratio_interval"], strict=True)
            agreements.append(max(lows) <= min(highs))
    share = sum(agreements) / len(agreements)
    return Figures(
        [Table(list(rows.values()))], [Target("The share that agree", share, at_least=0.9)]
    )
