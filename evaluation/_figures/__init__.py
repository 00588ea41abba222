"""The registry of figures. Each is a function from `Results` to a `Drawing`, or None if it has nothing to show."""

MAX_PANELS = 12
# The palette of Okabe and Ito, then three of Paul Tol's, which colour-blind readers can tell apart. There is one
# marker more than there are colours, so 110 methods all look different.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#332288", "#882255", "#999933")
MARKERS = "osD^vP*<>hp"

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
