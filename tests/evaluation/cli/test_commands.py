import json
import subprocess
import sys

import pytest

from bayes_fl import Posterior

PROBLEM = ["--d", "20", "--k", "4", "--n", "1.5e3", "--noise-var", "0.05"]


def test_theory(cli):
    flags = (
        "--d 200 --k-over-d 0.5 --n-over-d2 2 --noise-var .01 --activation TANH2 --readout power:1"
    )
    result = json.loads(cli("theory", *flags.split(), "--json").out)
    assert (
        result["k_c"],
        result["k_spinodal"],
        len(result["overlaps"]),
        round(result["threshold"], 3),
    ) == (
        31,
        33,
        100,
        19.274,
    )
    assert "31 of 100 features" in cli("theory", *flags.split()).out


@pytest.mark.parametrize("arguments", [["--help"], ["theory", *PROBLEM]])
def test_help_and_theory_load_no_heavy_library(command, arguments):
    imported = command(*arguments, PYTHONPROFILEIMPORTTIME="1").stderr
    assert " numpy" in imported
    assert not any(f" {name}\n" in imported for name in ("jax", "pandas", "sklearn", "matplotlib"))


def test_importing_changes_no_jax_setting():
    code = (
        "import jax; before = dict(jax.config.values); import bayes_fl, baselines; bayes_fl.sample"
    )
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert jax.config.values == before"], check=True
    )


def test_sample(cli, tmp_path):
    output = cli("sample", *PROBLEM, "--rtol", "0.03", "--out", tmp_path / "a.nc", "--json")
    result = json.loads(output.out)
    assert {
        "error",
        "error_se",
        "half_gibbs_error",
        "overlaps",
        "matched_overlaps",
        "gradients",
    } <= set(result)
    assert (result["start"], result["converged"]) == ("both", True)
    assert {"mixed", "error_bounds", "failed_checks"} <= set(result)
    assert result["error_interval"][0] < result["error"] < result["error_interval"][1]
    assert "gradients" in output.err
    assert Posterior.load(tmp_path / "a.nc").error == result["error"]


def test_an_unconverged_run_is_marked_in_the_terminal(cli):
    text = cli("sample", *PROBLEM, "--budget", "100", "--start", "guided").out
    assert (
        "NOT CONVERGED" in text
        and "too short" in text
        and "conditional on the theory's k_c" in text
    )


def test_fit_divides_by_the_theory_or_a_sampled_error_or_nothing(cli):
    optimum = json.loads(cli("theory", *PROBLEM, "--json").out)["total_error"]
    settings = ["--set", "width=6", "--set", "epochs=1e2", "--optimum", "theory"]
    result = json.loads(cli("fit", "adam", *PROBLEM, *settings, "--json").out)
    assert (result["ratio"], result["width"]) == (result["error"] / optimum, 6)
    assert result["features_found"] >= 2
    assert sum(
        result[f"excess_{part}"] for part in ("missed", "estimation", "spurious")
    ) == pytest.approx(result["error"] - optimum)
    relu = [*PROBLEM, "--activation", "relu"]
    assert "(sampled)" in cli("fit", "ridge", *relu).out
    assert (
        json.loads(cli("fit", "ridge", *relu, "--no-reference", "--json").out)["reference_kind"]
        == "theory"
    )


def test_tap_and_the_ratio_to_it(cli):
    found = json.loads(cli("tap", *PROBLEM, "--json").out)
    promised = "error error_interval k_c k_c_mean probabilities free_energies overlaps"
    promised += " evaluations converged"
    assert (
        set(promised.split()) <= set(found)
        and "from the teacher's weights" in cli("tap", *PROBLEM).out
    )
    row = json.loads(cli("fit", "ridge", *PROBLEM, "--json").out)
    assert (row["reference_kind"], row["reference_error"]) == ("tap", found["error"])
    assert json.loads(cli("fit", "tap", *PROBLEM, "--json").out)["ratio"] == 1
    assert "(theory)" in cli("fit", "ridge", *PROBLEM, "--no-reference").out


def test_the_help_of_fit_lists_the_methods(cli):
    assert "bayesian-student-blind" in cli("fit", "--help").out


def test_divergence_is_no_number(cli):
    output = cli("fit", "sgd", *PROBLEM, "--set", "learning_rate=1e5", "--json", status=1)
    assert not output.out and "diverged" in output.err


def test_a_dry_run_lists_cells_and_writes_nothing(cli, tmp_path):
    listed = json.loads(
        cli("run", "quickstart", "--dry-run", "--out", tmp_path / "out", "--json").out
    )
    assert listed["to_compute"] == len(listed["cells"]) == 46
    assert all(cell["seconds"] > 0 and cell["memory"] > 0 for cell in listed["cells"])
    assert not (tmp_path / "out").exists()
    assert "quickstart" in cli("presets").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["theory", *PROBLEM, "--activation", "linear"], "Sampling still works"),
        (["theory", *PROBLEM[2:]], "needs --d"),
        (["theory", *PROBLEM, "--noise-var", "0,05"], "ambiguous"),
        (["theory", *PROBLEM, "--readout", "file:absent.txt"], "Cannot read the readout file"),
        (["sample", *PROBLEM, "--sampler", "nut"], "Did you mean 'nuts'"),
        (["sample", *PROBLEM, "--out", "."], "is a folder"),
        (["fit", "adam", *PROBLEM, "--set", "width"], "KEY=VALUE"),
        (["fit", "no.such:Class", *PROBLEM], "Cannot import"),
        (["run", "quikstart", "--out", "x"], "Did you mean 'quickstart'"),
        (["run", "quickstart"], "--out"),
        (["tap", *PROBLEM, "--activation", "gelu"], "needs c_2 = 0"),
        (["fit", "ridge", *PROBLEM, "--optimum", "tap", "--no-reference"], "turns off"),
        (["run", "quickstart", "--shard", "0/2"], "from 1 to N"),
        (["report", "absent"], "no readable run.json"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(cli, arguments, message):
    output = cli(*arguments, status=2)
    assert not output.out and message in output.err and output.err.count("\n") == 1
