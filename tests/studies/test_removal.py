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
DOOR = "bayes_fl/studies/__init__.py"
INTERFACE = ["tests/test_interface.py", "-W", "error:The bayes-fl plugin"]


def without(studies, folder):
    ignored = shutil.ignore_patterns(*studies, "__pycache__", "test_removal.py")
    for name in ("bayes_fl", "baselines", "evaluation", "scripts", "examples", "tests", "docs"):
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    for name in ("README.md", "CHANGELOG.md", "pyproject.toml", "CITATION.cff", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for name in (DOOR, "baselines/__init__.py", "evaluation/registry/_registry.py"):
        for study in studies:
            text, count = re.subn(
                rf".*studies\.{study}( import \([^)]*\))?.*\n", "", (folder / name).read_text()
            )
            assert count == 1
            (folder / name).write_text(text)
    with (folder / DOOR).open("a") as door:
        door.write("    pass\n")  # its `if` needs a body when no study is left
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("study", STUDIES)
def test_no_other_file_names_it(study):
    files = [
        path
        for name in ("bayes_fl", "baselines", "evaluation", "tests")
        for path in (ROOT / name).rglob("*.py")
    ]
    naming = {
        path.name
        for path in files
        if study not in path.parts and f"studies.{study}" in path.read_text()
    }
    assert naming == {"__init__.py", "_registry.py"}


@pytest.mark.parametrize(
    ("studies", "tests"),
    [
        pytest.param(STUDIES[:1], INTERFACE, id="interface"),
        *(
            pytest.param([study], ["tests/studies", *INTERFACE], id=study, marks=pytest.mark.slow)
            for study in STUDIES
        ),
        pytest.param(STUDIES, [], id="all", marks=pytest.mark.slow),
    ],
)
def test_the_other_tests_pass(studies, tests, tmp_path):
    """The other studies need no one of them, and the rest of the product needs none."""
    environment = without(studies, tmp_path)
    gone = f"import importlib.util as u; assert not u.find_spec('evaluation.studies.{studies[0]}')"
    for arguments in (["-c", gone], ["-m", "pytest", "-q", *tests]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
