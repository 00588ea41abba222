"""Users' own modules: importing from them as they are now, and telling when they have changed.

A module's *code* is a hash of each of its files: its own and, unless it is installed, those of the
user's modules that it imports. A result is stored with the code that made it. Python imports a
module only once, so one whose code has changed is dropped from `sys.modules` before it is used.
"""

import ast
import importlib.util
import os
import pkgutil
import re
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from bayes_fl.utils._checks import InputError
from bayes_fl.utils._hashes import bytes_hash

Code = dict[str, str]  # the hashes of files, by their modules' names
Files = dict[str, Path]  # by their modules' names

_PATH = re.compile(r"\s*([^\W\d][\w.]*):[^\W\d]\w*\s*")  # package.module:name
_OURS = ("bayes_fl", "baselines", "evaluation")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_CLOCK_ERROR = 2  # seconds by which the times of a file and of a process may disagree

_loaded: dict[str, Code] = {}  # the code that this process holds, for each module
_first_seen: dict[str, Code] = {}  # that on disk, for a module that the user had imported already
_memo: ContextVar[dict[Any, Any] | None] = ContextVar("memo", default=None)


def import_object(what: str, path: str) -> Any:
    """Return the object named `package.module:name`. An edited module is loaded again."""
    module = path.strip().partition(":")[0]
    try:
        if not modules_named(path):  # no edit to it would be noticed
            raise ValueError("write it as package.module:name, with names that Python can import")
        once(module, partial(_refresh, module, trust_import=module in sys.modules))
        with working_folder():
            return pkgutil.resolve_name(path.strip())
    except Exception as error:  # the user's code may raise anything
        hint = ""
        if module.endswith(".py"):
            hint = " Name the module without .py."
        elif module == "__main__":
            hint = " Put it in a file such as mine.py, and name it as mine:NAME."
        elif isinstance(error, ModuleNotFoundError):
            places = f"among the installed packages and in the working folder, {os.getcwd()}"
            hint = f" Modules are found {places}."
        raise InputError(
            f"Cannot import the {what} {path!r}: {type(error).__name__}: {error}.{hint}"
        ) from error


def modules_named(value: Any) -> set[str]:
    """Return the module of every `package.module:name` among some JSON values."""
    if isinstance(value, Mapping):
        return modules_named(list(value.values()))
    if isinstance(value, list | tuple):
        return set().union(*map(modules_named, value))
    found = isinstance(value, str) and _PATH.fullmatch(value)
    return {found[1]} if found else set()


def current_code(modules: Iterable[str]) -> Code:
    """Return the code of these modules on disk. What is imported from them next is that code."""
    code: Code = {}
    for module in sorted(modules):
        code |= once((module, "current"), partial(_refresh, module, trust_import=False))
    return code


@contextmanager
def unchanging_code() -> Iterator[None]:
    """Within the block, examine each of the user's modules and functions only `once`."""
    token = _memo.set({})
    try:
        yield
    finally:
        _memo.reset(token)


def once(key: Any, examine: Callable[[], Any]) -> Any:
    """Return `examine()`. Within `unchanging_code`, it is called only once for each key."""
    memo = _memo.get()
    if memo is None:
        return examine()
    if key not in memo:
        memo[key] = examine()
    return memo[key]


@contextmanager
def working_folder() -> Iterator[None]:
    """Search the working folder for modules, and last, so that its files cannot shadow ours."""
    folder = os.getcwd()
    sys.path.append(folder)
    try:
        yield
    finally:  # the user's code may have added to the path meanwhile
        from_end = sys.path[::-1].index(folder)
        del sys.path[-1 - from_end]


# Dropping what is out of date


