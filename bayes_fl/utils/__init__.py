"""Checks, files, the machine and progress. Nothing here is about learning."""

from bayes_fl.utils._door import lazy_door

if lazy_door(__name__):
    from bayes_fl.utils._checks import (
        InputError,
        checked,
        choice,
        flag,
        known_keys,
        positive,
        precision,
        real,
        unknown,
        whole,
    )
    from bayes_fl.utils._compiled_cache import (
        compiled_code_cache,
        heal_cache_faults,
        is_data_free,
        keeping_compiled_code,
    )
    from bayes_fl.utils._files import (
        plain,
        read_bytes,
        read_text,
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
    from bayes_fl.utils._module_files import working_folder
    from bayes_fl.utils._own_code import (
        current_code,
        import_object,
        modules_named,
        once,
        unchanging_code,
    )
    from bayes_fl.utils._progress import progress_bar
    from bayes_fl.utils._tables import (
        as_numbers,
        as_table,
        as_text,
        read_arrays,
        read_matrix,
        read_table,
    )
    from bayes_fl.utils._version import __version__
