"""The page report.html: its conclusions, checks and tables, and the files that it links to."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.page._figure_files import file_names, shown_figure
    from evaluation.report.page._page import page, template
    from evaluation.report.page._reproduce import config_text
    from evaluation.report.page._sheets import MAX_LINES
