import io
import itertools
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from bayes_fl import InputError, Problem, solve_theory
from evaluation import load_results, plot, write_report

plt.switch_backend("agg")

LABELS = ["$5 or $\\x{", "_first", "50% & x_1 ^ <b> ~#"]


@pytest.fixture(scope="module")
def out(fill, tmp_path_factory):
    methods = [{"name": "ridge", "label": label} for label in LABELS[:2]]
    methods.append({"name": "random-features", "width": "k_c", "label": LABELS[2]})
    folder = tmp_path_factory.mktemp("run")
    write_report(fill(folder, methods=methods, problem={"n": [100, 400, 1600]}, figures=["error"]))
    return folder


def series(ax):
    return {one.get_label(): one[0] for one in ax.containers}


def test_the_saved_numbers_are_the_tables(out):
    saved, table = pd.read_csv(out / "figures/error.csv"), pd.read_csv(out / "results.csv")
    for label in LABELS:
        points, errors = (
            saved[saved["series"] == label],
            table[table["label"] == label].groupby("n")["error"],
        )
        expected = [
            errors.mean().index,
            errors.mean(),
            errors.mean() - errors.sem(),
            errors.mean() + errors.sem(),
        ]
        np.testing.assert_allclose(points[["x", "y", "low", "high"]].T, expected)
    n, error = saved[saved["series"] == "Bayes-optimal (theory)"].iloc[30][["x", "y"]]
    assert error == pytest.approx(solve_theory(Problem(d=8, k=3, n=n, noise_var=0.05)).total_error)


def test_labels_are_drawn_as_typed_also_in_the_users_own_legend(out):
    ax = plot(out, ax=Figure().subplots(), legend=False)
    assert ax.get_legend() is None
    ax.legend()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image := io.StringIO(), format="svg")
    drawn = image.getvalue().replace("&amp;", "&").replace("&lt;", "<").replace("&gt;", ">")
    assert all(f"{label}</text>" in drawn for label in LABELS)


@pytest.mark.skipif(not (shutil.which("latex") and shutil.which("dvipng")), reason="needs LaTeX")
@pytest.mark.slow
def test_labels_survive_a_style_that_uses_latex(out):
    with plt.rc_context({"text.usetex": True}):
        ax = plot(out, ax=Figure().subplots())
        ax.figure.savefig(io.BytesIO(), format="png")
    assert r"50\% \& x\_1" in ax.get_legend().get_texts()[-1].get_text()


def test_the_users_style_holds_and_nothing_of_theirs_changes(out):
    style = {
        "axes.prop_cycle": plt.cycler(color=["red", "teal"]),
        "lines.linewidth": 3,
        "font.size": 17,
    }
    with plt.style.context(["dark_background", style | {"figure.figsize": (5, 4)}]):
        before = dict(plt.rcParams)
        figure = Figure((9, 3))
        ours, theirs = figure.subplots(1, 2)
        ours.set_title("mine")
        plot(out, "error", ax=ours)
        new = plot(out, "ratio")
        assert dict(plt.rcParams) == before
    assert new.figure.get_figwidth() == 5 and plt.gcf() is new.figure
    plt.close(new.figure)
    assert [to_hex(line.get_color()) for line in series(ours).values()][:2] == [
        "#ff0000",
        "#008080",
    ]
    assert (to_hex(ours.lines[0].get_color()), ours.lines[0].get_linewidth()) == ("#ffffff", 3)
    assert ours.xaxis.label.get_fontsize() == 17 and ours.get_title() == "mine"
    assert (
        not theirs.has_data() and not figure.legends and tuple(figure.get_size_inches()) == (9, 3)
    )


def test_many_methods_differ_in_colour_and_keep_it_across_panels(out):
    rows = load_results(out).query("label == '_first'")
    table = pd.concat([rows.assign(label=f"m{index}") for index in range(25)])
    left, right = Figure().subplots(1, 2)
    colours = {
        label: to_hex(line.get_color()) for label, line in series(plot(table, ax=left)).items()
    }
    assert len(set(colours.values())) == 25
    assert (
        to_hex(series(plot(table[table["label"] == "m19"], "ratio", ax=right))["m19"].get_color())
        == colours["m19"]
    )


@pytest.mark.parametrize("read", [load_results, lambda folder: pd.read_csv(folder / "results.csv")])
def test_a_table_can_be_selected_from_and_relabelled(out, read):
    table = (
        read(out).query("n > 100 and method == 'ridge'").replace({"label": {"_first": "renamed"}})
    )
    ax = plot(table, ax=Figure().subplots())
    assert series(ax)["renamed"].get_xydata()[:, 0].tolist() == [400, 1600] and len(series(ax)) == 2
    n, error = ax.lines[0].get_xydata()[0]
    assert 350 < n < 400 and error == pytest.approx(
        solve_theory(Problem(d=8, k=3, n=n, noise_var=0.05)).total_error
    )


def test_a_table_carries_a_theory_that_cannot_be_solved_again(fill, tmp_path):
    table = load_results(fill(tmp_path, seeds=1, problem={"readout": [3, 2, 1]}))
    assert plot(table, ax=Figure().subplots()).lines[0].get_label() == "Bayes-optimal (theory)"
    table.attrs.clear()
    with pytest.warns(UserWarning, match="The theory is left out"):
        plot(table, ax=Figure().subplots())


