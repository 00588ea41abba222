"""The harness with an activation that has c_2 != 0, and with inputs other than N(0, I)."""

import json

import numpy as np
import pytest

from baselines import Ridge
from bayes_fl import InputError, Problem, solve_theory
from evaluation import run
from evaluation.config import expand, load_config, problem_from

pytestmark = pytest.mark.usefixtures("in_this_process")

RELU = {"d": 12, "k": 3, "n": [100, 3000], "noise_var": 0.01, "activation": "relu"}


@pytest.mark.usefixtures("without_curves")
def test_the_gap_is_split_at_the_universal_error(tmp_path):
    methods = [{"name": "ridge"}, {"name": "gamp-rie"}, {"name": "spectral"}]
    table = run(
        {"problem": RELU, "methods": methods, "figures": [], "optimum": "theory"}, tmp_path, jobs=1
    )
    np.testing.assert_allclose(
        table["gap_specialisation"] + table["gap_rest"], table["error"] - table["reference_error"]
    )
    theory, late = (
        solve_theory(Problem(**RELU | {"n": 3000})),
        table.query("n == 3000").set_index("method"),
    )
    assert late["gap_specialisation"]["ridge"] == pytest.approx(
        theory.universal_total_error - theory.total_error
    )
    assert (
        late["gap_rest"]["spectral"] == 0
        and late["gap_rest"]["gamp-rie"] < late["gap_rest"]["ridge"] / 10
    )


def test_a_sweep_over_input_laws(tmp_path):
    rows = np.random.default_rng(0).exponential(size=(100, 4))
    np.save(tmp_path / "rows.npy", rows)
    (tmp_path / "values.txt").write_text("4\n3\n2\n1\n")
    laws = ["gaussian", "spectrum:values.txt", "file:rows.npy"]
    (config := tmp_path / "config.toml").write_text(
        'figures = ["spectra"]\noptimum = "theory"\n'
        f"[problem]\nd = 4\nk = 2\nn = 80\nnoise_var = 0.1\ninputs = {json.dumps(laws)}\n"
        '[[methods]]\nname = "ridge"'
    )
    table = run(config, tmp_path / "out", jobs=1)
    assert [law.partition(":")[0] for law in table["inputs"]] == ["gaussian", "spectrum", "file"]
    assert table["note"].str.contains("approximate", na=False).tolist() == [False, True, True]
    assert table["ratio"].notna().all() and (tmp_path / "out/figures/spectra.png").exists()
    assert (
        table["error_missed"].notna().tolist()
        == (table["error_se"] == 0).tolist()
        == [True, True, False]
    )
    cell = expand(load_config(config))[-1].cell
    teacher, X, y = problem_from(cell.problem).draw()
    held_out = teacher.inputs.held_out
    expected = np.mean((Ridge().fit(X, y).predict(held_out) - teacher.predict(held_out)) ** 2)
    assert table["error"].iloc[-1] == pytest.approx(expected)

    np.save(tmp_path / "rows.npy", np.vstack([rows, rows[:1]]))
    assert expand(load_config(config))[-1].cell.key != cell.key
    with pytest.raises(InputError, match="changed since the run began"):
        problem_from(cell.problem)


@pytest.mark.parametrize("method", ["tensor", "spectral", "gamp-rie", "tap", "width"])
def test_a_method_that_needs_white_inputs_is_refused_before_any_work(method):
    config = {
        "problem": RELU | {"activation": "tanh", "inputs": [*range(12)]},
        "methods": [{"name": method}],
    }
    with pytest.raises(InputError, match=rf"Method {method}: .* needs inputs from N\(0, I\)"):
        expand(load_config(config))
