"""The preset `beyond-kernels`, with its methods and figures."""

from evaluation.methods import Analysis, Estimator, fit_cost, full_batch_cost
from evaluation.registry import Cost, Registry, Settings
from evaluation.studies.index import NEEDS_LINK


def register(registry: Registry) -> None:
    network = Estimator("mean-field", "baselines:MeanField", full_batch_cost, dtype="float32")
    kernel = Estimator(
        "harmonic-ridge",
        "baselines:HarmonicRidge",
        _kernel_cost,
        dtype="float64",
        on_device=False,
        needs=NEEDS_LINK,
    )
    registry.add_method(network)
    registry.add_method(kernel)
    registry.add_method(Analysis("population", f"{__name__}._theory:Population"))
    registry.add_figure("kernel-floor", f"{__name__}._figures:against_kernels")
    registry.add_figure("phases", f"{__name__}._figures:phases")
    registry.add_presets(__name__)


def _kernel_cost(d: int, k: int, n: int, settings: Settings) -> Cost:
    flops = n**3 + 2000.0 * n**2
    return fit_cost(d, k, n, flops, 3, 16.0 * n**2)
