"""The files that make up a user's module: its own and, unless it is installed, those of the user's that it imports."""

import ast
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

_OURS = ("bayes_fl", "baselines", "evaluation")
_STANDARD = Path(sysconfig.get_path("stdlib"))


@contextmanager
def working_folder() -> Iterator[None]:
    """Search it for modules, and last of all, so that a user's evaluation.py or baselines.py cannot shadow ours."""
    sys.path.append(folder := os.getcwd())
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def module_files(module: str) -> dict[str, Path]:
    files, seen, pending = {}, set(), [module]
    while pending:
        if (name := pending.pop()) in seen or name.partition(".")[0] in _OURS:
            continue
        seen.add(name)
        path, package = _locate(name)
        if path is None or (name != module and is_installed(path)):
            continue
        files[name] = path
        if not is_installed(path):
            pending += [name.rpartition(".")[0], *_imports(path.read_bytes(), package)]
    return files if module in files else {}


def is_installed(path: Path) -> bool:
    return path.is_relative_to(_STANDARD) or bool(
        {"site-packages", "dist-packages"} & set(path.parts)
    )


def _locate(name: str) -> tuple[Path | None, str]:
    """The Python file that importing `name` would run now, and its package. Nothing is imported."""
    origin, folders = (None, []) if name == "__main__" else _find(name)
    path = Path(origin or getattr(sys.modules.get(name), "__file__", None) or "")
    return (
        path if path.suffix == ".py" and path.is_file() else None,
        name if folders else name.rpartition(".")[0],
    )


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
                        base = importlib.util.resolve_name(
                            "." * node.level + (node.module or ""), package
                        )
                        names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
                case ast.Call(args=[ast.Constant(value=str(name)), *_]) if "import" in ast.unparse(
                    node.func
                ):
                    names.append(name)
    return names
