"""The docs' examples and the example script run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from bayes_fl import Problem, sample
from evaluation._cells import expand
from evaluation._config import build_config
from evaluation._toml import parse_toml

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), flags=re.DOTALL | re.MULTILINE)


def test_the_readme_example():
    names = {}
    exec(blocks("README.md", "python")[0], names)
    assert names["posterior"].converged
    assert names["posterior"].error < names["error"] < 4 * names["theory"].error


@pytest.mark.parametrize("page", ["model", "posteriors", "width", "baselines", "studies"])
def test_a_pages_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    examples = blocks(f"docs/{page}.md", "python")
    assert examples
    exec("\n".join(examples), {})


def test_the_example_config():
    assert len(expand(build_config(parse_toml(blocks("docs/sweeps.md", "toml")[0]), "large"))) == 32


def test_own_estimators_enter_a_comparison(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/own_estimator.py", "out"], cwd=tmp_path, check=True)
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
