"""The figures along training: losses, one pass, the compute frontier, and emerging features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evaluation.report.drawing import (
    ERROR,
    POWER_LAWS,
    THEORY,
    Drawing,
    Panel,
    Results,
    ink,
    log_axes,
    log_slope,
    mean_slope,
    nth_colour,
    on_grid,
    plot_band,
    power_law,
    set_title,
    shaded,
    spread_out,
    with_curve,
)
from evaluation.report.wording import as_typed, optimum_name

_SEEN = "samples seen $n$"
_FRONTIER_POINTS = 100
_MOST_FEATURES = 8  # whose overlaps `emergence` shows
_FEWEST_EMERGED = 3  # features that must emerge in a run for it to have a slope


def training(results: Results) -> Drawing | None:
    """Draw the losses of a narrow and of the widest student, at the least n."""
    rows = results.rows.dropna(subset=["curve", "width"])
    rows = rows.loc[[{"error", "train_loss"} <= set(curve) for curve in rows["curve"]]]
    panels = results.split(rows, "series")
    if not panels:
        return None
    figure, each = results.panels(panels)
    ranks: dict[int, int] = {}  # a width has one colour in all panels
    for ax, panel in each:
        rows = panel.rows[panel.rows["n"] == panel.rows["n"].min()].drop_duplicates("key")
        first = rows.iloc[0]
        k_c = first["k_c"] if panel.theory else 0
        narrow = min(rows["width"], key=lambda width: abs(width - k_c))
        for width in sorted({narrow, rows["width"].max()}):
            colour = nth_colour(ranks.setdefault(width, len(ranks)))
            curves = rows.loc[rows["width"] == width, "curve"]
            test = _by_epoch(curves, "error") + first["noise_var"]
            plot_band(ax, test, f"width {width}, test", colour)
            train = _by_epoch(curves, "train_loss").mean(axis=1)
            ax.plot(train, "--", color=colour, label=f"width {width}, training")
        if rows["reference_error"].notna().all():
            optimum = rows["reference_error"].mean() + first["noise_var"]
            ax.axhline(optimum, color=ink(), label=f"Bayes-optimal ({optimum_name(rows)})")
        ax.set(xlabel=f"passes, at $n$ = {first['n']:,}", ylabel="loss, with the label noise")
        log_axes(ax, "xy")
    caption = (
        "The student whose width is nearest k_c, and the widest. The test loss is exact; the "
        "student never sees it. A tuned method's curve is that of its last fit, which starts from "
        "the weights that the search left."
    )
    return Drawing(figure, "Training curves", caption)


def _by_epoch(curves: pd.Series, score: str) -> pd.DataFrame:
    """Return the score at each epoch, with a column for each curve."""
    columns = [pd.Series(curve[score], curve["epoch"], float) for curve in curves]
    return pd.concat([column.groupby(level=0).mean() for column in columns], axis=1).sort_index()


def one_pass(results: Results) -> Drawing | None:
    """Draw the error along one pass, against samples and against steps."""
    panels = results.families(_widest(with_curve(results.rows, "n", "steps")))
    if not panels:
        return None
    figure, axes = results.new_figure(2 * len(panels), columns=2)
    for panel, left, right in zip(panels, axes[::2], axes[1::2], strict=True):
        for ax, x, xlabel in ((left, "n", _SEEN), (right, "steps", "steps")):
            for name, rows in panel.rows.groupby("name", sort=False):
                colour = results.group_style(rows["series"].iloc[0])["color"]
                plot_band(ax, on_grid(rows, x), name, colour)
            set_title(ax, panel.title)
            ax.set(xlabel=xlabel, ylabel=ERROR)
        optimum = _optimum_along_pass(panel.rows)
        if optimum is not None:
            left.plot(optimum, color=ink(), label=THEORY)
        log_axes(left, "xy")
        log_axes(right, "xy")
    caption = (
        "Each sample is used once. Curves are means over seeds with their standard errors, and of "
        "several widths only the largest is shown. The optimum is that of a learner that keeps all "
        "n samples."
    )
    table = pd.DataFrame([row for panel in panels for row in _pass_exponents(panel)])
    return Drawing(figure, "One pass over the data", caption + POWER_LAWS, table)


def _widest(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each method's largest width."""
    widths = rows["width"].fillna(0)
    return rows[widths == widths.groupby([rows["family"], rows["series"]]).transform("max")]


def _optimum_along_pass(rows: pd.DataFrame) -> pd.Series | None:
    curve = rows["curve"].iloc[rows["n"].argmax()]
    return pd.Series(curve["optimum"], curve["n"], float) if "optimum" in curve else None


def _pass_exponents(panel: Panel) -> Iterator[dict[str, Any]]:
    for name, rows in panel.rows.groupby("name", sort=False):
        law = power_law(on_grid(rows, "n"))
        if law is None:
            continue
        optimum = _optimum_along_pass(rows)
        if optimum is not None:
            stretch = optimum.loc[law["from"] : law["to"]]
            law["the optimum's there"] = log_slope(stretch.index, stretch)
        yield panel.problem_cell | {"method": as_typed(name), "against": "samples"} | law


