"""Users' own modules: importing from them as they are now, and telling when they have changed."""

import importlib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from bayes_fl.utils._checks import InputError
from bayes_fl.utils._hashes import bytes_hash
from bayes_fl.utils._module_files import is_installed, module_files, working_folder

Hashes = dict[str, str]  # of files, by their modules' names

_PATH = re.compile(r"\s*([^\W\d][\w.]*):[^\W\d]\w*\s*")
_memo: ContextVar[dict[Any, Any] | None] = ContextVar("memo", default=None)
_loaded: dict[str, Hashes] = {}  # for each module, the code that this process holds
_first_seen: dict[
    str, Hashes
] = {}  # that of the files of a module which the user had imported themselves


def import_object(what: str, path: str) -> Any:
    """The object named by `package.module:name`. A module that has been edited is loaded again."""
    module, _, name = path.strip().partition(":")
    try:
        # What the user has imported is at first taken as it is, since they may have set its variables.
        once(module, lambda: _refresh(module, trusted=module in sys.modules))
        with working_folder():
            return getattr(importlib.import_module(module), name)
    except Exception as error:
        hint = ""
        if module.endswith(".py"):
            hint = " Name the module without .py."
        elif module == "__main__":
            hint = " Put it in a file such as mine.py, and name it as mine:NAME."
        elif isinstance(error, ModuleNotFoundError):
            hint = f" Modules are found among the installed packages and in the working folder, {os.getcwd()}."
        raise InputError(
            f"Cannot import the {what} {path!r}: {type(error).__name__}: {error}.{hint}"
        ) from error


def modules_named(value: Any) -> set[str]:
    """The modules of every `package.module:name` among some JSON values."""
    if isinstance(value, Mapping | list | tuple):
        return set().union(
            *map(modules_named, value.values() if isinstance(value, Mapping) else value)
        )
    return {found[1]} if isinstance(value, str) and (found := _PATH.fullmatch(value)) else set()


def current_code(modules: Iterable[str]) -> Hashes:
    """The hashes of these modules' files. What is imported from them next is that code."""
    each = (
        once((module, "current"), partial(_refresh, module, trusted=False))
        for module in sorted(modules)
    )
    return {name: code for hashes in each for name, code in hashes.items()}


@contextmanager
def unchanging_code() -> Iterator[None]:
    """Within the block, each of the user's modules and functions is examined only `once`."""
    token = _memo.set({})
    try:
        yield
    finally:
        _memo.reset(token)


def once(key: Any, examine: Callable[[], Any]) -> Any:
    if (memo := _memo.get()) is None:
        return examine()
    if key not in memo:
        memo[key] = examine()
    return memo[key]


def _refresh(module: str, trusted: bool) -> Hashes:
    """Forget the module, and the user's that it imports, if what this process holds may be out of date."""
    files = module_files(module)
    code = {name: bytes_hash(path.read_bytes()) for name, path in files.items()}
    if not code or module == "__main__" or _loaded.get(module) == code:
        return code
    if trusted and module not in _loaded and _first_seen.setdefault(module, code) == code:
        return code
    if module in _loaded or _first_seen.get(module, code) != code or _may_be_older(files):
        for name in set(files) - {"__main__"}:
            parent, _, child = name.rpartition(".")
            if (stale := sys.modules.pop(name, None)) and getattr(
                sys.modules.get(parent), child, None
            ) is stale:
                delattr(
                    sys.modules[parent], child
                )  # where `from parent import child` would find it
    for path in files.values() if not is_installed(files[module]) else ():
        with suppress(
            OSError
        ):  # Python trusts its compiled copy if the size and the second of the last edit agree
            Path(importlib.util.cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()
    _loaded[module] = code
    return code


def _may_be_older(files: dict[str, Path]) -> bool:
    """Whether one of these modules may have been imported before its file was last written."""
    import multiprocessing

    import psutil

    began = psutil.Process().create_time() - 2  # the two clocks can differ by a second or so
    recent = {
        name for name, path in files.items() if name in sys.modules and path.stat().st_mtime > began
    } - {"__main__"}
    theirs = sorted(
        name for name in recent.difference(*_loaded.values()) if not is_installed(files[name])
    )
    if theirs and not multiprocessing.parent_process():
        warnings.warn(
            f"{', '.join(theirs)} was written after this program began, so it is loaded again from its file. "
            "Variables that you have set in the copy that you imported no longer count.",
            stacklevel=2,
        )
    return bool(recent)
