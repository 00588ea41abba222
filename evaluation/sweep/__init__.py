"""Planning cells, and computing them here or on a cluster."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.sweep._plan import list_cells, make_plan
    from evaluation.sweep._sweep import complete, execute, fit_one, require_own_folder, run