def _refresh(module: str, trust_import: bool) -> Code:
    """Return the module's code on disk, and make the next import load it if this process may not.

    With `trust_import`, a copy that the user has imported stays until its files change, since
    they may have set its variables.
    """
    files = _files_of(module)
    code = {name: bytes_hash(path.read_bytes()) for name, path in files.items()}
    if not code or module == "__main__" or _loaded.get(module) == code:
        return code
    if trust_import and module not in _loaded and _first_seen.setdefault(module, code) == code:
        return code

    was_edited = module in _loaded or _first_seen.get(module, code) != code
    if was_edited or _may_predate_an_edit(files):
        for name in files.keys() - {"__main__"}:
            _forget(name)
    if not _is_installed(files[module]):
        # Python trusts its compiled copy if the size and the second of the last edit agree.
        for path in files.values():
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()
    _loaded[module] = code
    return code


def _forget(name: str) -> None:
    """Drop a module from `sys.modules`, and from where `from parent import child` finds it."""
    stale = sys.modules.pop(name, None)
    parent, _, child = name.rpartition(".")
    if stale and getattr(sys.modules.get(parent), child, None) is stale:
        delattr(sys.modules[parent], child)


def _may_predate_an_edit(files: Files) -> bool:
    """Return whether one of the modules may have been imported before its file was last written.

    It warns of those that the user imported, whose copies are then set aside.
    """
    import multiprocessing

    import psutil

    began = psutil.Process().create_time() - _CLOCK_ERROR
    imported = [name for name in files if name in sys.modules and name != "__main__"]
    recent = {name for name in imported if files[name].stat().st_mtime > began}
    not_by_us = recent.difference(*_loaded.values())
    by_user = sorted(name for name in not_by_us if not _is_installed(files[name]))
    if by_user and not multiprocessing.parent_process():
        warnings.warn(
            f"{', '.join(by_user)} was written after this program began, so it is loaded again "
            "from its file. Variables that you have set in the copy that you imported no longer "
            "count.",
            stacklevel=2,
        )
    return bool(recent)


# Finding a module's files without importing it


def _files_of(module: str) -> Files:
    """Return the module's file and those of the user's that it imports, or none if it has none."""
    files = {}
    seen = set()
    pending = [module]
    while pending:
        name = pending.pop()
        if name in seen or name.partition(".")[0] in _OURS:
            continue
        seen.add(name)
        origin, folders = _find(name)
        path = Path(origin or getattr(sys.modules.get(name), "__file__", None) or "")
        if path.suffix != ".py" or not path.is_file():
            continue
        if not _is_installed(path):
            files[name] = path
            parent = name.rpartition(".")[0]
            package = name if folders else parent
            pending += [parent, *_imported_names(path.read_bytes(), package)]
        elif name == module:
            files[name] = path
    return files


def _is_installed(path: Path) -> bool:
    in_packages = "site-packages" in path.parts or "dist-packages" in path.parts
    return in_packages or path.is_relative_to(_STANDARD_LIBRARY)


def _find(name: str) -> tuple[str | None, list[str]]:
    """Return the file that importing `name` would run now and, for a package, its folders.

    `importlib.util.find_spec` would import its parents.
    """
    parent, _, last = name.rpartition(".")
    folders = _find(parent)[1] if parent else None
    if name == "__main__" or not last or folders == []:
        return None, []
    finders: Any = [PathFinder] if parent else sys.meta_path
    with working_folder():
        for finder in finders:
            if spec := finder.find_spec(last, folders):
                return spec.origin, list(spec.submodule_search_locations or ())
    return None, []


@lru_cache(maxsize=256)
def _imported_names(source: bytes, package: str) -> list[str]:
    """Return every name that may be a module which the source imports, at any place."""
    names = []
    with suppress(SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import():
                    names += [alias.name for alias in node.names]
                case ast.ImportFrom():
                    relative = "." * node.level + (node.module or "")
                    with suppress(ImportError):
                        base = importlib.util.resolve_name(relative, package)
                        names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
                case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                    if "import" in ast.unparse(node.func):  # such as import_module("mine")
                        names.append(name)
    return names
