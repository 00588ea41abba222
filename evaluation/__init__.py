"""The harness: from a preset or a config to a table and a report."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.methods import Estimator as Estimator, score as score
    from evaluation.registry import ProblemFamily as ProblemFamily
    from evaluation.report import Drawing as Drawing, plot as plot, write_report as write_report
    from evaluation.store import load_posterior as load_posterior, load_results as load_results
    from evaluation.sweep import run as run
