"""Users' own modules: importing from them as they are now, and telling when they have changed.

A module's code is its file and, unless it is an installed package's, the files of the user's that it imports.
"""

import ast
import importlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from bayes_fl.utils._checks import InputError
from bayes_fl.utils._hashes import bytes_hash, digest

_OURS = ("bayes_fl", "baselines", "evaluation")
_PATH = re.compile(r"\s*([^\W\d][\w.]*):[^\W\d]\w*\s*")
_STANDARD = Path(sysconfig.get_path("stdlib"))
_loaded: dict[str, str] = {}  # for each module, the hash of the code that this process holds
_first_seen: dict[str, str] = {}  # that of the files of a module which the user had imported themselves


def import_object(what: str, path: str) -> Any:
    """The object named by `package.module:name`. A module that has been edited is loaded again."""
    module, _, name = path.strip().partition(":")
    try:
        # What the user has imported is at first taken as it is, since they may have set its variables.
        _refresh(module, trusted=module in sys.modules)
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
        raise InputError(f"Cannot import the {what} {path!r}: {type(error).__name__}: {error}.{hint}") from error


@contextmanager
def working_folder() -> Iterator[None]:
    """Search it for modules, and last of all, so that a user's evaluation.py or baselines.py cannot shadow ours."""
    sys.path.append(folder := os.getcwd())
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def modules_named(value: Any) -> set[str]:
    """The modules of every `package.module:name` among some JSON values."""
    if isinstance(value, Mapping | list | tuple):
        return set().union(*map(modules_named, value.values() if isinstance(value, Mapping) else value))
    return {found[1]} if isinstance(value, str) and (found := _PATH.fullmatch(value)) else set()


def current_code(modules: Iterable[str]) -> str:
    """A hash of these modules' code, empty if there is none. What is imported from them next is that code."""
    hashes = {module: code for module in sorted(modules) if (code := _refresh(module, trusted=False))}
    return digest(hashes) if hashes else ""


def _refresh(module: str, trusted: bool) -> str:
    """Forget the module, and the user's that it imports, if what this process holds may be out of date."""
    if not (files := _files(module)):
        return ""
    code = digest({name: bytes_hash(path.read_bytes()) for name, path in files.items()})
    if module == "__main__" or _loaded.get(module) == code:
        return code
    if trusted and module not in _loaded and _first_seen.setdefault(module, code) == code:
        return code
    import psutil

    began = psutil.Process().create_time() - 2  # the two clocks can differ by a second or so
    if (
        module in _loaded
        or trusted
        or any(name in sys.modules and path.stat().st_mtime > began for name, path in files.items())
    ):
        for name in set(files) - {"__main__"}:
            parent, _, child = name.rpartition(".")
            if (stale := sys.modules.pop(name, None)) and getattr(sys.modules.get(parent), child, None) is stale:
                delattr(sys.modules[parent], child)  # where `from parent import child` would find it
    for path in files.values() if not _is_installed(files[module]) else ():
        with suppress(OSError):  # Python trusts its compiled copy if the size and the second of the last edit agree
            Path(importlib.util.cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()
    _loaded[module] = code
    return code


def _files(module: str) -> dict[str, Path]:
    files, seen, pending = {}, set(), [module]
    while pending:
        if (name := pending.pop()) in seen or name.partition(".")[0] in _OURS:
            continue
        seen.add(name)
        path, package = _locate(name)
        if path is None or (name != module and _is_installed(path)):
            continue
        files[name] = path
        if not _is_installed(path):
            pending += [name.rpartition(".")[0], *_imports(path.read_bytes(), package)]
    return files if module in files else {}


def _is_installed(path: Path) -> bool:
    return path.is_relative_to(_STANDARD) or bool({"site-packages", "dist-packages"} & set(path.parts))


def _locate(name: str) -> tuple[Path | None, str]:
    """The Python file that importing `name` would run now, and its package. Nothing is imported."""
    origin, folders = (None, []) if name == "__main__" else _find(name)
    path = Path(origin or getattr(sys.modules.get(name), "__file__", None) or "")
    return path if path.suffix == ".py" and path.is_file() else None, name if folders else name.rpartition(".")[0]


def _find(name: str) -> tuple[str | None, list[str]]:
    """Its file and, for a package, its folders. `importlib.util.find_spec` would import its parents."""
    parent, _, last = name.rpartition(".")
    folders = _find(parent)[1] if parent else None
    if not last or folders == []:
        return None, []
    with working_folder():
        for finder in [PathFinder] if parent else sys.meta_path:
            if spec := finder.find_spec(last, folders):
                return spec.origin, list(spec.submodule_search_locations or ())
    return None, []


@lru_cache(maxsize=256)
def _imports(source: bytes, package: str) -> list[str]:
    """Every name that may be a module which this source imports, also inside a function or by `import_module`."""
    names = []
    with suppress(SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import():
                    names += [alias.name for alias in node.names]
                case ast.ImportFrom():
                    with suppress(ImportError):
                        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                        names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
                case ast.Call(args=[ast.Constant(value=str(name)), *_]) if "import" in ast.unparse(node.func):
                    names.append(name)
    return names