def frontier(results: Results) -> Drawing | None:
    """Draw the error against floating-point operations, and its least over a method's widths."""
    panels = results.families(with_curve(results.rows, "flops", "error"))
    if not panels:
        return None
    figure, each = results.panels(panels)
    for ax, panel in each:
        named: set[int] = set()  # a width is named once, since all methods end close together
        for series, rows in panel.rows.groupby("series", sort=False):
            colour = results.group_style(series)["color"]
            if rows["name"].nunique() > 1:
                _plot_each_width(ax, rows, colour, named)
            is_online = "steps" in rows["curve"].iloc[0]
            label = series if is_online else f"{series}, $n$ = {rows['n'].max():,}"
            plot_band(ax, least_errors(rows), label, colour, linewidth=1.6)
        ax.set(xlabel="floating-point operations", ylabel=ERROR)
        log_axes(ax, "xy")
    caption = (
        "A thin line is one width or setting, and the thick one the least error that any of them "
        "has reached with that work. It is chosen by the test error, which no method sees. Curves "
        "are means over seeds. The work is that of the matrix products, and for a tuned method "
        "includes the search."
    )
    table = pd.DataFrame([row for panel in panels for row in _frontier_exponents(panel)])
    return Drawing(figure, "The compute frontier", caption + POWER_LAWS, table)


def least_errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the least error that any row has reached with some work, in a column for each seed."""
    starts = pd.Series([curve["flops"][0] for curve in rows["curve"]], index=rows["seed"])
    first = starts.groupby(level=0).min().max()
    last = max(curve["flops"][-1] for curve in rows["curve"])
    errors = on_grid(rows, "flops", np.geomspace(first, last, _FRONTIER_POINTS))
    return errors.cummin().T.groupby(level=0).min().T


def _plot_each_width(ax: Axes, rows: pd.DataFrame, colour: Any, named: set[int]) -> None:
    for name, own in rows.groupby("name", sort=False):
        mean = on_grid(own, "flops").mean(axis=1)
        ax.plot(mean, color=colour, linewidth=0.5, alpha=0.7, label=f"_{name}")
        width = own["width"].iloc[0]
        if rows["width"].nunique() > 1 and width not in named:
            named.add(width)
            ax.annotate(
                f"{width:.0f}",
                (mean.index[-1], mean.iloc[-1]),
                xytext=(2, 0),
                textcoords="offset points",
                color=colour,
                fontsize="x-small",
                va="center",
            )


def _frontier_exponents(panel: Panel) -> Iterator[dict[str, Any]]:
    for series, rows in panel.rows.groupby("series", sort=False):
        if rows["width"].nunique() < 2:
            continue
        last_errors = rows.pivot_table("error", index="width", columns="seed", aggfunc="min")
        for against, seeds in (("operations", least_errors(rows)), ("width", last_errors)):
            law = power_law(seeds)
            if law:
                yield panel.problem_cell | {"method": as_typed(series), "against": against} | law


def emergence(results: Results) -> Drawing | None:
    """Draw each feature's overlap along one pass, and the n at which it emerges."""
    rows = _widest(with_curve(results.rows, "n", "overlaps"))
    rows = rows.loc[[bool(details and details.get("readouts")) for details in rows["details"]]]
    panels = results.split(rows, "name")
    if not panels:
        return None
    figure, axes = results.new_figure(2 * len(panels), columns=2)
    table = []
    for panel, left, right in zip(panels, axes[::2], axes[1::2], strict=True):
        set_title(left, panel.title)
        _plot_rising_overlaps(left, panel.rows["curve"].iloc[0])
        times = _emergence_times(panel.rows)
        emerged = times.dropna()
        _plot_emergence_times(right, emerged)
        slopes = [
            log_slope(run["weakness"], run["n"])
            for _, run in emerged.groupby("seed")
            if run["weakness"].nunique() >= _FEWEST_EMERGED
        ]
        names = {"method": as_typed(panel.title), "emerged": f"{len(emerged)} of {len(times)}"}
        table.append(names | mean_slope(slopes))
    caption = (
        "Left: the first seed, where a feature's overlap is its largest absolute cosine with a "
        "unit. Right: for every seed, the n from which it stays above 0.7. The exponent of that n "
        "in 1/v is a mean over seeds with its 95% interval. Features that never emerge are left "
        "out, which lowers it if they are many."
    )
    return Drawing(figure, "Features emerge one by one", caption, pd.DataFrame(table))


def _emergence_times(rows: pd.DataFrame) -> pd.DataFrame:
    """Return for each seed and feature its `weakness` 1/|v|, and its `n` if it has emerged."""
    times = [
        (row.seed, 1 / abs(readout), n)
        for row in rows.itertuples()
        for readout, n in zip(row.details["readouts"], row.details["emergence"], strict=True)
        if readout
    ]
    return pd.DataFrame(times, columns=["seed", "weakness", "n"], dtype=float)


def _plot_rising_overlaps(ax: Axes, curve: dict[str, Any]) -> None:
    overlaps = np.transpose(curve["overlaps"])
    for feature, colour in shaded(spread_out(range(len(overlaps)), _MOST_FEATURES)):
        ax.plot(curve["n"], overlaps[feature], color=colour, label=f"feature {feature + 1}")
    ax.set(xlabel=_SEEN, ylabel="overlap", ylim=(0, 1.03))
    log_axes(ax, "x")


def _plot_emergence_times(ax: Axes, times: pd.DataFrame) -> None:
    ax.set(xlabel="$1/v_i$", ylabel="$n$ at which it emerges")
    if times.empty:
        return
    weakness = times["weakness"]
    label = "one feature of one seed"
    ax.plot(weakness, times["n"], "o", color=nth_colour(0), fillstyle="none", label=label)
    ends = np.array([weakness.min(), weakness.max()])
    factor = (times["n"] / weakness).median()
    ax.plot(ends, factor * ends, "--", color=ink(), label="proportional to $1/v_i$")
    log_axes(ax, "xy")
