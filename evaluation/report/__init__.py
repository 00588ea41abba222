"""A run's results.csv, figures and report.html, from its folder alone."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report._canvas import (
        Drawing,
        add_legend,
        log_axes,
        new_figure,
        panels,
        plot_means,
        shades,
        spread_out,
    )
    from evaluation.report._error import plot_errors
    from evaluation.report._registration import register
    from evaluation.report._report import write_report
    from evaluation.report._results import COLOURS, Panel, Results
