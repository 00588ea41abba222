import numpy as np

from evaluation import load_results


def test_a_figure_neither_pools_settings_nor_shows_a_theory_for_other_ones(
    fill, figures_of, tmp_path
):
    methods = [
        {"name": "giant-step", "width": [5, 30], "exponent": [0.1, 0.3]},
        {"name": "giant-step-theory", "width": 30},
    ]
    problem = {"d": 10, "n": 200, "link": "tanh"}
    fill(tmp_path, seeds=1, optimum="auto", problem=problem, methods=methods)
    figures = figures_of(tmp_path)
    (ax,) = figures["giant-step"].figure.axes
    narrow = load_results(tmp_path).query("width == 5")
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), narrow["error"])
    assert not [line for line in ax.lines if "limit" in line.get_label()]
    assert "spikes" in figures and not {"ratio", "overlaps"} & set(figures)
