import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

from evaluation import load_posterior, load_results, plot, write_report
from evaluation.report.drawing import numbers
from evaluation.report.figures._scaling import fit_exponent

SAVED = ["error", "scaling"]  # a figure with a table and one without
LAWS = ["power:1", "power:0.5"]
SCRIPT, FORMULA = "<script>alert(1)</script> $\\x$", "=1+1"


@pytest.fixture(scope="module")
def out(fill, tmp_path_factory):
    """Return the folder of a real run. Its problems differ only in data, so they compile once."""
    methods = [
        {"name": "mclmc", "rtol": 0.05},
        {"name": "mclmc", "budget": 30, "start": "guided", "label": "short"},
        {"name": "adam", "width": [2, "k"], "epochs": 20, "tune": False, "label": SCRIPT},
        {"name": "ridge", "label": FORMULA},
    ]
    folder = fill(
        tmp_path_factory.mktemp("run"),
        title=SCRIPT,
        seeds=2,
        optimum="auto",
        figures=[*SAVED, "layers"],
        problem={"d": 10, "n": [200, 250], "readout": LAWS},
        methods=methods,
    )
    write_report(folder)
    return folder


@pytest.fixture(scope="module")
def figures(out, figures_of):
    return figures_of(out)


def test_the_figures_that_have_something_to_show(out, figures):
    with_tables = {name for name in figures if figures[name].table is not None}
    assert with_tables == {"scaling", "frontier"}
    assert set(figures) - with_tables == {
        *("error", "ratio", "overlaps", "effective-width", "error-split", "widths", "training"),
        *("collapse", "gap-map", "specialisation", "optimisers", "phase-diagram"),
    }
    assert "anything for the figure(s) layers." in (out / "report.html").read_text()


def legend_of(folder):
    first, _ = plot(folder, "error", ax=Figure(figsize=(20, 4)).subplots(1, 2))
    return [text.get_text() for text in first.get_legend().get_texts()]


def test_the_table_has_the_promised_columns_and_references(out):
    table = pd.read_csv(out / "results.csv")
    promised = """method d k n noise_var activation remove_linear readout rows seed status error
        reference_error reference_kind ratio features_found start converged seconds"""
    assert set(promised.split()) <= set(table)
    assert len(table) == 40 and (table["status"] == "ok").all()
    np.testing.assert_allclose(table["ratio"], table["error"] / table["reference_error"])
    assert set(table["reference_kind"]) == {"sampled"}
    assert (table.query("label == 'mclmc rtol=0.05'")["ratio"] == 1).all()


def test_labels_stay_text(out):
    report = (out / "report.html").read_text()
    assert "<script" not in report and "&lt;script&gt;alert(1)" in report
    with (out / "results.csv").open() as file:
        labels = {row["label"] for row in csv.DictReader(file)}
    assert f"'{FORMULA}" in labels and FORMULA not in labels


def page_of(folder):
    return BeautifulSoup((folder / "report.html").read_text(), "html.parser")


def test_every_link_resolves_and_the_page_needs_none_to_be_shown(out):
    page = page_of(out)
    assert all(tag["src"].startswith("data:") for tag in page.select("[src]")) and not page.select(
        "link, script"
    )
    targets = {tag["href"] for tag in page.select("[href]") if not tag["href"].startswith("data:")}
    anchors = {target for target in targets if target.startswith("#")}
    assert anchors <= {f"#{tag['id']}" for tag in page.select("[id]")}
    saved = {f"figures/{name}.{kind}" for name in SAVED for kind in ("pdf", "png", "csv")}
    saved |= {"tables/results.tex", "results.csv", "reproduce.toml"}
    saved |= {"figures/scaling.table.csv", "tables/scaling.tex"}
    saved |= set(load_results(out)["posterior_file"].dropna())
    on_disk = {
        path.relative_to(out).as_posix()
        for path in out.rglob("*")
        if path.is_file() and path.suffix != ".json"
    }
    assert targets - anchors == saved == on_disk - {"report.html"}
    assert (
        len(page.select("img")) == len(SAVED) and "jaxlib" in page.text and "(oracle)" in page.text
    )


def test_an_interval_of_exponents_is_two_numeric_columns(out):
    exponents = pd.read_csv(out / "figures/scaling.table.csv").dropna(subset="95% low")
    assert (exponents["95% low"] < 0).any() and (exponents["95% low"] < exponents["95% high"]).all()
    np.testing.assert_allclose(
        exponents[["95% low", "95% high"]].mean(axis=1), exponents["exponent"]
    )


