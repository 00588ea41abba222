"""Which optimum a ratio divides by, and how its uncertainty reaches the tables and figures."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from bayes_fl import InputError
from evaluation import load_posterior, load_results, plot
from evaluation.report.summary import means_over_seeds
from evaluation.store import COLUMNS

Z = stats.norm.ppf(0.95)


def measured(error, se=0.01, **more):
    interval = [error * np.exp(-Z * se), error * np.exp(Z * se)]
    return {
        "error": error,
        "error_se": se * error,
        "error_interval": interval,
        "converged": True,
    } | more


@pytest.mark.parametrize(
    ("results", "used"),
    [
        (
            {
                "hmc": {"start": "both", "se": 0.03},
                "nuts": {"start": "tap"},
                "mclmc": {"start": "teacher"},
            },
            "hmc",
        ),
        ({"hmc": {"start": "teacher"}, "nuts": {"start": "tap", "se": 0.03}}, "nuts"),
        ({"hmc": {"start": "both", "se": 0.03}, "nuts": {"start": "both", "mixed": False}}, "nuts"),
        (
            {
                "hmc": {"start": "both", "converged": False, "reasons": ["short"]},
                "nuts": {"start": "guided"},
            },
            "nuts",
        ),
        ({"hmc": {"start": "random"}, "nuts": {"start": "both", "mismatched": True}}, "theory"),
    ],
)
def test_the_order_of_preference(fill, tmp_path, results, used):
    def invent(cell):
        return measured(1.0, **results[cell.method]) if cell.method in results else {"error": 2.0}

    samplers = [{"name": name, "label": name, "start": results[name]["start"]} for name in results]
    methods = [{"name": "ridge"}, *samplers]
    table = load_results(
        fill(tmp_path, invent, seeds=1, optimum="auto", methods=methods, problem={"n": 100})
    )
    assert set(table["reference_label"]) == {used} and table["reference_condition"].notna().all()


def test_a_samplers_verdict_and_bounds_have_columns_and_the_bounds_reach_the_ratio(fill, tmp_path):
    failures = {
        "converged": False,
        "reasons": ["a", "b", "c"],
        "failed_checks": ["ess", "ess", "new"],
    }
    results = {
        "ridge": {"error": 2.0},
        "hmc": measured(
            1.0,
            start="both",
            mixed=False,
            error_bounds=[0.9, 3.0],
            warning_codes=["hard_phase"],
            warnings=["apart"],
        ),
        "nuts": measured(1.0, start="both", mixed=True, error_bounds=None, **failures),
    }
    config = {
        "seeds": 1,
        "optimum": "auto",
        "methods": [{"name": name} for name in results],
        "problem": {"n": 100},
    }
    ridge, hmc, nuts = load_results(
        fill(tmp_path, lambda cell: results[cell.method], **config)
    ).itertuples()
    assert (hmc.mixed, hmc.error_bounds_low, hmc.error_bounds_high, nuts.mixed) == (
        False,
        0.9,
        3.0,
        True,
    )
    assert (
        nuts.failed_checks == "ess, new"
        and pd.isna(hmc.failed_checks)
        and pd.isna(nuts.error_bounds_low)
    )
    assert "only known to lie from 0.9 to 3" in ridge.note and pd.isna(hmc.note)


@pytest.fixture(scope="module")
def noisy(fill, tmp_path_factory):
    """Every true ratio is 2. The optimum is known to 5%, and the algorithm's error to 3%."""
    rng = np.random.default_rng(0)

    def invent(cell):
        if cell.for_optimum:
            return measured(np.exp(0.05 * rng.normal()), 0.05, start="teacher")
        error = 2 * np.exp(0.03 * rng.normal())
        return {"error": error, "error_se": 0.03 * error}

    return fill(
        tmp_path_factory.mktemp("run"),
        invent,
        seeds=400,
        optimum="sampled",
        figures=["error"],
        problem={"n": 100},
    )


def test_a_ratios_interval_covers_the_true_ratio(noisy):
    table = load_results(noisy)
    covered = (table["ratio_interval_low"] < 2) & (table["ratio_interval_high"] > 2)
    assert abs(covered.mean() - 0.9) < 3 * np.sqrt(0.9 * 0.1 / len(table))


def test_the_optimums_uncertainty_is_carried_into_a_mean_and_is_not_counted_twice(noisy):
    table = load_results(noisy)
    relative = np.hypot(0.05, 0.03)

    def shown_se(rows):
        return means_over_seeds(rows, ["n"], ["ratio"])["ratio_uncertainty"].item()

    assert shown_se(table) == pytest.approx(2 * relative / 20, rel=3 / np.sqrt(2 * 400))
    assert shown_se(table.head(1)) == pytest.approx(table["ratio"][0] * relative, rel=0.01)
    lucky = table.head(4).assign(ratio=2.0)  # no scatter at all
    assert shown_se(lucky) == pytest.approx(2 * relative / 2, rel=0.01)


def test_the_figure_and_the_tables_show_an_optimum_that_has_no_row(noisy, cli):
    optima = [json.loads(path.read_text())["result"]["error"] for path in noisy.glob("optima/*")]
    ax = plot(noisy, "error", ax=Figure().subplots())
    (drawn,) = (one for one in ax.containers if one.get_label() == "Bayes-optimal (sampled)")
    assert drawn[0].get_xydata().tolist() == [[100, pytest.approx(np.mean(optima))]]
    (row,) = pd.read_csv(io.StringIO(cli("table", noisy, "--format", "csv").out)).itertuples()
    assert row.optimum_error == pytest.approx(np.mean(optima))
    assert row.optimum_error_se == pytest.approx(stats.sem(optima), rel=3 / np.sqrt(2 * 400))
    heading = rf"optimum ${np.mean(optima):.4f} \pm {row.optimum_error_se:.4f}$ (sampled)"
    assert heading in cli("table", noisy, "--format", "latex").out


def test_a_table_displays_its_main_columns_and_any_that_are_chosen_or_added(fill, tmp_path):
    table = load_results(
        fill(tmp_path, lambda cell: {"error": 2.0}, problem={"noise_var": [0.1, 0.2]})
    )

    def shown(rows):
        return pd.Series(rows._repr_html_()).str.extractall("<th>([a-z_]+)</th>")[0].tolist()

    main = [
        "label",
        "noise_var",
        "n",
        "seed",
        "error",
        "reference_error",
        "reference_kind",
        "ratio",
    ]
    assert shown(table) == main and set(COLUMNS) < set(table) and "told" not in repr(table)
    assert shown(table.query("n == 100").assign(mine=1)) == [*main, "mine"]
    assert shown(table[["key", "told"]]) == ["key", "told"]


def test_a_row_without_a_posterior_says_why(fill, tmp_path):
    methods = [{"name": "ridge"}, {"name": "hmc"}]
    table = load_results(
        fill(
            tmp_path,
            lambda cell: {"error": 2.0} if cell.method == "ridge" else None,
            methods=methods,
        )
    )
    for row, message in [
        (table.iloc[0], 'optimum = "sampled"'),
        (table.iloc[-1], "status is pending"),
        (table, "Give one row"),
        (table[["label"]].iloc[0], "all its columns"),
        (table.assign(reference_posterior_file="gone.nc").iloc[0], "gone.nc is missing"),
    ]:
        with pytest.raises(InputError, match=message):
            load_posterior(tmp_path, row)
