"""A run's results.csv, figures, tables and report.html, from its folder alone."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report._report import write_report
    from evaluation.report.drawing import (
        ERROR,
        REPORT_STYLE,
        SHIFTED,
        Drawing,
        Layout,
        Panel,
        Results,
        ink,
        log_axes,
        log_slope,
        marker_size,
        nth_colour,
        nth_style,
        plot,
        plot_means,
        set_title,
        shaded,
        size_axis,
        spread_out,
    )
    from evaluation.report.figures import plot_errors, register
    from evaluation.report.page import template
    from evaluation.report.tables import FORMATS, markdown_table, means, plain_tabular, render
    from evaluation.report.wording import as_typed, instance_names, literal, with_error
