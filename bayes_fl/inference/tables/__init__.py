"""A user's table: reading it, checking it, and turning its categories and gaps into numbers.

`read_data` reads a file, and `checked_data` makes `Data` of any X and y. Its `Encoding` then turns
new rows into inputs in the same way. Nothing here knows a model.
"""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.inference.tables._column_types import encode_classes
    from bayes_fl.inference.tables._data import (
        Data,
        checked_data,
        fitted_columns,
        probe_rows,
        some_rows,
        spaced,
    )
    from bayes_fl.inference.tables._data_checks import is_constant, resolution, suspect_cells
    from bayes_fl.inference.tables._encoding import Encoding
    from bayes_fl.inference.tables._files import read_data, read_new_rows
    from bayes_fl.inference.tables._new_rows import means, quantiles, unmet_cells
