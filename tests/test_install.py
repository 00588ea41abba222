"""The package as a user gets it: with one version, and whole from a wheel or from a git URL."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

import bayes_fl

ROOT = Path(__file__).parents[1]
CONFIG = (
    'problem = { d = 24, k = 3, n = [500, 1000], noise_var = 0.05 }\nmethods = [{ name = "ridge" }]'
)


def test_the_version_is_the_same_everywhere():
    cited = re.search(r"^version: (.*)", (ROOT / "CITATION.cff").read_text(), flags=re.MULTILINE)[1]
    assert (
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
        == cited
        == bayes_fl.__version__
    )


@pytest.fixture
def run(tmp_path):
    def run(*words, cwd=tmp_path):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(list(map(str, words)), cwd=cwd, env=environment, text=True)

    return run


def install(route, tmp_path, run):
    """The new environment borrows this one's dependencies, but not its bayes-fl."""
    source, home = tmp_path / "source", tmp_path / "env"
    for name in ("bayes_fl", "baselines", "evaluation"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    venv.create(home)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
        wanted = next(tmp_path.glob("*.whl"))
    else:
        for words in (
            "init",
            "add .",
            "-c user.name=test -c user.email=test@example.org commit -m all",
        ):
            run("git", *words.split(), cwd=source)
        wanted = f"git+{source.as_uri()}"
    run(home / "bin/python", "-m", "pip", "install", "--no-deps", "--ignore-installed", wanted)
    shutil.rmtree(source)

    assert Path(
        run(home / "bin/python", "-c", "import evaluation as e; print(e.__file__)")
    ).is_relative_to(site)
    return home


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_a_sweep_outside_the_checkout(route, tmp_path, run):
    home = install(route, tmp_path, run)
    (tmp_path / "mine.toml").write_text(CONFIG)
    assert "2 ok" in run(home / "bin/bayes-fl", "run", "mine.toml", "--out", "out", "--jobs", 1)
    assert (
        "ratio (TAP)" in run(home / "bin/bayes-fl", "table", "out")
        and (tmp_path / "out/figures/ratio.pdf").exists()
    )
    assert run(home / "bin/bayes-fl", "presets") == run(
        Path(sys.executable).with_name("bayes-fl"), "presets"
    )


def wording(output):
    """Its lines without their numbers, which differ between processors, as may TAP's verdict."""
    lines = (re.sub(r"\| (tap|sampled)\b.*", "", line) for line in output.splitlines())
    return {" ".join(re.findall("[A-Za-z]+", line)) for line in lines}


@pytest.mark.slow
def test_the_tutorial_leads_from_a_wheel_to_a_score_a_figure_and_a_table(tmp_path, run):
    home, folder = install("wheel", tmp_path, run), tmp_path / "empty"
    folder.mkdir()
    page = (ROOT / "docs/guide/tutorial.md").read_text()
    steps = []
    shown = []
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page):
        if language == "toml":
            (folder / code.split()[1]).write_text(code)
        elif language == "sh":
            steps += [
                f"subprocess.run({f'{home}/bin/{line}'.split()}, check=True)"
                for line in code.splitlines()
            ]
        elif language == "text":
            shown.append(code)
        else:
            steps.append(code)
    printed = run(home / "bin/python", "-c", "\n".join(["import subprocess", *steps]), cwd=folder)
    assert shown and not wording("".join(shown)) - wording(printed)
    assert "tensor method" in printed and (folder / "figure.pdf").exists()
    assert r"\begin{tabular}" in (folder / "table.tex").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not a dependency")
def test_a_pytorch_script_is_scored_by_an_installed_copy(tmp_path, run):
    command = install("wheel", tmp_path, run) / "bin/bayes-fl"
    run(command, "tasks", "--suite", "quick", "--export", "data")
    run(
        sys.executable,
        shutil.copy(ROOT / "examples/torch_entry.py", tmp_path),
        "data",
        "predictions",
    )
    quick = "--suite", "quick"
    rows = {
        row["name"]: row
        for row in json.loads(run(command, "leaderboard", "predictions", *quick, "--json"))["rows"]
    }
    print(run(command, "score", "predictions", *quick))
    assert 1 < rows["A PyTorch perceptron"]["score"] < rows["Ridge"]["score"]
