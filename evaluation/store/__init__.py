"""A run's folder, and the rows and the table that it holds."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.store._folder import Outcome, Store, is_no_optimum
    from evaluation.store._optimum import SOURCES, Z_90, build_rows, start_named, stored_reference
    from evaluation.store._row import (
        ARRAYS,
        COLUMNS,
        FINGERPRINTS,
        GIVEN_TEACHER,
        PROBLEM_COLUMNS,
        Role,
        Row,
    )
    from evaluation.store._table import (
        csv_text,
        load_posterior,
        load_results,
        open_results,
        own_columns,
        to_frame,
    )
    from evaluation.store._theory import MAX_PANELS, predictions, theory_over
