"""The benchmark: its tasks with their stored optima, the two ways in, scores and the leaderboard.

It builds on the sweep, which knows of its instances only through the registry. Exporting tasks and
scoring predictions do not load JAX. The folder cannot be called `benchmark`, since importing it
would then hide the function `evaluation.benchmark`.
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.suite._benchmark import benchmark
    from evaluation.suite._leaderboard import FORMATS, Leaderboard, leaderboard
    from evaluation.suite._score import Score, score_predictions
    from evaluation.suite._submissions import Submission, export_tasks, join_told, open_submissions
    from evaluation.suite._tasks import (
        BASELINES,
        REFERENCES,
        SUITE,
        Task,
        TaskInstance,
        fingerprint,
        read_stored,
        register,
        tasks,
        write_stored,
    )
