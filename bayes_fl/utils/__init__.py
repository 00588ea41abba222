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
    from bayes_fl.utils._files import (
        digest,
        plain,
        read_text,
        replacing,
        require_version,
        require_writable,
        write_atomically,
    )
    from bayes_fl.utils._machine import POOL_SIZE, cores, machine_memory, require_memory
    from bayes_fl.utils._own_code import import_object, source_hash, values_hash
    from bayes_fl.utils._progress import progress_bar
    from bayes_fl.utils._version import __version__
