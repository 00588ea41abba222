"""The figures for a teacher network. To add one, write its function and list it in `_FIGURES`."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.figures._errors import plot_errors
    from evaluation.report.figures._registration import register
