"""What every figure is drawn with: its rows, axes, style and marks. No figure itself is here."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.drawing._canvas import (
        ERROR,
        SAMPLES,
        SHIFTED,
        Drawing,
        cross_out,
        plot_means,
        share_range,
        shift,
        slots,
        spread_out,
    )
    from evaluation.report.drawing._curves import (
        POWER_LAWS,
        mean_slope,
        on_grid,
        plot_band,
        power_law,
        with_curve,
    )
    from evaluation.report.drawing._layout import Layout, set_title
    from evaluation.report.drawing._plot import draw, plot
    from evaluation.report.drawing._read_back import numbers
    from evaluation.report.drawing._results import Panel, Results
    from evaluation.report.drawing._shared_axes import COMMON
    from evaluation.report.drawing._style import (
        REPORT_STYLE,
        ink,
        luminance,
        marker_size,
        nth_colour,
        nth_style,
        shades,
    )
    from evaluation.report.drawing._ticks import log_axes, size_axis
