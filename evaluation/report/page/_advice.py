"""What the reader of a report should change, given all that is known of the cells concerned."""

import json
import re
from collections.abc import Iterable

from bayes_fl.verdict import check_of
from evaluation.report.wording import listed
from evaluation.store import Role, Row

# A sampler that has not converged adds one of these doubts if a setting is likelier to blame than
# the length of its chains.
_CULPRITS = ("float32", "fixed_step", "random_start")
# The advice for a failed cell, by a pattern of its message. That begins with the exception's name.
_BY_ERROR = {
    r"DivergenceError:|InputError: No setting .* DivergenceError": (
        "The same settings would diverge again, so change them as the error says."
    ),
    r"\w*MemoryError:|ChildProcessError:|KilledWorker:|.*RESOURCE_EXHAUSTED": (
        "Run again with fewer `--jobs`, or on a machine with more memory. The finished cells are "
        "kept."
    ),
    r"InputError: .* of memory": "Make the problem smaller, or use a machine with more memory.",
    r"(OS|Timeout|CommClosed|Connection\w*|\w*Cancelled)Error:|InputError: Your code has changed": (
        "The cause may have passed. Running again retries these cells, and keeps the finished ones."
    ),
}
_SAMPLE = 'Set `optimum = "sampled"`.'
ALREADY_SAMPLED = "A sampler gave the optimum of these instances instead, so the ratios are sound."


def for_failed(rows: list[Row]) -> str:
    """Return the advice for cells that ended with an error. Only some errors are worth a retry."""

    def for_one(message: str) -> str:
        fitting = (advice for pattern, advice in _BY_ERROR.items() if re.match(pattern, message))
        return next(fitting, check_of("failed").advice)

    return _each_sentence_once(for_one(str(row.message)) for row in rows)


def for_unconverged(rows: list[Row], only: str | None = None) -> str:
    """Return the advice for cells that failed checks, or for `only` the check with that code."""
    texts = []
    for row in rows:
        codes = [one.code for one in row.verdict.failures if only in (None, one.code)]
        culprits = [doubt.code for doubt in row.verdict.doubts if doubt.code in _CULPRITS]
        if _was_sampled_instead(row):
            texts.append(ALREADY_SAMPLED)
        else:
            texts += [check_of(code).advice for code in culprits or codes]
    advice = _with_values(_each_sentence_once(texts), rows)
    if any(row.for_optimum and row.role is Role.SAMPLED for row in rows):
        advice += " The run added this sampler itself, so first list it in the config's"
        advice += " `[[methods]]`."
    return advice


def for_doubt(code: str, rows: list[Row]) -> str:
    """Return the advice for a doubt that the reader should act on."""
    return _with_values(check_of(code).advice, rows)


def for_missing_optimum(broken: list[Row], rule: str) -> str:
    """Return the advice for ratios that lack an optimum of their own instance.

    Args:
        broken: The cells that should have measured it, and that have not.
        rule: The config's `optimum`.
    """
    if not broken and rule == "sampled":
        return "Run reproduce.toml with this folder after `--out`, which samples what is missing."
    if not broken:
        return _SAMPLE
    mend = "Follow the advice under Checks for the cells that should have measured the optimum."
    return mend if rule != "theory" else f'{mend} Then set `optimum = "sampled"`.'


def _was_sampled_instead(row: Row) -> bool:
    """Return whether it is TAP's cell of an instance whose ratios use a sampled optimum."""
    return row.role is Role.TAP and row.reference_kind == "sampled"


def _each_sentence_once(texts: Iterable[str]) -> str:
    sentences = re.split(r"(?<=\.) ", " ".join(texts))
    return " ".join(dict.fromkeys(sentences))


def _with_values(advice: str, rows: list[Row]) -> str:
    """Return the advice, with the values that these cells gave to the settings it names."""
    settings = [json.loads(text) for text in {row.settings for row in rows}]
    spent = max(row.gradients or 0 for row in rows)
    for name in dict.fromkeys(re.findall(r"`(\w+)`", advice)):
        values = {own[name] for own in settings if type(own.get(name)) in (int, float)}
        if values:
            texts = [f"{value:,}" for value in sorted(values)]
            advice += f" Here `{name}` was {listed(texts, 'or')}."
        elif name == "budget" and spent:
            advice += f" Here a cell spent up to {spent:,} gradients."
    return advice
