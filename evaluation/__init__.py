"""The harness: from a preset or a config to a table and a report."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.distillation import Distillation as Distillation, distil as distil
    from evaluation.methods import Estimator as Estimator, score as score
    from evaluation.registry import ProblemFamily as ProblemFamily
    from evaluation.report import Drawing as Drawing, plot as plot, write_report as write_report
    from evaluation.store import load_posterior as load_posterior, load_results as load_results
    from evaluation.suite import (
        benchmark as benchmark,
        export_tasks as export_tasks,
        leaderboard as leaderboard,
        score_predictions as score_predictions,
        tasks as tasks,
    )
    from evaluation.sweep import run as run
