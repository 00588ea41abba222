"""The presets `phase-retrieval` and `grokking`, with their methods and figures."""

from evaluation.methods import Analysis, Estimator, full_batch_cost, moments_cost
from evaluation.registry import Registry
from evaluation.studies.index import NEEDS_LINK


def register(registry: Registry) -> None:
    gamp = Estimator(
        "gamp",
        "baselines:GAMP",
        moments_cost(100),
        dtype="float32",
        on_device=False,
        needs=NEEDS_LINK,
    )
    descent = Estimator(
        "gradient-descent",
        "baselines:GradientDescent",
        full_batch_cost,
        dtype="float32",
        own_activation=True,
    )
    registry.add_method(gamp)
    registry.add_method(descent)
    registry.add_method(Analysis("overlap-theory", f"{__name__}._theories:OverlapTheory"))
    registry.add_method(Analysis("dmft", f"{__name__}._theories:Dmft"))
    registry.add_method(Analysis("descent-threshold", f"{__name__}._theories:Threshold"))
    registry.add_scores(f"{__name__}._scores:score_descent")
    registry.add_figure("recovery", f"{__name__}._figures:recovery")
    registry.add_figure("descent-threshold", f"{__name__}._figures:threshold")
    registry.add_figure("grokking", f"{__name__}._figures:grokking")
    registry.add_figure("escape", f"{__name__}._figures:escape")
    registry.add_presets(__name__)
