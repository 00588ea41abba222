"""A verdict, and the findings that it is made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from bayes_fl.verdict._checks import check_of

FAILURE = "failure"
WARNING = "warning"
PENDING = "pending"
NOTE = "note"


class Finding(NamedTuple):
    """What one check found in one run.

    Attributes:
        code: Names the check in `CHECKS`.
        sentence: What it found, with this run's numbers.
        level: `FAILURE` if the result must not be quoted, and `WARNING` for a doubt. A report
            also has `PENDING` for work that is still to be done, and `NOTE` for a mere fact.
        own_advice: Takes the place of the check's advice, where more is known about this run.
    """

    code: str
    sentence: str
    level: str = FAILURE
    own_advice: str = ""

    @property
    def advice(self) -> str:
        """The setting to change, or why none need be changed."""
        check = check_of(self.code)
        return self.own_advice or (check.reassurance if self.is_harmless else check.advice)

    @property
    def is_harmless(self) -> bool:
        """Whether it is a doubt that the result already allows for, so that nobody need act."""
        return self.level in (WARNING, NOTE) and bool(check_of(self.code).reassurance)


@dataclass(frozen=True)
class Verdict:
    """All the findings of one run. It has converged if none of them is a failure."""

    findings: tuple[Finding, ...] = ()

    @staticmethod
    def of(failures: Iterable[Finding] = (), doubts: Iterable[Finding] = ()) -> "Verdict":
        """Return the verdict in which the `failures` fail the run, and the `doubts` only warn."""
        failed = (finding._replace(level=FAILURE) for finding in failures)
        warned = (finding._replace(level=WARNING) for finding in doubts)
        return Verdict((*failed, *warned))

    @staticmethod
    def from_fields(stored: Mapping[str, Any]) -> "Verdict":
        """Return the verdict whose `fields` are stored. A sentence may lack its code."""

        def findings(codes: str, sentences: str) -> list[Finding]:
            pairs = zip_longest(stored.get(codes, ()), stored.get(sentences, ()), fillvalue="")
            return [Finding(code, sentence) for code, sentence in pairs]

        return Verdict.of(
            failures=findings("failed_checks", "reasons"),
            doubts=findings("warning_codes", "warnings"),
        )

    @property
    def failures(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == FAILURE)

    @property
    def doubts(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == WARNING)

    @property
    def converged(self) -> bool:
        return not self.failures

    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(failure.sentence for failure in self.failures)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(doubt.sentence for doubt in self.doubts)

    def with_doubts(self, *doubts: Finding) -> "Verdict":
        """Return the same verdict with these doubts before its own."""
        return Verdict.of(self.failures, (*doubts, *self.doubts))

    def fields(self) -> dict[str, Any]:
        """Return it as summaries and files hold it. A sentence has its code at the same place."""
        return {
            "converged": self.converged,
            "reasons": self.reasons,
            "failed_checks": tuple(failure.code for failure in self.failures),
            "warnings": self.warnings,
            "warning_codes": tuple(doubt.code for doubt in self.doubts),
        }
