"""What the study of hard directions adds to the harness."""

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
    registry.add_method(gamp)
    registry.add_method(
        Estimator(
            "gradient-descent",
            "baselines:GradientDescent",
            full_batch_cost,
            dtype="float32",
            own_activation=True,
        )
    )
    for name, solver in {
        "overlap-theory": "OverlapTheory",
        "dmft": "Dmft",
        "descent-threshold": "Threshold",
    }.items():
        registry.add_method(Analysis(name, f"{__package__}._theories:{solver}"))
    registry.add_scores(f"{__package__}._scores:score_descent")
    registry.add_figure("recovery", f"{__package__}._recovery:draw")
    registry.add_figure("descent-threshold", f"{__package__}._recovery:draw_threshold")
    registry.add_figure("grokking", f"{__package__}._grokking:draw")
    registry.add_figure("escape", f"{__package__}._grokking:draw_escape")
    registry.add_presets(__package__)