def test_an_unconverged_cell_is_named_by_what_the_run_varies(out, cli, tmp_path):
    folder = shutil.copytree(out, tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    manifest["config"]["figures"] = []
    (folder / "run.json").write_text(json.dumps(manifest))
    said, checks = cli("report", folder).err, page_of(folder).select_one("#checks").text
    for law in LAWS:
        assert f"short at n = 200, readout = {law}, seed 1: NOT CONVERGED" in said
        assert f"n = 200 and 250, readout = {law}, seeds 0 and 1" in checks
    assert "Not converged: short, in 8 of 8 cells" in checks and "Here budget was 30." in checks


def test_a_row_leads_to_its_own_posterior_or_to_that_of_its_optimum(out):
    table = load_results(out).query("n == 250 and seed == 1 and readout == 'power:0.5'")
    ridge, short = (
        table.query("method == 'ridge'"),
        next(table.query("label == 'short'").itertuples()),
    )
    assert load_posterior(out, ridge).error == ridge["reference_error"].item()
    assert load_posterior(out, short).error == short.error != short.reference_error


def test_unconverged_and_guided_runs_are_marked_in_table_and_figure(out):
    short = pd.read_csv(out / "results.csv").query("label == 'short'")
    assert not short["converged"].any() and short["message"].str.startswith("NOT CONVERGED").all()
    assert (
        short.query("readout == 'power:1'")["note"]
        .str.contains("conditional on the theory's k_c")
        .all()
    )
    assert "2 of 2 seeds NOT CONVERGED" in (out / "report.html").read_text()
    legend = legend_of(out)
    assert (
        "not converged" in legend and "short (guided: conditional on the theory's $k_c$)" in legend
    )


def test_the_overlaps_cross_out_each_unconverged_point_and_no_other(figures):
    drawn = numbers(figures["overlaps"].figure)
    crosses = drawn[drawn["series"] == "not converged"]
    is_point = drawn["series"].str.fullmatch(r"n = \d+")
    unconverged = drawn[is_point & drawn["title"].str.contains("short")]
    places = ["panel", "x", "y"]
    assert len(unconverged) == 12
    assert sorted(crosses[places].values.tolist()) == sorted(unconverged[places].values.tolist())


def test_the_first_figure_of_the_config_comes_before_the_findings(out):
    headings = [heading.text for heading in page_of(out).select("h2, figure h3")]
    assert headings[:4] == ["Error against n", "What was found", "Checks", "More figures"]


def test_the_report_opens_with_the_problem_and_each_gap(out):
    page = page_of(out)
    assert (
        "teacher network with k = 3 hidden units and the activation tanh2"
        in page.select_one("#problem").text
    )
    finding = page.select_one("#found .finding")
    ridge = pd.read_csv(out / "results.csv").query(
        "method == 'ridge' and n == 250 and readout == 'power:1'"
    )["ratio"]
    mean, se = map(float, finding.find("th", string=FORMULA).find_next("td").text.split(" \u00b1 "))
    assert mean == pytest.approx(ridge.mean(), abs=0.2 * se) and se > 0.8 * ridge.sem()
    assert (
        "At n = 250" in finding.text and "k_c, is" in finding.text and "mclmc" not in finding.text
    )


def test_figures_that_compare_algorithms_leave_out_the_optimums_own_ratio(figures):
    for name, column in (("ratio", "series"), ("error-split", "y")):
        names = numbers(figures[name].figure)[column].dropna().astype(str)
        assert (
            names.str.contains(FORMULA, regex=False).any() and not names.str.contains("mclmc").any()
        )


def test_the_saved_numbers_of_bars_heat_maps_and_matched_overlaps(out, figures):
    rows = load_results(out).query("readout == 'power:1' and n == 250 and method == 'ridge'")
    split, heat, overlaps = (
        numbers(figures[name].figure) for name in ("error-split", "gap-map", "overlaps")
    )
    bars = split[(split["panel"] == 1) & (split["y"] == FORMULA)]
    assert len(bars) == 3 and bars["x"].sum() == pytest.approx(
        rows["error"].mean() / rows["reference_error"].mean() - 1
    )
    cell = heat[
        heat["title"].str.endswith(f"): {FORMULA}") & (heat["x"] == "250") & (heat["y"] == "1.0")
    ]
    assert cell["value"].item() == pytest.approx(rows["ratio"].mean())
    points = overlaps[
        (overlaps["title"] == f"beta=1, {FORMULA}") & (overlaps["series"] == "n = 250")
    ]
    assert set(points["y_label"]) == {"matched overlap"}
    np.testing.assert_allclose(points["y"], np.mean(rows["matched_overlaps"].tolist(), axis=0))


def test_exponent_intervals_cover_when_a_seeds_points_are_correlated():
    rng, n, covered = np.random.default_rng(0), np.tile([1e3, 1e4, 1e5], 4), []
    for _ in range(300):
        error = n ** (-0.5 + np.repeat(0.05 * rng.standard_normal(4), 3))
        fit = fit_exponent(pd.DataFrame({"n": n, "error": error, "seed": np.repeat(range(4), 3)}))
        covered.append(fit["95% low"] < -0.5 < fit["95% high"])
    assert abs(np.mean(covered) - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 300)


def test_a_figure_marks_means_over_fewer_seeds(out, tmp_path):
    folder, table = (
        shutil.copytree(out, tmp_path / "run"),
        pd.read_csv(out / "results.csv").query("seed == 1"),
    )
    for key in table.query("(method == 'ridge' and n == 250) or label == 'short'")["key"]:
        (folder / f"cells/{key}.json").unlink()
    whole, thinned = legend_of(out), legend_of(folder)
    assert (
        "fewer seeds" in thinned
        and "short (guided: conditional on the theory's $k_c$), 1 seed" in thinned
    )
    assert not [text for text in whole if "seed" in text]
