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
    "evaluation/distillation",
    "evaluation/methods",
    "evaluation/store",
    "evaluation/studies",
    "scripts/common",
)
_DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


def script_of(name: str) -> Path:
    return ROOT / f"scripts/measurements/{name}.py"


def code_hash(script: Path, leave_out: str = "", root: Path = ROOT) -> str:
    """Return a hash of the numerical code and of this script, less its function `leave_out`.

    Comments and docstrings do not count.
    """
    return digest([_numerical(root), _statements(script, leave_out)])


def commit() -> str:
    """Return the current commit, with a plus if a file that the hash covers differs from it."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()

    is_changed = git("status", "--porcelain", *_NUMERICAL, "scripts/measurements")
    return git("rev-parse", "--short", "HEAD") + "+" * bool(is_changed)


@cache
def _numerical(root: Path) -> str:
    files = (path for folder in _NUMERICAL for path in (root / folder).rglob("*.py"))
    return digest({path.relative_to(root).as_posix(): _statements(path) for path in files})


def _statements(path: Path, leave_out: str = "") -> str:
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [node for node in tree.body if getattr(node, "name", None) != leave_out]
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)
