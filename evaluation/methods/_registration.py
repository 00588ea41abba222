"""The power-law teacher's family of problems, and its methods and presets."""

from functools import partial
from typing import Any

from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.tap import tap_applies
from bayes_fl.teacher import Problem
from bayes_fl.theory import Theory, theory_or_none
from evaluation.methods._analysis import Analysis
from evaluation.methods._costs import (
    bayesian_student_cost,
    mini_batch_cost,
    moments_cost,
    tensor_cost,
    wide_ridge_cost,
)
from evaluation.methods._estimator import Estimator
from evaluation.methods._mean_label import mean_label
from evaluation.methods._sampler import Sampler
from evaluation.registry import ProblemFamily, Registry, Settings
from evaluation.suite import instance_with

_NO_READOUTS = "a link has no readouts to tell the student. Use bayesian-student-blind."


class _NetworkFamily(ProblemFamily):
    def known(self, problem: Problem) -> Settings:
        known = {
            name: getattr(problem.model, name) for name in ("activation", "readouts", "noise_var")
        }
        if problem.likelihood != GAUSSIAN.name:
            known["likelihood"] = problem.likelihood
        return known | ({"inner": problem.inner} if problem.inner else {})

    def function_values(self, problem: Problem) -> str:
        return problem.model.activation.values

    def theory(self, problem: Problem) -> Theory | None:
        return theory_or_none(problem)

    def optimum_methods(self, problem: Problem) -> list[str]:
        return ["tap", "mclmc"] if tap_applies(problem) else ["mclmc"]

    def score_estimator(self, estimator: Any, teacher: Any, problem: Problem) -> dict[str, Any]:
        """On an instance of the benchmark, the error on the test inputs that other programs are scored on too."""
        if (instance := instance_with(problem.settings())) is None:
            return {}
        drawn = instance.draw()
        assessed = instance.assess(mean_label(estimator, teacher, drawn.X_test), drawn)
        return {"test": {"instance": instance.key} | assessed}


def register(registry: Registry) -> None:
    registry.add_family(_NetworkFamily(Problem, "readout"))
    on_cpu, on_device = (
        partial(Estimator, dtype="float64", on_device=False),
        partial(Estimator, dtype="float32"),
    )
    student = partial(on_device, path="baselines:BayesianStudent", cost_model=bayesian_student_cost)
    gradient = partial(on_device, cost_model=mini_batch_cost, tuned_by_default=True, revision=2)
    for method in (
        Sampler("hmc", 8000),
        Sampler("nuts", 14_000),
        Sampler("mclmc", 4000),
        on_cpu("ridge", "baselines:Ridge"),
        on_cpu("random-features", "baselines:RandomFeatures", wide_ridge_cost),
        on_cpu("kernel-ridge", "baselines:KernelRidge", wide_ridge_cost),
        gradient("sgd", "baselines:SGD"),
        gradient("adam", "baselines:Adam"),
        gradient("optax", "baselines:Optax"),
        on_cpu(
            "spectral", "baselines:Spectral", moments_cost(40), dtype="float32", white_inputs=True
        ),
        on_cpu("tensor", "baselines:Tensor", tensor_cost, dtype="float32", white_inputs=True),
        on_cpu(
            "gamp-rie",
            "baselines:GAMPRIE",
            moments_cost(120),
            dtype="float32",
            white_inputs=True,
            plain_teacher=True,
        ),
        student(
            "bayesian-student",
            needs={"readouts": _NO_READOUTS},
            plain_teacher=True,
            note="told the activation, the readouts and the noise variance",
        ),
        student("bayesian-student-blind", note="told only the activation"),
        Analysis("theory", f"{__package__}._theory:TheoryAnalysis", revision=2),
        Analysis(
            "tap",
            f"{__package__}._tap:TapAnalysis",
            "float32",
            on_device=True,
            predicts=True,
            revision=2,
        ),
        Analysis("width", f"{__package__}._width:WidthAnalysis", "float32", on_device=True),
    ):
        registry.add_method(method)
    registry.add_presets("evaluation.presets")