def test_a_second_run_on_the_same_axes_stays_in_view(out):
    table = load_results(out)
    ax = plot(table, "ratio", ax=Figure().subplots())
    plot(table.assign(ratio=table["ratio"] * 1000), "ratio", ax=ax)
    assert (
        ax.get_ylim()[0] < 1
        and ax.get_ylim()[1] > 1000 * table.groupby(["label", "n"])["ratio"].mean().max()
    )


def test_refusals(out):
    table = load_results(out)
    for arguments, message in [
        ((out, "ration"), "Did you mean 'ratio'"),
        ((out, "free-energy"), "No finished row"),
        ((out, "error", Figure()), "not Figure"),
        ((out, "error", Figure().subplots(2)), "has 1 panel"),
        ((table[["n", "error"]],), "lacks the column"),
        ((table.query("n < 0"),), "no rows"),
        ((table.assign(label="same"),), "Two different methods"),
        (({"n": [1]},), "not dict"),
    ]:
        with pytest.raises(InputError, match=message):
            plot(*arguments)


def labels_in_view(axis):
    axis.figure.draw_without_rendering()
    low, high = axis.get_view_interval()
    ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    return {place: label.get_text() for place, label in ticks if low <= place <= high}


@pytest.mark.parametrize("largest", [1.02, 1.3, 1.9, 2.9, 7, 60, 900, 1e5])
def test_the_ratio_axis_has_labels_that_are_true_and_the_n_axis_the_sizes_that_ran(out, largest):
    table = load_results(out).query("label == '_first'")
    ax = plot(
        table.assign(ratio=largest ** (table["n"] / 1600)),
        "ratio",
        ax=Figure((3.4, 2.6)).subplots(),
    )
    labels = labels_in_view(ax.yaxis)
    assert 3 <= len(set(labels.values())) == len(labels) <= 12
    if largest < 1000:
        assert [float(text.replace(",", "")) for text in labels.values()] == pytest.approx(
            list(labels)
        )
    assert labels_in_view(ax.xaxis) == {100: "100", 400: "400", 1600: "1,600"}


@pytest.mark.parametrize("sizes", [[100], [100, 110, 10_000], [100 * 2**i for i in range(12)]])
def test_the_labels_of_sizes_are_several_and_do_not_collide(fill, tmp_path, sizes):
    fill(tmp_path, lambda cell: {"error": 2.0}, seeds=1, figures=["error"], problem={"n": sizes})
    ax = plot(tmp_path, ax=Figure((3.4, 2.6)).subplots(), legend=False)
    labels = labels_in_view(ax.xaxis)
    assert len(labels) > 1 and {sizes[0], sizes[-1]} <= set(labels)
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def test_a_heat_map_of_one_cell(fill, tmp_path):
    fill(tmp_path, lambda cell: {"error": 2.0}, seeds=1, figures=["gap-map"], problem={"n": 100})
    axes = plot(tmp_path, "gap-map", ax=Figure().subplots(4))
    assert float(axes[3].texts[0].get_text()) == pytest.approx(
        load_results(tmp_path)["ratio"].item(), abs=0.005
    )


def test_equal_points_are_drawn_apart_but_keep_their_numbers(out):
    ax = plot(load_results(out).query("method == 'ridge'"), "ratio", ax=Figure().subplots())
    first, second = series(ax).values()
    np.testing.assert_array_equal(first.get_xydata(), second.get_xydata())
    here, there = (
        line.get_transform().transform(line.get_xydata()) * 72 / ax.figure.dpi
        for line in (first, second)
    )
    assert (abs(here - there)[:, 0] > first.get_markersize()).all() and np.allclose(
        here[:, 1], there[:, 1]
    )


@pytest.mark.parametrize("at_once", [True, False])
def test_two_activations_share_axes(fill, tmp_path, at_once):
    table = load_results(fill(tmp_path, seeds=1, problem={"activation": ["tanh2", "erf"]}))
    ax = Figure().subplots()
    for rows in (
        [table] if at_once else [part for _, part in table.groupby("activation", sort=False)]
    ):
        plot(rows, "error", ax=ax)
    drawn, legend = series(ax), [text.get_text() for text in ax.get_legend().get_texts()]
    for name, rows in table.groupby("activation"):
        np.testing.assert_allclose(drawn[f"{name}: ridge"].get_xydata()[:, 1], rows["error"])
        (theory,) = (
            line for line in ax.lines if line.get_label() == f"{name}: Bayes-optimal (theory)"
        )
        assert (
            theory.get_color() == drawn[f"{name}: ridge"].get_color()
            and theory.get_label() in legend
        )
    assert drawn["tanh2: ridge"].get_color() != drawn["erf: ridge"].get_color()


def test_a_table_of_an_earlier_release_can_still_be_drawn():
    table = pd.read_csv(Path(__file__).parents[2] / "stored/v0.2/merged/results.csv").query(
        "inputs == 'gaussian'"
    )
    assert "mclmc rtol=0.05 (TAP start)" in series(plot(table, ax=Figure().subplots()))
