"""The family of network teachers, with its methods and presets."""

from functools import partial

from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.model import ARCHITECTURES
from bayes_fl.tap import tap_applies
from bayes_fl.teacher import Problem
from bayes_fl.theory import Theory, theory_or_none
from evaluation.methods._analysis import Analysis
from evaluation.methods._costs import (
    bayesian_student_cost,
    mini_batch_cost,
    moments_cost,
    restarts_cost,
    tensor_cost,
    wide_ridge_cost,
)
from evaluation.methods._estimator import Estimator
from evaluation.methods._sampler import Sampler
from evaluation.registry import ProblemFamily, Registry, Settings

_NO_READOUTS = "this teacher has no known readouts to tell the student. Use bayesian-student-blind."
_ANALYSES = Analysis.__module__


class _NetworkFamily(ProblemFamily):
    def known(self, problem: Problem) -> Settings:
        known: Settings = {}
        if problem.is_perceptron:
            known["activation"] = problem.perceptron.activation
        elif problem.layers and problem.layers.activation:
            known["activation"] = problem.layers.activation
        elif problem.trained is not None:
            known["architecture"] = problem.model.architecture
        else:
            known["architecture"] = problem.architecture
        if problem.architecture in ARCHITECTURES:
            known["readouts"] = problem.readouts
        known["noise_var"] = problem.noise_var
        is_trained_perceptron = problem.layers is not None and "activation" in known
        if problem.bias_sd or is_trained_perceptron:
            known["biases"] = True
        if problem.likelihood != GAUSSIAN.name:
            known["likelihood"] = problem.likelihood
        if problem.inner:
            known["inner"] = problem.inner
        elif problem.layers and is_trained_perceptron and len(problem.layers.matrices) > 2:
            known["inner"] = problem.layers.sizes[1:-2]
        if "inner" in known:
            known["layers"] = len(known["inner"]) + 1
        return known

    def function_values(self, problem: Problem) -> str:
        return problem.perceptron.activation.values if problem.is_perceptron else ""

    def theory(self, problem: Problem) -> Theory | None:
        return theory_or_none(problem)

    def optimum_methods(self, problem: Problem) -> list[str]:
        return ["tap", "mclmc"] if tap_applies(problem) else ["mclmc"]


def register(registry: Registry) -> None:
    """Add the family, its methods and its presets."""
    registry.add_family(_NetworkFamily(Problem, marker="readout"))
    registry.add_presets("evaluation.presets")

    ridge = partial(Estimator, dtype="float64", on_device=False)
    moments = partial(Estimator, dtype="float32", on_device=False, white_inputs=True)
    gradient = partial(
        Estimator, cost_model=mini_batch_cost, dtype="float32", tuned_by_default=True, revision=2
    )
    recipe = partial(Estimator, cost_model=restarts_cost, dtype="float32")
    student = partial(
        Estimator,
        path="baselines:BayesianStudent",
        cost_model=bayesian_student_cost,
        revision=2,
        dtype="float32",
    )
    on_device = partial(Analysis, dtype="float32", on_device=True)
    for method in (
        Sampler("hmc", usual_gradients=8000),
        Sampler("nuts", usual_gradients=14_000),
        Sampler("mclmc", usual_gradients=4000),
        ridge("ridge", "baselines:Ridge"),
        ridge("random-features", "baselines:RandomFeatures", wide_ridge_cost),
        ridge("kernel-ridge", "baselines:KernelRidge", wide_ridge_cost),
        gradient("sgd", "baselines:SGD"),
        gradient("adam", "baselines:Adam"),
        gradient("optax", "baselines:Optax"),
        recipe("adam-ensemble", "baselines:AdamEnsemble"),
        recipe("gauss-newton", "baselines:GaussNewton"),
        moments("spectral", "baselines:Spectral", moments_cost(40)),
        moments("tensor", "baselines:Tensor", tensor_cost),
        moments("gamp-rie", "baselines:GAMPRIE", moments_cost(120), plain_teacher=True),
        student(
            "bayesian-student",
            needs={"readouts": _NO_READOUTS},
            note="told the activation, the readouts and the noise variance",
        ),
        student("bayesian-student-blind", note="told no width, readout or noise"),
        Analysis("theory", f"{_ANALYSES}:TheoryAnalysis", revision=2),
        on_device("tap", f"{_ANALYSES}:TapAnalysis", predicts=True, revision=2),
        on_device("width", f"{_ANALYSES}:WidthAnalysis"),
    ):
        registry.add_method(method)
