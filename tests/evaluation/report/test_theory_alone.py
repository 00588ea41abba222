import json
from dataclasses import replace

import pytest

from bayes_fl import InputError, Problem, solve_theory
from evaluation import load_results, write_report

FLAGS = ["--d", 50, "--k", 20, "--noise-var", 0.01]


@pytest.fixture
def cli(cli):
    """Return the command's output, or for a refusal its message."""
    return lambda *arguments, status=0: cli(*arguments, status=status)[bool(status)]


def test_a_config_sweeps_the_theory_at_sizes_that_no_machine_could_draw(fill, tmp_path):
    problem = {"d": 10_000, "k": 50, "n": [1e6, 1e12], "noise_var": [0.01, 0.1]}
    fill(tmp_path, seeds=1, optimum=None, methods=[{"name": "theory"}], problem=problem)
    table = load_results(tmp_path)
    assert len(table) == 4 and not (tmp_path / "optima").exists()
    for row in table.itertuples():
        theory = solve_theory(Problem(d=10_000, k=50, n=row.n, noise_var=row.noise_var))
        assert (row.error, row.k_c, row.details["error"]) == (
            theory.error,
            theory.k_c,
            theory.error,
        )
        assert row.details["nonlinear_error"] == theory.nonlinear_error
    assert "The theory&#39;s error is" in write_report(tmp_path).read_text()
    with pytest.raises(InputError, match="Method theory"):
        fill(tmp_path / "linear", methods=[{"name": "theory"}], problem={"activation": "linear"})


@pytest.mark.parametrize(
    "settings", [{}, {"activation": "relu"}, {"readout": "constant", "remove_linear": True}]
)
def test_the_target_is_reached_at_n_and_not_before(settings):
    problem = Problem(d=50, k=20, n=1, noise_var=0.01, **settings)
    found = solve_theory(problem, target_error=0.02)
    earlier = [
        solve_theory(replace(problem, n=int(share * (found.problem.n - 1))))
        for share in (0.3, 0.7, 0.9, 1)
    ]
    assert found.total_error <= 0.02 < min(theory.total_error for theory in earlier)


def test_the_command_agrees_with_counting_parameters_far_above_the_crossover(cli):
    """There the error is D k d / n."""
    found = json.loads(cli("theory", *FLAGS, "--target-error", "1e-8", "--json"))
    assert found["n"] == pytest.approx(0.01 * 20 * 50 / 1e-8, rel=1e-3) and found["k_c"] == 20
    with pytest.warns(UserWarning, match="not used"):
        assert "n = 1," in cli("theory", *FLAGS, "--n-over-d", 4, "--target-error", 5)
    for target, message in (
        ("1e-30", "No n reaches"),
        ("0", "above 0"),
        ("small", "must be a number"),
    ):
        assert message in cli("theory", *FLAGS, "--target-error", target, status=2)
