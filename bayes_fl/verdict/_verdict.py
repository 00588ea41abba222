"""A verdict and the findings that it is made of."""

from typing import Any, NamedTuple


class Finding(NamedTuple):
    """What one check found in one run. `CHECKS[code]` says what the check is for, and what to do about it."""

    code: str
    sentence: str  # with this run's numbers


class Verdict(NamedTuple):
    """The checks that failed, and the doubts that do not fail a result."""

    failures: tuple[Finding, ...] = ()
    doubts: tuple[Finding, ...] = ()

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
        return self._replace(doubts=(*doubts, *self.doubts))

    def fields(self) -> dict[str, Any]:
        """As a result's attributes. Each sentence has its code at the same place."""
        return {
            "converged": self.converged,
            "reasons": self.reasons,
            "failed_checks": tuple(failure.code for failure in self.failures),
            "warnings": self.warnings,
            "warning_codes": tuple(doubt.code for doubt in self.doubts),
        }
