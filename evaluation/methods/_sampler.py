"""A method that samples the posterior."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bayes_fl.model import weight_count
from bayes_fl.posterior import (
    BOTH,
    STUDENT,
    Options,
    as_network,
    resolve_options,
    sampling_memory,
    student_model,
    student_width,
)
from bayes_fl.tap import tap_applies, tap_cost
from bayes_fl.utils import digest, once, plain
from evaluation.methods._costs import FLOPS
from evaluation.methods._settings import needed_precision, plain_settings
from evaluation.methods._shapes import work_sizes
from evaluation.registry import Cost, Method, Settings, family_of

_STARTS_BY_TAP = (BOTH, "tap")
# Where TAP cannot weigh the states of the two sides, the chains run so many times longer.
UNWEIGHED_LENGTH = 4


@dataclass
class Sampler(Method):
    """`bayes_fl.sample` with the sampler `name`, which converges in about `usual_gradients`."""

    name: str
    usual_gradients: int
    dtype: str | None = "float32"
    path = "bayes_fl:sample"
    predicts = True
    on_device = True
    revision = 2

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        options = inspect.signature(Options).parameters
        return {name: option for name, option in options.items() if name != "sampler"}

    def resolve(self, given: Settings, problem: Any) -> Settings:
        network = as_network(problem)
        student = {name: given[name] for name in STUDENT if name in given}
        student = plain_settings(self.name, student, network)
        options = resolve_options(network, given | student | {"sampler": self.name})
        chosen = {"start": options.start} | needed_precision(student_model(network, options))
        return chosen | {name: plain(getattr(options, name)) for name in given}

    def cost(self, problem: Settings, settings: Settings) -> Cost:
        d, k, n = work_sizes(problem)
        inner = problem.get("inner", ())
        gradients = self.usual_gradients
        if settings["start"] == BOTH and not _tap_applies_to(problem):
            gradients *= UNWEIGHED_LENGTH
        gradients = min(gradients, settings.get("budget") or gradients)
        flops = gradients * 4.0 * n * weight_count(d, inner, student_width(k, settings))
        start = Cost(*tap_cost(d, k, n)) if settings["start"] in _STARTS_BY_TAP else Cost(0)
        return Cost(
            seconds=3 + start.seconds + flops / FLOPS,
            memory=max(start.memory, sampling_memory(d, k, n, settings, inner)),
        )

    def samples_optimum(self, settings: Settings) -> bool:
        has_other_posterior = any(settings.get(name) for name in ("collapse_tail", *STUDENT))
        return settings["start"] != "random" and not has_other_posterior

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        from bayes_fl.mcmc import CheckpointError
        from bayes_fl.posterior import error_parts, file_content, sample

        run = partial(
            sample,
            problem,
            sampler=self.name,
            lengthen=False,
            checkpoint=checkpoint,
            progress=progress,
        )
        with warnings.catch_warnings():
            # A full disk is reported once, by whoever stores the cells.
            warnings.filterwarnings("ignore", "Cannot write the checkpoint")
            try:
                posterior = run(**settings)
            except CheckpointError:
                # The file is the harness's own, and a chain that starts again makes the same draws.
                Path(str(checkpoint)).unlink()
                posterior = run(**settings)

        summary = posterior.summary()
        scores = {name: summary[name] for name in summary if name not in ("settings", "label")}
        scores |= error_parts(posterior) | family_of(vars(problem)).score_posterior(scores)
        notes = [posterior.label]
        if posterior.start not in _STARTS_BY_TAP:
            notes.append(f"the interval covers {posterior.interval_note}")
        network = as_network(problem)
        known = family_of(vars(network)).known(network)
        mistaken = posterior.settings.get("student", {})
        return scores | {
            "note": "; ".join([*notes, *posterior.warnings]),
            "told": ", ".join(name for name in known if name not in mistaken),
            "posterior": file_content(posterior),
        }


def _tap_applies_to(problem: Settings) -> bool:
    """Return whether TAP covers the problem with these settings. A plan asks once for all seeds."""
    key = ("tap applies", digest(problem | {"seed": None}))
    return once(key, lambda: tap_applies(as_network(family_of(problem).build(problem))))
