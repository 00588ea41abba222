"""A tiny version of each preset runs, and draws every figure that it names."""

import pytest

from evaluation import run
from evaluation.config import expand, load_config, parse_toml, presets

QUICKER = {
    "mclmc": {"budget": 100},
    "hmc": {"budget": 100},
    "nuts": {"budget": 100},
    "adam": {"epochs": 3},
    "sgd": {"epochs": 3},
    "optax": {"epochs": 3},
    "bayesian-student": {"patience": 0, "draws": 16},
    "width": {"budget": 8000, "dwell": 2},
    "gradient-descent": {"steps": 20},
    "mean-field": {"steps": 5},
    "dmft": {"steps": 8, "paths": 500},
    "descent-threshold": {"steps": 8, "paths": 500},
}
QUICK = {"quickstart", "widths"}
SIZES = {"d": [8, 12], "n": [300, 600], "n_over_d": [4, 12]}


def shrink(problem):
    for key in set(problem) & set(SIZES):
        problem[key] = SIZES[key] if isinstance(problem[key], list) else SIZES[key][0]
    problem |= {"k": 3} if "k" in problem else {}
    problem |= {
        key: problem[key][:2] for key in ("readout", "inputs") if isinstance(problem.get(key), list)
    }
    problem |= (
        {"activation": problem["activation"][-1]}
        if isinstance(problem.get("activation"), list)
        else {}
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in presets()],
)
@pytest.mark.usefixtures("in_this_process")
def test_a_tiny_version(name, tmp_path):
    config = parse_toml(presets()[name]) | {"seeds": 1}
    shrink(config["problem"])
    if name in QUICK:
        config["optimum"] = "theory"  # these chains are too short to give it
    if name == "effective-width":
        config["problem"]["n"] = [30, 60]  # so few that some feature is marginal
    for method in config["methods"]:
        shrink(method.get("problem", {}))
        method |= {} if method.get("online") else QUICKER.get(method["name"], {})
        method |= {"tune": {"learning_rate": [0.01, 0.1]}} if method.get("tune") else {}
        method |= {"seeds": min(2, method["seeds"])} if "seeds" in method else {}
        method |= {"width": ["k", 2]} if isinstance(method.get("width"), list) else {}
    table = run(config, tmp_path, jobs=1)
    assert (table["status"] == "ok").all(), table["message"].dropna().tolist()
    assert (tmp_path / "report.html").read_text().count("<img") == len(
        config.get("figures", range(5))
    )


@pytest.mark.parametrize(
    "name", [name for name, text in presets().items() if "[scale.paper]" in text]
)
def test_the_papers_scale_is_a_valid_config(name):
    assert {entry.cell.problem["d"] for entry in expand(load_config(name, "paper"))} == {200}
