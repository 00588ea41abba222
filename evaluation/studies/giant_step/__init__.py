"""The preset `giant-step`, with its methods and figures."""

from evaluation.methods import Analysis, Estimator, fit_cost
from evaluation.registry import Cost, Registry, Settings


def register(registry: Registry) -> None:
    registry.add_method(
        Estimator("giant-step", "baselines:GiantStep", _cost, dtype="float32", own_activation=True)
    )
    registry.add_method(Analysis("giant-step-theory", f"{__name__}._theory:GiantStepTheory"))
    registry.add_figure("giant-step", f"{__name__}._figures:error")
    registry.add_figure("spikes", f"{__name__}._figures:spikes")
    registry.add_presets(__name__)


def _cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    width = settings["width"]
    return fit_cost(d, k, n, 20.0 * n * width**2, 4, 24.0 * n * width)
