"""The preset `learning-rate`, with its methods and figures."""

from evaluation.methods import Analysis, Estimator
from evaluation.registry import Registry


def register(registry: Registry) -> None:
    registry.add_method(
        Estimator("spherical-sgd", "baselines:SphericalSGD", dtype="float64", revision=2)
    )
    registry.add_method(Analysis("first-hit", f"{__name__}._first_hit:FirstHit", on_device=True))
    registry.add_figure("hits-by-rate", f"{__name__}._figures:by_rate")
    registry.add_figure("hits-by-dimension", f"{__name__}._figures:by_dimension")
    registry.add_presets(__name__)
