"""Keeping compiled code between runs of the command. The library itself changes no setting of JAX."""

import os
import platform
import warnings

import numpy as np
from platformdirs import user_cache_path

from bayes_fl.utils._hashes import digest


def keep_compiled_code() -> None:
    """Point JAX's own cache at a folder of the user's, unless they have chosen one.

    JAX reads these variables as it loads, and worker processes inherit them. Machines can share a home folder, and
    code for one processor can crash another, so each kind has a folder of its own.
    """
    processor = digest([platform.machine(), np.show_config(mode="dicts")["SIMD Extensions"]])
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("bayes-fl") / "compiled" / processor))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    ignore_cache_faults()


def ignore_cache_faults() -> None:
    """JAX compiles afresh if an entry is damaged or cannot be written, so its warning would only alarm."""
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
