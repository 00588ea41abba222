"""A run's results.csv, figures, tables and report.html, from its folder alone."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report._canvas import ERROR, SHIFTED, Drawing, plot_means, spread_out
    from evaluation.report._digits import with_error
    from evaluation.report._error import plot_errors
    from evaluation.report._latex import plain_tabular
    from evaluation.report._layout import set_title
    from evaluation.report._markdown import markdown_table
    from evaluation.report._names import instance_names
    from evaluation.report._plot import plot
    from evaluation.report._registration import register
    from evaluation.report._report import write_report
    from evaluation.report._results import Panel, Results
    from evaluation.report._style import ink, marker_size, nth_colour, shades
    from evaluation.report._tables import FORMATS, means, render
    from evaluation.report._templates import template
    from evaluation.report._text import as_typed, literal
    from evaluation.report._ticks import log_axes
