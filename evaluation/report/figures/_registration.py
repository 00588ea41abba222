"""The figures' names. Their code is loaded only when one of them is drawn."""

from evaluation.registry import Registry

_FIGURES = {
    "error": "_errors:error",
    "ratio": "_errors:ratio",
    "overlaps": "_features:overlaps",
    "effective-width": "_features:effective_width",
    "error-split": "_gap:error_split",
    "widths": "_errors:widths",
    "training": "_training:training",
    "scaling": "_scaling:scaling",
    "gap-map": "_gap:gap_map",
    "specialisation": "_gap:specialisation",
    "spectra": "_errors:spectra",
    "optimisers": "_gap:optimisers",
    "classes": "_errors:classes",
    "layers": "_features:layers",
    "one-pass": "_training:one_pass",
    "frontier": "_training:frontier",
    "emergence": "_training:emergence",
    "phase-diagram": "_phase_diagram:phase_diagram",
    "collapse": "_scaling:collapse",
    "free-energy": "_features:free_energy",
}


def register(registry: Registry) -> None:
    for name, function in _FIGURES.items():
        registry.add_figure(name, f"{__package__}.{function}")
