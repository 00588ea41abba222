"""The findings of a run's cells, gathered for its page: which cells, and what to change.

The alerts at the top sum them up, and the remarks at the end list every one.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from bayes_fl.verdict import FAILURE, PENDING, WARNING, Finding, check_of
from evaluation.report.wording import (
    counted,
    first_few,
    listed,
    problem_name,
    quoted,
    sizes_text,
    with_commas,
)
from evaluation.store import Role, Row

_MOST_QUOTED = 2  # sentences of one warning in its alert

Alerts = Iterator[tuple[str, Finding]]  # each with its title


class Checks:
    """What is to be said of these rows, which include the cells that are `for_optimum`.

    `varying` are the columns that tell the run's problems apart.
    """

    def __init__(self, rows: list[Row], varying: list[str]) -> None:
        self._rows = rows
        self._varying = varying

    def alerts(self) -> dict[str, Finding]:
        """Return one finding for each kind of trouble, by its title. Failures come first."""
        return dict([*self._failed(), *self._unconverged(), *self._pending(), *self._warnings()])

    def remarks(self) -> dict[Finding, dict[str, list[Row]]]:
        """Return the rows of every sentence, under a finding that explains its level and code."""
        found: dict[tuple[str, str], Any] = defaultdict(lambda: defaultdict(list))
        for row in self._rows:
            for finding in row.verdict.findings:
                found[finding.level, finding.code][finding.sentence].append(row)
        remarks = {}
        for level, code in sorted(found, key=lambda kind: kind[0] != FAILURE):
            advice = _advice(code, self.rows_of(found[level, code]))
            remarks[Finding(code, check_of(code).meaning, level, advice)] = found[level, code]
        return remarks

    def rows_of(self, sentences: dict[str, list[Row]]) -> list[Row]:
        """Return the rows that any of these sentences is about, in the run's order."""
        concerned = {row for rows in sentences.values() for row in rows}
        return [row for row in self._rows if row in concerned]

    def statements(self) -> dict[str, list[str]]:
        """Return by label what each method was told, and what its results are conditional on."""
        found = defaultdict(list)
        for label, own in _by_label(row for row in self._rows if row.status == "ok").items():
            told = _grouped(own, lambda row: f"told: {row.told}" if row.told else "")
            for text, rows in (told | _grouped(own, lambda row: row.conditions)).items():
                where = "" if len(rows) == len(own) else f" (at {'; '.join(self._places(rows))})"
                if text:
                    found[label].append(text + where)
        return found

    def cells(self, rows: list[Row]) -> list[str]:
        """Return exactly these rows in few phrases. Methods that share instances go together."""
        labels = defaultdict(list)
        for label, own in _by_label(rows).items():
            for place in self._places(own):
                labels[place].append(quoted(label))
        return [f"{listed(names)} at {place}" for place, names in labels.items()]

    def _places(self, rows: list[Row]) -> list[str]:
        """Return exactly these rows' instances in few phrases."""
        seeds = defaultdict(set)
        for row in rows:
            seeds[problem_name(vars(row) | row.own_settings, self._varying), row.n].add(row.seed)
        sizes = defaultdict(list)
        for (problem, n), own in seeds.items():
            sizes[problem, _seeds_text(sorted(own))].append(n)
        return [with_commas(sizes_text(own), *rest) for rest, own in sizes.items()]

    def _share(self, rows: list[Row]) -> str:
        """Return how many of one method's cells these are."""
        total = sum(row.label == rows[0].label for row in self._rows)
        return f"{len(rows):,} of {counted(total, 'cell')}"

    def _failed(self) -> Alerts:
        for label, rows in _by_label(row for row in self._rows if row.status == "failed").items():
            effect = _effect_on_ratios(rows) or "Its means there are over the other seeds, if any."
            errors = first_few(list(dict.fromkeys(str(row.message) for row in rows)))
            where = first_few(self._places(rows))
            text = f"At {where}. {effect} The error was: {errors.removesuffix('.')}."
            yield f"Failed: {label}, in {self._share(rows)}", Finding("failed", text)

    def _unconverged(self) -> Alerts:
        unconverged = [
            row
            for row in self._rows
            # If the run added the cell, and then sampled the optimum in its place, all is well.
            if row.converged is False and not (row.for_optimum and row.reference_kind == "sampled")
        ]
        for label, rows in _by_label(unconverged).items():
            text = f"At {first_few(self._places(rows))}. {_effect_on_ratios(rows)}".strip()
            if not all(row.for_optimum for row in rows):
                text += " Its own means there include these runs, so do not quote them."
                text += " Figures cross them out."
            codes = dict.fromkeys(failure.code for row in rows for failure in row.verdict.failures)
            each = " ".join(_advice(code, rows) for code in codes)
            advice = " ".join(dict.fromkeys(re.split(r"(?<=\.) ", each)))  # each sentence once
            if any(row.for_optimum and row.role is Role.SAMPLED for row in rows):
                advice += " The run added this sampler itself,"
                advice += " so first list it in the config's `[[methods]]`."
            title = f"Not converged: {label}, in {self._share(rows)}"
            yield title, Finding("not_converged", text, FAILURE, advice)

    def _pending(self) -> Alerts:
        rows = [row for row in self._rows if row.status == "pending"]
        if not rows:
            return
        added = sum(row.for_optimum for row in rows)
        title = f"This run is partial, with {counted(len(rows) - added, 'cell')} pending"
        if added:
            title += f", and {counted(added, 'cell')} that it added for the optimum"
        text = f"They are {first_few(self.cells(rows))}. Means are over the finished seeds."
        if any(row.role is not Role.ALGORITHM for row in rows):
            text += " Some measure the optimum, so finished cells' ratios may still change."
        yield title, Finding("pending", text, PENDING)

    def _warnings(self) -> Alerts:
        for kind, sentences in self.remarks().items():
            # A cell that failed a check is alerted to for that alone.
            said = {
                sentence: [row for row in rows if row.converged is not False]
                for sentence, rows in sentences.items()
            }
            said = {sentence: rows for sentence, rows in said.items() if rows}
            if kind.level != WARNING or not said:
                continue
            if len(said) <= _MOST_QUOTED or kind.code == "optima_disagree":
                each = [f"{first_few(self.cells(rows))}: {text}" for text, rows in said.items()]
                text = f"For {first_few(each)}."
            else:
                methods = _by_label(self.rows_of(said))
                each = [
                    f"{quoted(label)} in {self._share(rows)}" for label, rows in methods.items()
                ]
                text = f"It concerns {first_few(each)}. For example, {next(iter(said))}."
            yield f"Warning: {kind.sentence}", kind._replace(sentence=text)


