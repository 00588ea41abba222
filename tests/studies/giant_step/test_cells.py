import numpy as np

from evaluation import run
from evaluation.registry import registry
from evaluation.studies.giant_step import _figures


def test_a_figure_neither_pools_settings_nor_shows_a_theory_for_other_ones(tmp_path, results_of):
    methods = [
        {"name": "giant-step", "width": [5, 30], "exponent": [0.1, 0.3]},
        {"name": "giant-step-theory", "width": 30},
    ]
    config = {
        "figures": list(registry().figures),
        "problem": {"d": 10, "n": 200, "link": "tanh"},
        "methods": methods,
    }
    table = run(config, tmp_path, jobs=1)
    ax = _figures.draw(results_of(tmp_path)).figure.axes[0]
    np.testing.assert_allclose(
        ax.lines[0].get_ydata().astype(float), table.query("width == 5")["error"]
    )
    assert not [line for line in ax.lines if "limit" in line.get_label()]
    assert "anything for the figure(s) ratio, overlaps" in (tmp_path / "report.html").read_text()
