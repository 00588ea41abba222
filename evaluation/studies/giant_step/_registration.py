"""What the study of one giant step adds to the harness."""

from evaluation.methods import Analysis, Estimator, fit_cost
from evaluation.registry import Cost, Registry, Settings


def register(registry: Registry) -> None:
    registry.add_method(
        Estimator("giant-step", "baselines:GiantStep", _cost, dtype="float32", own_activation=True)
    )
    registry.add_method(Analysis("giant-step-theory", f"{__package__}._theory:GiantStepTheory"))
    registry.add_figure("giant-step", f"{__package__}._figures:draw")
    registry.add_figure("spikes", f"{__package__}._figures:draw_spikes")
    registry.add_presets(__package__)


def _cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    return fit_cost(d, k, n, 20.0 * n * settings["width"] ** 2, 4, 24.0 * n * settings["width"])
