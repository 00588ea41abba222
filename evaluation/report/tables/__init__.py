"""Tables for a paper, as LaTeX, Markdown or CSV."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.tables._latex import plain_tabular
    from evaluation.report.tables._paper_table import (
        FORMATS,
        USUAL_COLUMNS,
        markdown_table,
        means,
        render,
    )
