"""Without one study's folders and the lines that register it, the rest still works."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STUDIES = sorted(path.name for path in Path(__file__).parent.glob("[a-z]*") if path.is_dir())


def without(study, folder):
    ignored = shutil.ignore_patterns(study, "__pycache__", "test_removal.py")
    for name in ("bayes_fl", "baselines", "evaluation", "scripts", "examples", "tests", "docs"):
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    for name in ("README.md", "pyproject.toml", "CITATION.cff", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for name in ("bayes_fl/studies/__init__.py", "baselines/__init__.py", "evaluation/registry/_registry.py"):
        text, count = re.subn(rf".*studies\.{study}( import \([^)]*\))?.*\n", "", (folder / name).read_text())
        assert count == 1
        (folder / name).write_text(text)
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("study", STUDIES)
def test_no_other_file_names_it(study):
    files = [path for name in ("bayes_fl", "baselines", "evaluation", "tests") for path in (ROOT / name).rglob("*.py")]
    naming = {path.name for path in files if study not in path.parts and f"studies.{study}" in path.read_text()}
    assert naming == {"__init__.py", "_registry.py"}


@pytest.mark.parametrize(
    ("study", "tests"),
    [
        *((study, ["tests/test_interface.py", "-W", "error:The bayes-fl plugin"]) for study in STUDIES[:1]),
        *(pytest.param(study, [], marks=pytest.mark.slow) for study in STUDIES),
    ],
)
def test_the_other_tests_pass(study, tests, tmp_path):
    environment = without(study, tmp_path)
    gone = f"import importlib.util as u; assert not u.find_spec('evaluation.studies.{study}')"
    for arguments in (["-c", gone], ["-m", "pytest", "-qx", *tests]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
