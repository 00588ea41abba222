import csv
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from evaluation import run
from evaluation.registry import registry
from evaluation.report._error import draw
from evaluation.report._scaling import fit_exponent

# The others have nothing to show of this run.
FIGURES = [
    "error",
    "overlaps",
    "effective-width",
    "error-split",
    "widths",
    "training",
    "scaling",
    "collapse",
    "gap-map",
    "specialisation",
]
SCRIPT, FORMULA = "<script>alert(1)</script> $\\x$", "=1+1"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    config = {
        "title": SCRIPT,
        "seeds": 2,
        "figures": list(registry().figures),
        "problem": {"d": 10, "k": 3, "n": [200, 800], "noise_var": 0.05, "activation": ["tanh2", "gelu"]},
        "methods": [
            {"name": "mclmc", "rtol": 0.05},
            {"name": "mclmc", "budget": 30, "label": "short"},
            {"name": "adam", "width": [2, "k"], "epochs": 20, "label": SCRIPT},
            {"name": "ridge", "label": FORMULA},
        ],
    }
    run(config, folder := tmp_path_factory.mktemp("run"))
    return folder


def test_the_table_has_the_promised_columns_and_references(out):
    table = pd.read_csv(out / "results.csv")
    promised = "method d k n noise_var activation remove_linear readout rows seed status error reference_error"
    assert {
        *promised.split(),
        "reference_kind",
        "ratio",
        "features_found",
        "start",
        "converged",
        "seconds",
    } <= set(table)
    assert len(table) == 40 and (table["status"] == "ok").all()
    np.testing.assert_allclose(table["ratio"], table["error"] / table["reference_error"])
    assert set(zip(table["activation"], table["reference_kind"], strict=True)) == {
        ("tanh2", "sampled"),
        ("gelu", "sampled"),
    }
    assert (table.query("activation == 'gelu' and label == 'mclmc rtol=0.05'")["ratio"] == 1).all()


def test_labels_stay_text(out):
    report = (out / "report.html").read_text()
    assert "<script" not in report and "&lt;script&gt;alert(1)" in report
    with (out / "results.csv").open() as file:
        labels = {row["label"] for row in csv.DictReader(file)}
    assert f"'{FORMULA}" in labels and FORMULA not in labels


def test_the_report_is_self_contained(out):
    report = (out / "report.html").read_text()
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', report))
    assert report.count("<img") == len(FIGURES)
    assert "jaxlib" in report and "&#34;noise_var&#34;: 0.05" in report and "(oracle)" in report
    assert {path.name for path in (out / "figures").iterdir()} == {
        f"{name}.{kind}" for name in FIGURES for kind in ("pdf", "png")
    }


def test_unconverged_and_guided_runs_are_marked_in_table_and_figure(out, results_of):
    short = pd.read_csv(out / "results.csv").query("label == 'short'")
    assert not short["converged"].any() and short["message"].str.startswith("NOT CONVERGED").all()
    assert short.query("activation == 'tanh2'")["note"].str.contains("conditional on the theory's k_c").all()
    assert "2 NOT CONVERGED" in (out / "report.html").read_text()
    figure = draw(results_of(out)).figure
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert "not converged" in legend and "short (guided: conditional on the theory's k_c)" in legend


def test_exponent_intervals_cover_when_a_seeds_points_are_correlated():
    rng, n, covered = np.random.default_rng(0), np.tile([1e3, 1e4, 1e5], 4), []
    for _ in range(300):
        error = n ** (-0.5 + np.repeat(0.05 * rng.standard_normal(4), 3))
        slope, margin = fit_exponent(pd.DataFrame({"n": n, "error": error, "seed": np.repeat(range(4), 3)}))
        covered.append(abs(slope + 0.5) < margin)
    assert abs(np.mean(covered) - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 300)


def test_a_figure_marks_means_over_fewer_seeds(out, results_of, tmp_path):
    folder, table = shutil.copytree(out, tmp_path / "run"), pd.read_csv(out / "results.csv").query("seed == 1")
    for key in table.query("(method == 'ridge' and n == 800) or label == 'short'")["key"]:
        (folder / f"cells/{key}.json").unlink()
    whole, thinned = (
        [text.get_text() for text in draw(results_of(one)).figure.legends[0].get_texts()] for one in (out, folder)
    )
    assert "fewer seeds" in thinned and "short (teacher start), 1 seed" in thinned
    assert not [text for text in whole if "seed" in text]
