"""Checks, files, tables, users' modules and the machine. Nothing here is about learning."""

from bayes_fl.utils._door import lazy_door

if lazy_door(__name__):
    from bayes_fl.utils._cells import as_numbers, as_table, as_text
    from bayes_fl.utils._checks import (
        InputError,
        checked,
        choice,
        flag,
        known_keys,
        listed,
        positive,
        precision,
        real,
        unknown,
        whole,
    )
    from bayes_fl.utils._compiled_cache import (
        cache_folder,
        compiled_code_cache,
        heal_cache_faults,
        is_data_free,
        keeping_compiled_code,
    )
    from bayes_fl.utils._files import (
        file_setting,
        plain,
        read_text,
        reading,
        replacing,
        require_version,
        require_writable,
        write_atomically,
    )
    from bayes_fl.utils._hashes import digest, fine_hash, probes, source_hash, values_hash
    from bayes_fl.utils._machine import (
        POOL_SIZE,
        cores,
        machine_memory,
        refusing_what_does_not_fit,
        require_memory,
        share_accelerator,
        terminating_as_ctrl_c,
    )
    from bayes_fl.utils._number_lists import read_numbers
    from bayes_fl.utils._own_code import (
        current_code,
        import_object,
        modules_named,
        once,
        unchanging_code,
        working_folder,
    )
    from bayes_fl.utils._progress import progress_bar, shows_progress
    from bayes_fl.utils._tables import CsvFormat, read_arrays, read_matrix, read_table
    from bayes_fl.utils._version import __version__
