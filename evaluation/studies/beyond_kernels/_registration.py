"""What the study beyond kernels adds to the harness."""

from evaluation.methods import Analysis, Estimator, fit_cost, full_batch_cost
from evaluation.registry import Cost, Registry, Settings
from evaluation.studies.index import NEEDS_LINK


def register(registry: Registry) -> None:
    registry.add_method(
        Estimator("mean-field", "baselines:MeanField", full_batch_cost, dtype="float32")
    )
    registry.add_method(
        Estimator(
            "harmonic-ridge",
            "baselines:HarmonicRidge",
            _cost,
            dtype="float64",
            on_device=False,
            needs=NEEDS_LINK,
        )
    )
    registry.add_method(Analysis("population", f"{__package__}._theory:Population"))
    registry.add_figure("kernel-floor", f"{__package__}._figures:draw")
    registry.add_figure("phases", f"{__package__}._figures:draw_phases")
    registry.add_presets(__package__)


def _cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    return fit_cost(d, k, n, n**3 + 2000.0 * n**2, 3, 16.0 * n**2)
