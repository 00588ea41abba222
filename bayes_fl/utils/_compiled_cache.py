"""Keeping compiled code between runs of the command. The library itself changes no setting of JAX.

JAX reads and writes the entries. It runs whatever it finds in its folder, builds the arrays that a
function closes over into that function's entry, and never replaces a damaged one. Its own limit on
size fails for good once an entry lacks the file with its time of use. This module makes up for that.
"""

import os
import platform
import re
import shutil
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from bayes_fl.utils._cache_folder import private_folder, trim
from bayes_fl.utils._hashes import digest

_MOST_BYTES = 500 * 10**6
_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_LEAST_BYTES = "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES"  # a smaller entry is not written
_PREFIX = "private-"
# Their compiled functions take all data as arguments.
_DATA_FREE_PACKAGES = {"bayes_fl", "baselines", "evaluation", "jax", "optax"}
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


@contextmanager
def compiled_code_cache() -> Iterator[None]:
    """Point JAX's cache at a private folder, unless the user has chosen one, and trim it afterwards.

    JAX reads these variables as it loads, and worker processes inherit them. Where no private
    folder is to be had, nothing is cached.
    """
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # XLA's own caches for a GPU fail the run if they cannot be written, and our code is compiled without tuning.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    heal_cache_faults()
    folder = None
    if _FOLDER not in os.environ:
        with suppress(OSError):
            folder = private_folder(user_cache_path("bayes-fl"), "compiled", _folder_name())
            os.environ[_FOLDER] = str(folder)
            _delete_unvetted(folder.parent)
    try:
        yield
    finally:
        if folder:
            with suppress(OSError):
                trim(folder.parent, _MOST_BYTES)


def _folder_name() -> str:
    """Return this kind of processor's: machines can share a home, and one's code can crash another."""
    processor = [platform.machine(), np.show_config(mode="dicts")["SIMD Extensions"]]
    return _PREFIX + digest(processor)


def _delete_unvetted(compiled: Path) -> None:
    """Delete the folders without our prefix, whose entries can hold a user's data."""
    for folder in compiled.iterdir():
        if not folder.name.startswith(_PREFIX):
            shutil.rmtree(folder, ignore_errors=True)


def is_data_free(named: Any) -> bool:
    """Return whether each class and `module:name` among these values is known to close over no data."""
    if isinstance(named, Mapping):
        return is_data_free(list(named.values()))
    if isinstance(named, list | tuple):
        return all(map(is_data_free, named))
    if isinstance(named, type):
        return is_data_free(f"{named.__module__}:{named.__name__}")
    # Python also imports a file whose name is no identifier, such as my-model.py.
    module, _, name = str(named).strip().partition(":")
    return not name.isidentifier() or module.partition(".")[0] in _DATA_FREE_PACKAGES


@contextmanager
def keeping_compiled_code(kept: bool) -> Iterator[None]:
    """Within the block, new code is written to the command's cache only if `kept`.

    Entries are read either way. A folder that the user has chosen keeps everything.
    """
    chosen = os.environ.get(_FOLDER)
    if not chosen or Path(chosen).name != _folder_name():
        yield
        return
    before = int(os.environ.get(_LEAST_BYTES, 0))
    _set_least_bytes(0 if kept else sys.maxsize)
    try:
        yield
    finally:
        _set_least_bytes(before)


def _set_least_bytes(size: int) -> None:
    """Set it for workers and for JAX, without loading JAX for a command that needs none."""
    os.environ[_LEAST_BYTES] = str(size)
    if jax := sys.modules.get("jax"):
        jax.config.update(_LEAST_BYTES.lower(), size)


def heal_cache_faults() -> None:
    """Delete an entry when JAX warns that it cannot read it, so that JAX writes it anew.

    A fault of the cache costs only time, so neither that warning nor one about writing is shown.
    """
    show = warnings.showwarning

    def heal_or_show(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if unreadable := _UNREADABLE.match(str(message)):
            _delete_entries(unreadable[1])
        else:
            show(message, *arguments, **keywords)

    warnings.showwarning = heal_or_show
    warnings.filterwarnings("always", _UNREADABLE.pattern)
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")


def _delete_entries(function: str) -> None:
    """Delete all entries of the function, since JAX does not say which of them is damaged."""
    import jax

    with suppress(OSError):
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(
            f"{function}-*-cache"
        ):
            entry.unlink(missing_ok=True)
