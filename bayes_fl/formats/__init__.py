"""The containers of stored files, and the one module that knows what earlier releases wrote."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.formats._archives import DamagedArchiveError, read_archive, write_archive
    from bayes_fl.formats._migration import (
        FORMAT_VERSION,
        Json,
        current_manifest,
        current_record,
        current_table_row,
        stored_inputs,
        unpickle,
        upgrade_chains,
        upgrade_pass,
    )
    from bayes_fl.formats._results import (
        INFERENCE,
        POSTERIOR,
        decode_result,
        encode_result,
        open_in_arviz,
    )
