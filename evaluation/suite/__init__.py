"""The benchmark: its tasks with their optima, the ways in, scores and the leaderboard.

It builds on the sweep, which knows of its instances only through the registry. Exporting tasks and
scoring predictions on stored instances do not load JAX. The folder cannot be called `benchmark`,
since importing it would then hide the function `evaluation.benchmark`.
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.suite._benchmark import benchmark
    from evaluation.suite._files import export_tasks
    from evaluation.suite._folders import open_entries, score_predictions
    from evaluation.suite._fresh import solve
    from evaluation.suite._instances import WIDEST, TaskInstance
    from evaluation.suite._leaderboard import FORMATS, Leaderboard, leaderboard
    from evaluation.suite._references import compute_reference, measure_optimum
    from evaluation.suite._registration import register
    from evaluation.suite._score import BUDGET, Score, score_submission
    from evaluation.suite._stored import BASELINES, REFERENCES, read_stored, write_stored
    from evaluation.suite._submissions import InstanceResult, Submission, join_told
    from evaluation.suite._tasks import TASK_NAMES, Suite, Task, task_names, tasks
