"""Entries to the benchmark: the two ways in, their score, and the leaderboard."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.entries._entry_folder import open_submissions, score_predictions
    from evaluation.entries._files import export_tasks
    from evaluation.entries._leaderboard import Leaderboard, leaderboard
    from evaluation.entries._running import benchmark
    from evaluation.entries._score import Score
    from evaluation.entries._submission import Submission, join_told
    from evaluation.entries._views import FORMATS, describe_score
