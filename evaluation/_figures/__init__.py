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
    "free-energy": "_effective_width:draw_profiles",
    "recovery": "_recovery:draw",
    "descent-threshold": "_recovery:draw_threshold",
    "grokking": "_grokking:draw",
    "escape": "_grokking:draw_escape",
    "hits-by-rate": "_first_hit:draw_by_rate",
    "hits-by-dimension": "_first_hit:draw_by_dimension",
    "giant-step": "_giant_step:draw",
    "spikes": "_giant_step:draw_spikes",
    "kernel-floor": "_kernels:draw",
    "phases": "_kernels:draw_phases",
}
DEFAULT_FIGURES = ("error", "overlaps", "effective-width", "error-split")
