"""A folder of cached files that only its user can reach, and that stays within a size."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

_PRIVATE = 0o700
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_ROOT = 0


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
    _require_own(top)  # before a link is followed
    folder = top.resolve()
    for above in folder.parents:
        _require_guarded(above)
    for name in names:
        _close(folder)
        folder /= name
        _require_own(folder)
    if folder.lstat().st_mode & _OTHERS:
        shutil.rmtree(folder)
    _close(folder)
    return folder


def _require_own(folder: Path) -> None:
    """Make it if it is absent, and raise `PermissionError` if it belongs to another user."""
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
    """Close it to other users, or raise `PermissionError`: some file systems ignore modes."""
    _require_own(folder)
    if not folder.is_symlink():
        folder.chmod(_PRIVATE)
    if folder.is_symlink() or folder.stat().st_mode & _OTHERS:
        raise PermissionError(f"{folder} cannot be closed to other users.")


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
