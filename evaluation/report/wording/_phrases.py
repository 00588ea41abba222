"""Lists, counts and sets of instances, as the report's sentences give them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evaluation.report.wording._names import problem_name

_MOST_VALUES = 4  # more are given as a range


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def quoted(label: object) -> str:
    """A label may hold commas or read like a phrase, so a sentence must set it off."""
    return f"\u201c{label}\u201d"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def span(values: Iterable[float]) -> str:
    """One or two numbers, or else the least and the largest."""
    texts = [f"{value:,.10g}" for value in sorted(set(values))]
    return listed(texts, "or") if len(texts) < 3 else f"{texts[0]} to {texts[-1]}"


def sizes_text(sizes: Iterable[int]) -> str:
    return "n = " + listed(f"{n:,}" for n in sorted(set(sizes)))


def seeds_text(seeds: Iterable[int]) -> str:
    ordered = sorted(set(seeds))
    if len(ordered) == 1:
        return f"seed {ordered[0]}"
    if len(ordered) > 2 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"seeds {ordered[0]} to {ordered[-1]}"
    return f"seeds {listed(map(str, ordered))}"


def places(rows: Iterable[Mapping[str, Any]], varying: Sequence[str]) -> list[str]:
    """Exactly these rows' instances, in few phrases. `varying` are the columns that tell the run's problems apart."""
    seeds = defaultdict(set)
    for row in rows:
        seeds[problem_name(row, varying), row["n"]].add(row["seed"])
    sizes = defaultdict(list)
    for (problem, n), own in seeds.items():
        sizes[problem, seeds_text(own)].append(n)
    return [
        ", ".join(filter(None, [sizes_text(own), problem, text]))
        for (problem, text), own in sizes.items()
    ]


def first_few(texts: Sequence[str]) -> str:
    more = len(texts) - _MOST_VALUES
    return "; ".join(texts[:_MOST_VALUES]) + (f"; and {more} more" if more > 0 else "")
