"""What went wrong in a run, for the top of its report: which cells, which numbers that affects, and what to change."""

from collections.abc import Iterator
from typing import NamedTuple

from evaluation.report.page._remarks import (
    Group,
    Row,
    advice_for,
    by_label,
    cells_of,
    remarked_rows,
)
from evaluation.report.wording import PENDING, counted, first_few, listed, places, quoted
from evaluation.store import FAILURE, WARNING

_MOST_QUOTED = 2  # sentences of one warning; the section of remarks has them all


class Alert(NamedTuple):
    level: str
    title: str
    text: str  # may hold users' labels
    advice: str  # ours, with settings between backticks
    anchor: str


def alerts(rows: list[Row], groups: list[Group], varying: list[str]) -> list[Alert]:
    """`rows` include the cells that were computed only for the optimum."""
    return [
        *_failed(rows, varying),
        *_unconverged(rows, varying),
        *_pending(rows, varying),
        *_warnings(rows, groups, varying),
    ]


def _failed(rows: list[Row], varying: list[str]) -> Iterator[Alert]:
    for label, own in by_label([row for row in rows if row["status"] == "failed"]).items():
        effect = _effect_on_ratios(own) or "Its means there are over the other seeds, if any."
        messages = list(dict.fromkeys(str(row["message"]) for row in own))
        text = f"At {first_few(places(own, varying))}. {effect} The error was: {first_few(messages).removesuffix('.')}."
        advice = "Running again retries them, and keeps the finished cells."
        yield Alert(FAILURE, f"Failed: {label}, in {_share(own, rows)}", text, advice, "failed")


def _unconverged(rows: list[Row], varying: list[str]) -> Iterator[Alert]:
    unconverged = [row for row in rows if row["converged"] is False and not _was_replaced(row)]
    for label, own in by_label(unconverged).items():
        sentences = [f"At {first_few(places(own, varying))}.", _effect_on_ratios(own)]
        if not all(row["for_optimum"] for row in own):
            sentences.append(
                "Its own means there include these runs, so do not quote them. Figures cross them out."
            )
        codes = dict.fromkeys(
            remark.code for row in own for remark in row["remarks"] if remark.level == FAILURE
        )
        advice = " ".join(
            dict.fromkeys(part for code in codes for part in _sentences(advice_for(code, own)))
        )
        if any(row["for_optimum"] and row["optimum_kind"] == "sampled" for row in own):
            advice += " The run added this sampler itself, so first list it in the config's `[[methods]]`."
        title = f"Not converged: {label}, in {_share(own, rows)}"
        yield Alert(FAILURE, title, " ".join(filter(None, sentences)), advice, "remarks")


def _was_replaced(row: Row) -> bool:
    """Return whether the run added this cell for the optimum, and then sampled the optimum in its place."""
    return row["for_optimum"] and row["reference_kind"] == "sampled"


def _sentences(text: str) -> list[str]:
    return [f"{part}." for part in text.removesuffix(".").split(". ")]


def _effect_on_ratios(rows: list[Row]) -> str:
    """Empty for an algorithm, on which no other number depends."""
    if not any(row["optimum_kind"] for row in rows):
        return ""
    labels = dict.fromkeys(row["reference_label"] for row in rows)
    used = [
        "the theory" if label == "theory" else quoted(label)
        for label in labels
        if isinstance(label, str)
    ]
    outcomes = [f"use {listed(used, 'or')}"] if used else []
    if len(used) < len(labels):
        outcomes.append("are empty")
    return f"No ratio divides by these: on their instances the ratios {listed(outcomes, 'or')}."


def _pending(rows: list[Row], varying: list[str]) -> Iterator[Alert]:
    if own := [row for row in rows if row["status"] == "pending"]:
        added = sum(row["for_optimum"] for row in own)
        title = f"This run is partial, with {counted(len(own) - added, 'cell')} pending"
        if added:
            title += f", and {counted(added, 'cell')} that it added for the optimum"
        text = f"They are {first_few(cells_of(own, varying))}. Means are over the finished seeds."
        if any(row["optimum_kind"] for row in own):
            text += " Some measure the optimum, so finished cells' ratios may still change."
        yield Alert(
            PENDING, title, text, "The command that began the run continues it.", "reproducing"
        )


def _warnings(rows: list[Row], groups: list[Group], varying: list[str]) -> Iterator[Alert]:
    """A cell that failed a check is alerted to for that alone."""
    for group in groups:
        own = [row for row in group.rows if row["converged"] is not False]
        if group.level != WARNING or not own:
            continue
        remarked = remarked_rows(own, WARNING, group.code)
        if len(remarked) <= _MOST_QUOTED or group.code == "optima_disagree":
            sentences = [
                f"{first_few(cells_of(some, varying))}: {sentence}"
                for sentence, some in remarked.items()
            ]
            text = f"For {first_few(sentences)}."
        else:
            shares = [
                f"{quoted(label)} in {_share(some, rows)}" for label, some in by_label(own).items()
            ]
            text = f"It concerns {first_few(shares)}. For example, {next(iter(remarked))}."
        yield Alert(WARNING, f"Warning: {group.meaning}", text, group.advice, group.anchor)


def _share(some: list[Row], rows: list[Row]) -> str:
    total = sum(row["label"] == some[0]["label"] for row in rows)
    return f"{len(some):,} of {counted(total, 'cell')}"
