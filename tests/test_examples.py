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

from bayes_fl import Problem, sample
from evaluation.cli._commands import app
from evaluation.config import expand, parse_toml
from evaluation.config._config import build_config

ROOT = Path(__file__).parents[1]
STUDIES = pytest.param("studies", marks=[pytest.mark.study("hard_directions"), pytest.mark.study("learning_rate")])
RECIPES = pytest.param("recipes", marks=pytest.mark.slow)
QUICK_PAGES = ["command-line", "model", "tap", "posteriors", "width"]
PAGES_WITH_COMMANDS = ["recipes", "command-line", "model", "studies"]
# So that a new page is tested without being listed.
LONGER_PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if path.stem not in PAGES_WITH_COMMANDS
    and re.search(r"^(```python|bayes-fl )", path.read_text(), flags=re.MULTILINE)
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), flags=re.DOTALL | re.MULTILINE)


def run_page(page, shell):
    """Its examples in order, in the working folder. Returns the names that its Python blocks define."""
    names, text = {"__name__": "__main__"}, (ROOT / page).read_text()
    for language, code in re.findall(r"^```(python|sh|toml)\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE):
        if named := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(named[1]).write_text(code)
            importlib.invalidate_caches()
        elif language == "python":
            exec(code, names)
        for line in re.findall(r"^bayes-fl (.*)", code, flags=re.MULTILINE) if shell else ():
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


def test_the_readme_example():
    names = run_page("README.md", shell=False)
    assert names["posterior"].converged
    assert names["posterior"].error < names["error"] < 4 * names["theory"].error


@pytest.mark.parametrize("page", [*QUICK_PAGES, RECIPES, STUDIES])
def test_a_pages_examples(page, elsewhere):
    assert blocks(f"docs/{page}.md", "(?:python|sh)")
    run_page(f"docs/{page}.md", shell=page in PAGES_WITH_COMMANDS)


@pytest.mark.slow
@pytest.mark.parametrize("page", LONGER_PAGES)
def test_every_other_example(page, elsewhere):
    run_page(page, shell=True)


@pytest.mark.slow
def test_the_command_of_an_array_job(elsewhere):
    (command,) = re.findall(r"--wrap 'bayes-fl (.*)'", "".join(blocks("docs/clusters.md", "sh")))
    words = shlex.split(command.replace("$SLURM_ARRAY_TASK_ID", "20"))
    assert "cells to compute" in CliRunner().invoke(app, [*words, "--dry-run"], catch_exceptions=False).stdout


def test_every_link_between_pages_has_its_target():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            content = (page.parent / (path or page.name)).read_bytes()
            headings = re.findall(r"^#+ (.*)", content.decode() if anchor else "", flags=re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page.name, path, anchor)


def test_the_example_config():
    assert len(expand(build_config(parse_toml(blocks("docs/sweeps.md", "toml")[0]), "large"))) == 32


@pytest.mark.slow
def test_own_estimators_enter_a_comparison(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/own_estimator.py", "out"], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "out/results.csv")
    assert {"own_estimator:SingleIndex", "sklearn.neural_network:MLPRegressor"} < set(table["method"])
    assert (table["ratio"] > 1).all() and (table["features_found"] >= 1).all()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "warmup"), [("stock-mclmc", 600), ("stock-nuts", 150)])
def test_the_benchmarks_stock_samplers_pass_the_verdict_on_an_easy_problem(name, warmup, monkeypatch):
    """Each result has a standard error of at most 1%."""
    monkeypatch.syspath_prepend(ROOT)
    from scripts.benchmark_samplers import stock_error

    problem = Problem(d=40, k=10, n=5000, noise_var=0.02, readout="power:0.3", remove_linear=True)
    assert stock_error(name, problem, warmup) == pytest.approx(sample(problem).error, rel=4 * 0.01 * 2**0.5)
