"""Everything that was said of a run's cells, grouped by its code, and what each method was told."""

import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

from evaluation.report.wording import listed, places, quoted
from evaluation.store import FAILURE, check_of

Row = dict[str, Any]


class Said(NamedTuple):
    """One sentence, and exactly the cells that it is about."""

    cells: list[str]
    sentence: str


class Group(NamedTuple):
    """The remarks that have one code and one level."""

    level: str
    code: str
    meaning: str
    advice: str
    rows: list[Row]
    said: list[Said]

    @property
    def anchor(self) -> str:
        return f"{self.level}-{re.sub(r'[^a-zA-Z0-9_]', '-', self.code)}"


def remark_groups(rows: list[Row], varying: list[str]) -> list[Group]:
    """Failures come first."""
    groups = []
    for level, code in dict.fromkeys(
        (remark.level, remark.code) for row in rows for remark in row["remarks"]
    ):
        concerned = [
            row for row in rows if any(remark[:2] == (level, code) for remark in row["remarks"])
        ]
        said = [
            Said(cells_of(own, varying), text)
            for text, own in remarked_rows(concerned, level, code).items()
        ]
        groups.append(
            Group(level, code, check_of(code).meaning, advice_for(code, concerned), concerned, said)
        )
    return sorted(groups, key=lambda group: group.level != FAILURE)


def remarked_rows(rows: list[Row], level: str, code: str) -> dict[str, list[Row]]:
    """For each sentence that has this level and code, the rows that it is said of."""
    found = defaultdict(list)
    for row in rows:
        for remark in row["remarks"]:
            if (remark.level, remark.code) == (level, code):
                found[remark.sentence].append(row)
    return found


def advice_for(code: str, rows: list[Row]) -> str:
    """The check's advice, with the values that these cells gave to the settings that it names."""
    advice = check_of(code).advice
    settings = [json.loads(text) for text in dict.fromkeys(row["settings"] for row in rows)]
    for name in dict.fromkeys(re.findall(r"`(\w+)`", advice)):
        values = [own[name] for own in settings if type(own.get(name)) in (int, float)]
        if values:
            advice += f" Here `{name}` was {listed((f'{value:,}' for value in sorted(set(values))), 'or')}."
    return advice


def cells_of(rows: list[Row], varying: list[str]) -> list[str]:
    """Methods that share their instances are named together."""
    labels = defaultdict(list)
    for label, own in by_label(rows).items():
        for place in places(own, varying):
            labels[place].append(quoted(label))
    return [f"{listed(names)} at {place}" for place, names in labels.items()]


def by_label(rows: list[Row]) -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row["label"]].append(row)
    return found


def statements(rows: list[Row], varying: list[str]) -> dict[str, list[str]]:
    """For each label, what the method was told and what its results are conditional on."""
    found = {}
    for label, own in by_label([row for row in rows if row["status"] == "ok"]).items():
        by_text = defaultdict(list)
        for row in own:
            if isinstance(row["told"], str) and row["told"]:
                by_text[f"told: {row['told']}"].append(row)
            if row["stated"]:
                by_text[row["stated"]].append(row)
        found[label] = [
            text if len(some) == len(own) else f"{text} (at {'; '.join(places(some, varying))})"
            for text, some in by_text.items()
        ]
    return {label: texts for label, texts in found.items() if texts}
