"""From a preset, a file or a dict to checked cells."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.config._cells import (
        METHOD_KEYS,
        Cell,
        Entry,
        expand,
        load_current_code,
        make_entry,
        sources_of,
    )
    from evaluation.config._config import OPTIMA, Config, Source, load_config, presets
    from evaluation.config._optimum import optimum_entries
    from evaluation.config._sizes import (
        has_own_architecture,
        make_problem,
        overridden,
        problem_from,
    )
    from evaluation.config._toml import parse_toml, parse_value
