"""Which code a measurement ran."""

import ast
import subprocess
from functools import cache
from pathlib import Path

from bayes_fl.utils import digest

ROOT = Path(__file__).parents[1]
_NUMERICAL = (
    "bayes_fl",
    "baselines",
    "evaluation/methods",
    "evaluation/store",
    "evaluation/studies",
    "scripts/common",
)
_DISTILLATION = "evaluation/distillation"  # no other numerical code imports it
_DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


def script_of(name: str) -> Path:
    return ROOT / f"scripts/measurements/{name}.py"


def code_hash(script: Path, leave_out: str = "", root: Path = ROOT) -> str:
    """Return a hash of the numerical code and of this script, less its function `leave_out`.

    Comments and docstrings do not count. Distillation counts only for a script that names it.
    """
    distils = "distil" in _statements(script)
    folders = (*_NUMERICAL, _DISTILLATION) if distils else _NUMERICAL
    return digest([_hash_of(folders, root), _statements(script, leave_out)])


def commit() -> str:
    """Return the current commit, with a plus if a file that the hash covers differs from it."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()

    is_changed = git("status", "--porcelain", *_NUMERICAL, _DISTILLATION, "scripts/measurements")
    return git("rev-parse", "--short", "HEAD") + "+" * bool(is_changed)


@cache
def _hash_of(folders: tuple[str, ...], root: Path) -> str:
    files = (path for folder in folders for path in (root / folder).rglob("*.py"))
    return digest({path.relative_to(root).as_posix(): _statements(path) for path in files})


def _statements(path: Path, leave_out: str = "") -> str:
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [node for node in tree.body if getattr(node, "name", None) != leave_out]
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)
