"""Keeping compiled code between runs of the command. The library changes no setting of JAX.

JAX reads and writes the entries. This module makes up for four things:

- JAX runs whatever it finds in its folder, so `private_folder` closes that to other users.
- An entry holds the arrays that its function closes over, so `keeping_compiled_code` writes none
  while a user's code runs.
- JAX never replaces a damaged entry, so `heal_cache_faults` deletes it.
- JAX's limit on size fails for good once an entry lacks the file with its time of use, so `trim`
  takes its place.
"""

import os
import platform
import re
import shutil
import stat
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from bayes_fl.utils._hashes import digest

_MOST_BYTES = 500 * 10**6
_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_LEAST_BYTES = "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES"  # a smaller entry is not written
_PREFIX = "private-"  # of a folder whose entries hold no user's data
# Their compiled functions take all data as arguments.
_DATA_FREE_PACKAGES = {"bayes_fl", "baselines", "evaluation", "jax", "optax"}
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")

_PRIVATE = 0o700
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_ROOT = 0


@contextmanager
def compiled_code_cache() -> Iterator[None]:
    """Point JAX's cache at a private folder, unless the user has chosen one, and trim it after.

    JAX reads these variables as it loads, and worker processes inherit them. Where no private
    folder is to be had, nothing is cached.
    """
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # XLA's caches of tuning for a GPU fail the run if they cannot be written, and we do not tune.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    heal_cache_faults()
    folder = None
    if _FOLDER not in os.environ:
        with suppress(OSError):
            folder = cache_folder("compiled", _folder_name())
            os.environ[_FOLDER] = str(folder)
            for other in folder.parent.iterdir():
                if not other.name.startswith(_PREFIX):
                    shutil.rmtree(other, ignore_errors=True)
    try:
        yield
    finally:
        if folder:
            with suppress(OSError):
                trim(folder.parent, _MOST_BYTES)


def _folder_name() -> str:
    """Return the name for this kind of processor, since its code could crash another kind."""
    processor = [platform.machine(), np.show_config(mode="dicts")["SIMD Extensions"]]
    return _PREFIX + digest(processor)


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the files under the folder that were used longest ago, until the others fit."""
    files = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # another command may be trimming too
            status = path.lstat()
            if stat.S_ISREG(status.st_mode):
                last_use = max(status.st_atime, status.st_mtime)
                files.append((last_use, status.st_size, path))
    room = most_bytes
    for _, size, path in sorted(files, reverse=True):
        if size <= room:
            room -= size
        else:
            with suppress(OSError):
                path.unlink()


# Keeping users' data out of the cache


def is_data_free(named: Any) -> bool:
    """Return whether every class and `module:name` in these values closes over no data."""
    if isinstance(named, Mapping):
        return is_data_free(list(named.values()))
    if isinstance(named, list | tuple):
        return all(map(is_data_free, named))
    if isinstance(named, type):
        return is_data_free(f"{named.__module__}:{named.__name__}")
    # Any text before the colon counts, so that a flag such as optimizer=mine:rule does too.
    module, _, name = str(named).strip().partition(":")
    return not name.isidentifier() or module.partition(".")[0] in _DATA_FREE_PACKAGES


@contextmanager
def keeping_compiled_code(kept: bool) -> Iterator[None]:
    """Within the block, write new code to the command's cache only if `kept`.

    Entries are read either way. A folder that the user has chosen keeps everything.
    """
    folder = os.environ.get(_FOLDER)
    if not folder or Path(folder).name != _folder_name():
        yield
        return
    before = int(os.environ.get(_LEAST_BYTES, 0))
    _set_least_bytes(0 if kept else sys.maxsize)
    try:
        yield
    finally:
        _set_least_bytes(before)


def _set_least_bytes(size: int) -> None:
    """Set the size of the smallest entry that is written, for workers and for JAX if loaded."""
    os.environ[_LEAST_BYTES] = str(size)
    if jax := sys.modules.get("jax"):
        jax.config.update(_LEAST_BYTES.lower(), size)


# Replacing damaged entries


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

    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    with suppress(OSError):
        for entry in folder.glob(f"{function}-*-cache"):
            entry.unlink(missing_ok=True)


# Keeping other users out of the folder


def cache_folder(*names: str) -> Path:
    """Return this folder in the user's cache, which is made and closed to others if need be."""
    return private_folder(user_cache_path("bayes-fl"), *names)


def private_folder(top: Path, *names: str) -> Path:
    """Make the folder `top/names...`, close it and `top` to other users, and return its real path.

    If the folder was open to others, what it holds is deleted. Raises `OSError` if it cannot be
    made, or if another user could put something else in its place.
    """
    if os.name == "nt":  # the cache lies in the user's profile, which Windows closes to others
        top.joinpath(*names).mkdir(_PRIVATE, parents=True, exist_ok=True)
        return top.joinpath(*names)
    for above in reversed(top.parents):
        if not above.is_dir():
            above.mkdir(_PRIVATE, exist_ok=True)
    _make_own(top)  # before a link is followed
    folder = top.resolve()
    for above in folder.parents:
        _require_guarded(above)
    for name in names:
        _close(folder)
        folder /= name
        _make_own(folder)
    if folder.lstat().st_mode & _OTHERS:
        shutil.rmtree(folder)
    _close(folder)
    return folder


def _make_own(folder: Path) -> None:
    """Make the folder if it is absent, and raise `PermissionError` if another user owns it."""
    folder.mkdir(_PRIVATE, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user.")


def _require_guarded(folder: Path) -> None:
    """Raise `PermissionError` if another user can rename what this user keeps in the folder."""
    status = folder.stat()
    is_own_group = status.st_gid == os.getegid()
    writers = stat.S_IWOTH if is_own_group else stat.S_IWOTH | stat.S_IWGRP
    is_sticky = status.st_mode & stat.S_ISVTX  # as /tmp is, where only its owner can rename a file
    is_open = status.st_mode & writers and not is_sticky
    if is_open or status.st_uid not in (os.geteuid(), _ROOT):
        raise PermissionError(f"Another user can change {folder}.")


def _close(folder: Path) -> None:
    """Close the folder to other users, or raise `PermissionError` where modes are ignored."""
    _make_own(folder)
    if not folder.is_symlink():
        folder.chmod(_PRIVATE)
    if folder.is_symlink() or folder.stat().st_mode & _OTHERS:
        raise PermissionError(f"{folder} cannot be closed to other users.")
