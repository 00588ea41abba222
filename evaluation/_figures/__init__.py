"""The registry of figures. Each is a function from `Results` to a `Drawing`, or None if it has nothing to show."""

MAX_PANELS = 12

FIGURES = {
    "error": "_error:draw",
    "overlaps": "_overlaps:draw",
    "effective-width": "_effective_width:draw",
    "error-split": "_error_split:draw",
    "widths": "_widths:draw",
    "training": "_training:draw",
    "scaling": "_scaling:draw",
    "collapse": "_scaling:draw_collapse",
    "gap-map": "_gap_map:draw",
}
DEFAULT_FIGURES = ("error", "overlaps", "effective-width", "error-split")
