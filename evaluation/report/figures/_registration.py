"""The figures for the power-law teacher."""

from evaluation.registry import Registry

_NAMES = (
    *(
        "error",
        "ratio",
        "overlaps",
        "effective-width",
        "error-split",
        "widths",
        "training",
        "scaling",
        "gap-map",
    ),
    *("specialisation", "spectra", "optimisers", "classes", "layers"),
    *("one-pass", "frontier", "emergence", "phase-diagram"),
)


def register(registry: Registry) -> None:
    for name in _NAMES:
        registry.add_figure(name, f"{__package__}._{name.replace('-', '_')}:draw")
    registry.add_figure("collapse", f"{__package__}._scaling:draw_collapse")
    registry.add_figure("free-energy", f"{__package__}._effective_width:draw_profiles")
