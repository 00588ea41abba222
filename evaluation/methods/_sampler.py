"""A method that samples the posterior."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_fl.posterior import (
    BOTH,
    STUDENT,
    Options,
    as_network,
    resolve_options,
    sampling_memory,
    student_width,
)
from bayes_fl.tap import tap_cost
from bayes_fl.utils import plain
from evaluation.methods._costs import FLOPS
from evaluation.methods._settings import resolve_settings
from evaluation.registry import Cost, Method, Settings, family_of


@dataclass
class Sampler(Method):
    name: str
    usual_gradients: int
    dtype: str | None = "float32"
    path = "bayes_fl:sample"
    predicts, on_device = True, True
    revision = 2

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return {
            name: value
            for name, value in inspect.signature(Options).parameters.items()
            if name != "sampler"
        }

    def resolve(self, given: Settings, problem: Any) -> Settings:
        network, student = (
            as_network(problem),
            {name: given[name] for name in STUDENT if name in given},
        )
        given = given | resolve_settings(
            self.name, student, network, lambda settings, problem: None
        )
        resolved = plain(vars(resolve_options(network, given | {"sampler": self.name})))
        chosen = ["start"] if resolved["dtype"] == self.dtype else ["start", "dtype"]
        return {name: resolved[name] for name in (*chosen, *given)}

    def cost(self, d: int, k: int, n: int, settings: Settings) -> Cost:
        gradients = min(self.usual_gradients, settings.get("budget") or self.usual_gradients)
        seconds, memory = tap_cost(d, k, n) if settings["start"] in (BOTH, "tap") else (0, 0)
        flops = gradients * 4.0 * n * d * student_width(k, settings)
        return Cost(3 + seconds + flops / FLOPS, max(memory, sampling_memory(d, k, n, settings)))

    def samples_optimum(self, settings: Settings) -> bool:
        return settings["start"] != "random" and not any(
            map(settings.get, ("collapse_tail", *STUDENT))
        )

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        from bayes_fl.mcmc import CheckpointError
        from bayes_fl.posterior import error_parts, file_content, sample

        def run() -> Any:
            with (
                warnings.catch_warnings()
            ):  # a full disk is reported once, by whoever stores the cells
                warnings.filterwarnings("ignore", "Cannot write the checkpoint")
                return sample(
                    problem, sampler=self.name, checkpoint=checkpoint, progress=progress, **settings
                )

        try:
            posterior = run()
        except CheckpointError:
            # The file is the harness's own, and a chain that starts again makes the same draws.
            Path(str(checkpoint)).unlink()
            posterior = run()
        scores = {
            name: value
            for name, value in posterior.summary().items()
            if name not in ("settings", "label")
        }
        scores |= error_parts(posterior) | family_of(vars(problem)).score_posterior(scores)
        left_out = (
            []
            if posterior.start in (BOTH, "tap")
            else [f"the interval covers {posterior.interval_note}"]
        )
        wrong = posterior.settings.get("student", {})
        network = as_network(problem)
        told = [name for name in family_of(vars(network)).known(network) if name not in wrong]
        return scores | {
            "note": "; ".join([posterior.label, *left_out, *posterior.warnings]),
            "told": ", ".join(told),
            "posterior": file_content(posterior),
        }
