"""The samples that spherical SGD takes to reach an overlap of 1/2, on a stream of data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_fl.numerics import unit_rows
from bayes_fl.studies.index import IndexProblem
from bayes_fl.studies.learning_rate import RULES, predict_online
from bayes_fl.studies.links import HIT, get_link
from bayes_fl.teacher import stream
from bayes_fl.utils import InputError, checked, choice, flag, positive
from evaluation.registry import Cost
from evaluation.studies.index import index_problem

_PROBES = np.linspace(0.1, 4, 9)[:, None]


def _learning_rate(what: str, given: object) -> str | float:
    if isinstance(given, str):
        return choice(what, given, ("matched", "scaled"))
    return positive(what, given)


@dataclass(frozen=True, kw_only=True)
class FirstHit:
    """One run of spherical SGD as a method.

    Attributes:
        learning_rate: A number, `matched` to the rule's noise, or `scaled`, which is
            0.002 max(d^(-3/2), trial_rate / d).
        patience: Give up after this many times the predicted samples.
        go_on: Run to the end, to see whether the overlap stays.
        control: Take each label from another sample, so that any hit is by chance.
    """

    rule: str = checked(choice, RULES, default="online")
    trial_rate: float = checked(positive, or_zero=True, default=0.0)
    learning_rate: str | float = checked(_learning_rate, default="matched")
    patience: float | None = checked(positive, default=None)
    go_on: bool = checked(flag, default=False)
    control: bool = checked(flag, default=False)

    def check(self, problem: Any) -> None:
        if get_link(index_problem(problem).link).activation is None or problem.d < 5:
            raise InputError("it needs a link that is an activation, and d of 5 or more.")

    def cost(self, d: int, k: int, n: int) -> Cost:
        return Cost(0.1 + min(n, 2 * d * d) * (3e-6 + 2e-8 * d))

    def solve(self, problem: IndexProblem) -> dict[str, Any]:
        from baselines import SphericalSGD

        if self.rule == "online" and self.trial_rate:  # it takes no trial step
            return replace(self, trial_rate=0.0).solve(problem)
        d = problem.d
        link = get_link(problem.link)
        target = problem.teacher().rows[0]
        rules: dict[Any, Any] = {
            "matched": None,
            "scaled": 0.002 * max(d**-1.5, self.trial_rate / d),
        }
        step = rules.get(self.learning_rate, self.learning_rate)
        theory = predict_online(
            link, d, self.rule, self.trial_rate, learning_rate=step, noise_var=problem.noise_var
        )
        across = stream(problem.seed, "method").standard_normal(d)
        across = unit_rows(across - (across @ target) * target)
        init = target / np.sqrt(d) + np.sqrt(1 - 1 / d) * across
        student = SphericalSGD(
            self.rule,
            trial_rate=self.trial_rate,
            learning_rate=theory.learning_rate,
            init=init,
            keep_path=True,
        )
        student.set_params(activation=link.activation)
        limit = min(problem.n, (self.patience or np.inf) * theory.samples)
        seen = 0
        hit = None
        is_even = np.allclose(link(_PROBES), link(-_PROBES))  # then -w is the teacher too
        for X, y in problem.stream(2048):
            overlaps = student.partial_fit(X, np.roll(y, 1) if self.control else y).path_ @ target
            overlaps = np.abs(overlaps) if is_even else overlaps
            if hit is None and overlaps.max() >= HIT:
                hit = seen + 1 + int(np.argmax(overlaps >= HIT))
            seen += len(y)
            if seen >= limit or (hit and not self.go_on):
                break
        details = {"learning_rate_setting": self.learning_rate, "limit": limit}
        return {
            "first_hit": hit if hit and hit <= limit else None,
            "squared_overlap": overlaps[-1] ** 2 if self.go_on else None,
            "note": "starts at an overlap of d^(-1/2) with the teacher",
            "details": vars(self) | vars(theory) | details,
        }
