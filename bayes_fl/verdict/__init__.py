"""Whether a result can be quoted, and how it shows: findings, verdicts and the base of results."""

from bayes_fl.verdict._checks import CHECKS, Check, check_of
from bayes_fl.verdict._result import (
    Result,
    aligned,
    interval_text,
    notebook_table,
    overlaps_text,
    with_interval,
)
from bayes_fl.verdict._verdict import FAILURE, NOTE, PENDING, WARNING, Finding, Verdict
