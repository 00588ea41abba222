"""The docs' examples and the example script run as they are written."""

import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from evaluation.cli._commands import app
from evaluation.config import expand, parse_toml
from evaluation.config._config import build_config

ROOT = Path(__file__).parents[1]
STUDIES = pytest.param(
    "guide/studies",
    marks=[pytest.mark.study("hard_directions"), pytest.mark.study("learning_rate")],
)
QUICK_PAGES = [
    "reference/command-line",
    "methods/tap",
    "methods/width",
    "guide/posteriors",
    "guide/one-pass",
]
# So that a new page is tested without being listed. The tutorial runs from a wheel, in
# test_install.py.
LONGER_PAGES = [
    page
    for path in sorted(ROOT.glob("docs/*/*.md"))
    if (page := f"{path.parent.name}/{path.stem}")
    not in (*QUICK_PAGES, "guide/studies", "guide/tutorial")
    and re.search(r"^(```python|bayes-fl )", path.read_text(), flags=re.MULTILINE)
]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), flags=re.DOTALL | re.MULTILINE
    )


def run_page(page):
    """Its examples in order, in the working folder.

    Returns the names that its Python blocks define.
    """
    names, text = {"__name__": "__main__"}, (ROOT / page).read_text()
    for language, code in re.findall(
        r"^```(python|sh|toml)\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE
    ):
        if named := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(named[1]).write_text(code)
            importlib.invalidate_caches()
        elif language == "python":
            exec(code, names)
        for line in re.findall(r"^bayes-fl (.*)", code, flags=re.MULTILINE):
            words = shlex.split(line, comments=True)
            words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, (line, done.output)
            if target:
                Path(target).write_text(done.stdout)
    return names


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize(
    "page",
    [*QUICK_PAGES, STUDIES, *(pytest.param(page, marks=pytest.mark.slow) for page in LONGER_PAGES)],
)
def test_a_pages_examples(page, elsewhere):
    assert blocks(f"docs/{page}.md", "(?:python|sh)")
    run_page(f"docs/{page}.md")


@pytest.mark.slow
def test_the_command_of_an_array_job(elsewhere):
    (command,) = re.findall(
        r"--wrap 'bayes-fl (.*)'", "".join(blocks("docs/guide/sweeps.md", "sh"))
    )
    words = shlex.split(command.replace("$SLURM_ARRAY_TASK_ID", "20"))
    assert (
        "cells to compute"
        in CliRunner().invoke(app, [*words, "--dry-run"], catch_exceptions=False).stdout
    )


def test_every_link_of_the_readme_has_its_target():
    """`make site` checks those of the manual."""
    links = re.findall(r'(?:\]\(|src=")([\w./-]+)', (ROOT / "README.md").read_text())
    assert links and all((ROOT / link).exists() for link in links)


@pytest.mark.slow
def test_the_readmes_examples(elsewhere):
    assert run_page("README.md")["posterior"].converged


def test_the_tutorial_needs_at_most_ten_terms_and_the_glossary_has_them():
    tutorial = (ROOT / "docs/guide/tutorial.md").read_text()
    terms = set(re.findall(r"\*(\w[\w ]*)\*", tutorial.partition("\n## ")[2]))
    glossary = (ROOT / "docs/glossary.md").read_text().lower()
    assert 0 < len(terms) <= 10
    assert not [term for term in terms if f"| {term.lower()} |" not in glossary]


def test_only_the_changelog_names_a_past_release():
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        assert not re.search(r"(?i)\b(release|version|bayes-fl|v) ?0\.\d", path.read_text()), path


def test_the_example_config():
    assert (
        len(
            expand(
                build_config(parse_toml(blocks("docs/reference/configs.md", "toml")[0]), "large")
            )
        )
        == 32
    )


@pytest.mark.slow
def test_own_estimators_enter_a_comparison(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "examples/own_estimator.py", "out"], cwd=tmp_path, check=True
    )
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert {"own_estimator:SingleIndex", "sklearn.neural_network:MLPRegressor"} < set(
        table["method"]
    )
    assert (table["ratio"] > 1).all() and (table["features_found"] >= 1).all()
