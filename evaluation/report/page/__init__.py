"""The page report.html: its findings, alerts and tables, and the files that it links to."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.page._figure_files import file_names, shown_figure
    from evaluation.report.page._narrow_table import MAX_LINES
    from evaluation.report.page._page import page
    from evaluation.report.page._reproduce import config_text
    from evaluation.report.page._templates import template
