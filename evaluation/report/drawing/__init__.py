"""What every figure is drawn with: its rows, axes, style and marks. No figure itself is here."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.drawing._curves import (
        POWER_LAWS,
        log_slope,
        mean_slope,
        on_grid,
        power_law,
        with_curve,
    )
    from evaluation.report.drawing._layout import COMMON, Layout
    from evaluation.report.drawing._marks import (
        ERROR,
        SAMPLES,
        SHIFTED,
        THEORY,
        cross_out,
        plot_band,
        plot_means,
        plot_methods,
        shade,
        shift,
        slots,
    )
    from evaluation.report.drawing._read_back import numbers
    from evaluation.report.drawing._results import Drawing, Panel, Results, draw, plot
    from evaluation.report.drawing._style import (
        REPORT_STYLE,
        include_unit_range,
        ink,
        log_axes,
        luminance,
        marker_size,
        nth_colour,
        nth_style,
        set_title,
        shaded,
        share_range,
        size_axis,
        spread_out,
    )