def _grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _by_label(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return _grouped(rows, lambda row: row.label)


def _seeds_text(seeds: list[int]) -> str:
    if len(seeds) == 1:
        return f"seed {seeds[0]}"
    if len(seeds) > 2 and seeds[-1] - seeds[0] == len(seeds) - 1:
        return f"seeds {seeds[0]} to {seeds[-1]}"
    return f"seeds {listed(map(str, seeds))}"


def _advice(code: str, rows: list[Row]) -> str:
    """Return the check's advice, with the values that these cells gave to the settings it names."""
    advice = check_of(code).advice
    settings = [json.loads(text) for text in {row.settings for row in rows}]
    for name in dict.fromkeys(re.findall(r"`(\w+)`", advice)):
        values = {own[name] for own in settings if type(own.get(name)) in (int, float)}
        if values:
            texts = [f"{value:,}" for value in sorted(values)]
            advice += f" Here `{name}` was {listed(texts, 'or')}."
    return advice


def _effect_on_ratios(rows: list[Row]) -> str:
    """Return what the ratios use in place of these rows, or an empty text for an algorithm."""
    if all(row.role is Role.ALGORITHM for row in rows):
        return ""
    labels = dict.fromkeys(row.reference_label for row in rows)
    used = ["the theory" if label == "theory" else quoted(label) for label in labels if label]
    outcomes = [f"use {listed(used, 'or')}"] if used else []
    if None in labels:
        outcomes.append("are empty")
    return f"No ratio divides by these: on their instances the ratios {listed(outcomes, 'or')}."
