"""The figures for the power-law teacher, each in a file of its own."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.report.figures._error import plot_errors
    from evaluation.report.figures._registration import register
