"""A run's folder, and the table that it holds."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.store._ratios import optimum_rule, theory_column
    from evaluation.store._store import Defaults, Outcome, Store
    from evaluation.store._table import (
        ARRAYS,
        COLUMNS,
        MAX_PANELS,
        build_rows,
        load_results,
        own_columns,
        to_frame,
        write_csv,
    )
