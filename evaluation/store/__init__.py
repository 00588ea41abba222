"""A run's folder, and the table that it holds."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.store._loading import load_results
    from evaluation.store._migration import current_settings, revision_of
    from evaluation.store._posterior import load_posterior
    from evaluation.store._reference import KINDS, Z_90, start_named, stored_reference
    from evaluation.store._remarks import FAILURE, WARNING, Remark, check_of
    from evaluation.store._source import open_results
    from evaluation.store._store import Outcome, Store, is_no_optimum
    from evaluation.store._table import (
        ARRAYS,
        COLUMNS,
        FINGERPRINTS,
        MAX_PANELS,
        PROBLEM_COLUMNS,
        build_rows,
        csv_text,
        own_columns,
        to_frame,
        write_csv,
    )
    from evaluation.store._theory import predictions, theory_over
