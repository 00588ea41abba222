"""The findings of a run's cells, gathered for its page: which cells, and what to change.

An alert is for what the reader must act on, and each cause has one. The remarks at the end list
every finding, also those that need no action.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from bayes_fl.verdict import FAILURE, NOTE, PENDING, WARNING, Finding, check_of
from evaluation.report.page import _advice
from evaluation.report.page._effects import effect_on_ranking, effect_on_ratios
from evaluation.report.page._ranking import Ranking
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
_LEVELS = (FAILURE, WARNING, NOTE)  # the order of the remarks
_WITHOUT_OWN_OPTIMUM = ("no_optimum", "approximate_theory")


class Alert(NamedTuple):
    """One box of the page's checks. `effect` says whether the ranking is affected."""

    title: str
    effect: str
    finding: Finding


class Checks:
    """What is to be said of a run's cells.

    Args:
        rows: They include the cells that are `for_optimum`.
        varying: The columns that tell the run's problems apart.
        rankings: The ranking of each family.
        rule: The config's `optimum`.
    """

    def __init__(
        self, rows: list[Row], varying: list[str], rankings: dict[str, Ranking], rule: str
    ) -> None:
        self._rows = rows
        self._varying = varying
        self._rankings = rankings
        self._rule = rule
        self._broken_optima = defaultdict(list)
        for row in filter(_is_broken_optimum, rows):
            self._broken_optima[_instance(row)].append(row)

    def alerts(self) -> list[Alert]:
        """Return an alert for each kind of trouble that calls for action. Failures come first."""
        return [*self._failed(), *self._unconverged(), *self._pending(), *self._warnings()]

    def remarks(self) -> dict[Finding, dict[str, list[Row]]]:
        """Return the rows of every sentence, under a finding that explains its level and code."""
        found: dict[tuple[str, str], Any] = defaultdict(lambda: defaultdict(list))
        for row in self._rows:
            failed = {failure.code for failure in row.verdict.failures}
            for finding in row.verdict.findings:
                if finding.is_harmless and finding.code in failed:
                    continue  # the failure says the same, and does call for action
                level = NOTE if finding.is_harmless or _was_replaced(row) else finding.level
                found[level, finding.code][finding.sentence].append(row)
        remarks = {}
        for level, code in sorted(found, key=lambda kind: _LEVELS.index(kind[0])):
            advice = self._advice_for(level, code, self.rows_of(found[level, code]))
            remarks[Finding(code, check_of(code).meaning, level, advice)] = found[level, code]
        return remarks

    def _advice_for(self, level: str, code: str, rows: list[Row]) -> str:
        if level == FAILURE:
            return _advice.for_unconverged(rows, only=code)
        if level == NOTE:
            return check_of(code).reassurance or _advice.ALREADY_SAMPLED
        if code in _WITHOUT_OWN_OPTIMUM:
            broken = [other for row in rows for other in self._broken_optima[_instance(row)]]
            return _advice.for_missing_optimum(broken, self._rule)
        return _advice.for_doubt(code, rows)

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

    def _alert(self, title: str, finding: Finding, rows: list[Row]) -> Alert:
        return Alert(title, effect_on_ranking(finding.code, rows, self._rankings), finding)

    def _failed(self) -> Iterator[Alert]:
        for label, rows in _by_label(row for row in self._rows if row.status == "failed").items():
            errors = first_few(list(dict.fromkeys(str(row.message) for row in rows)))
            text = f"It failed at {first_few(self._places(rows))}. {self._on_ratios(rows)}".strip()
            text += f" The error was: {errors.removesuffix('.')}."
            finding = Finding("failed", text, FAILURE, _advice.for_failed(rows))
            yield self._alert(f"Failed: {label}, in {self._share(rows)}", finding, rows)

    def _unconverged(self) -> Iterator[Alert]:
        unconverged = [row for row in self._rows if row.converged is False]
        for label, rows in _by_label(row for row in unconverged if not _was_replaced(row)).items():
            codes = dict.fromkeys(failure.code for row in rows for failure in row.verdict.failures)
            sentences = [f"It failed a check at {first_few(self._places(rows))}."]
            sentences += [check_of(code).meaning for code in codes if code]
            if not all(row.for_optimum for row in rows):
                sentences.append("Its means there include these results, so do not quote them.")
                sentences.append("Figures cross them out.")
            text = " ".join([*sentences, self._on_ratios(rows)]).strip()
            finding = Finding("not_converged", text, FAILURE, _advice.for_unconverged(rows))
            yield self._alert(f"Not converged: {label}, in {self._share(rows)}", finding, rows)

    def _on_ratios(self, rows: list[Row]) -> str:
        """Return what the ratios use in place of these rows, and whether that is approximate."""
        effect = effect_on_ratios(rows)
        instances = set(map(_instance, rows))
        beside = [row for row in self._rows if _instance(row) in instances]
        doubts = [doubt for row in beside for doubt in row.verdict.doubts]
        if effect and any(doubt.code == "approximate_theory" for doubt in doubts):
            return f"{effect} The theory is approximate for this problem."
        return effect

    def _pending(self) -> Iterator[Alert]:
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
        yield self._alert(title, Finding("pending", text, PENDING), rows)

    def _warnings(self) -> Iterator[Alert]:
        for kind, sentences in self.remarks().items():
            said = {
                sentence: [row for row in rows if not self._has_other_alert(kind.code, row)]
                for sentence, rows in sentences.items()
            }
            said = {sentence: rows for sentence, rows in said.items() if rows}
            if kind.level != WARNING or not said:
                continue
            rows = self.rows_of(said)
            advice = self._advice_for(WARNING, kind.code, rows)
            finding = Finding(kind.code, self._warning_text(kind.code, said), WARNING, advice)
            yield self._alert(f"Warning: {kind.sentence}", finding, rows)

    def _has_other_alert(self, code: str, row: Row) -> bool:
        """Return whether a row's warning only follows from something that has an alert itself."""
        if row.converged is False:
            return True
        if code == "optimum_warning":
            return row.reference_key is not None
        is_lost = self._rule != "theory" and bool(self._broken_optima[_instance(row)])
        return code in _WITHOUT_OWN_OPTIMUM and is_lost

    def _warning_text(self, code: str, said: dict[str, list[Row]]) -> str:
        """Return which cells have a warning, with its sentences or with one as an example."""
        rows = self.rows_of(said)
        if len(said) <= _MOST_QUOTED or code == "optima_disagree":
            each = [f"{first_few(self.cells(own))}: {sentence}" for sentence, own in said.items()]
            text = f"For {first_few(each)}."
        else:
            methods = _by_label(rows)
            each = [f"{quoted(label)} in {self._share(own)}" for label, own in methods.items()]
            text = f"It concerns {first_few(each)}. For example, {next(iter(said))}."
        divisors = sum(row.key == row.reference_key for row in rows)
        if divisors and code != "optima_disagree":
            text += f" The ratios of {counted(divisors, 'instance')} divide by such a result."
        return text


def _instance(row: Row) -> tuple[str, int, int]:
    return row.family, row.n, row.seed


def _was_replaced(row: Row) -> bool:
    """Return whether the run added the cell, and then sampled the optimum in its place."""
    return row.for_optimum and row.converged is False and row.reference_kind == "sampled"


def _is_broken_optimum(row: Row) -> bool:
    """Return whether the cell was to measure its instance's optimum, and has not."""
    measures_optimum = row.role in (Role.SAMPLED, Role.TAP)
    return measures_optimum and (row.status != "ok" or row.converged is False)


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
