"""The scaling keeps what the data say, and names the columns where that may be only rounding."""

import numpy as np
import pandas as pd
import pytest

from bayes_fl.formats import stored_inputs
from bayes_fl.inference._scaling import beyond_float32, fit_scaling
from bayes_fl.inference.tables import checked_data, suspect_cells

RNG = np.random.default_rng(0)
A, B, Y = RNG.standard_normal((3, 300))
START = np.round(1.7e9 + RNG.uniform(0, 3e7, 300))
SOMETIMES = np.arange(300) % 7 == 0


def table(y=Y, **columns):
    return checked_data(pd.DataFrame({"a": A} | columns), y)


def said(findings):
    return " ".join(finding.sentence for finding in findings)


@pytest.mark.parametrize(
    ("start", "difference"),
    [(START, np.round(150 * B)), (1e9 * (START + A), 1e7 * B), (Y, 1e-9 * B)],
)
def test_a_small_difference_of_large_columns_is_kept(start, difference):
    data = table(B + A, start=start, end=start + difference, again=start)
    scaling = fit_scaling(data)
    white = scaling.white_inputs(data.X)
    np.testing.assert_allclose(white.T @ white / 300, np.eye(3), atol=1e-4)
    assert np.var(B - white @ (white.T @ B) / 300) < 1e-4 and not scaling.doubts
    # A checkpoint that was made without looking at the digits has its chains in two directions.
    projection, _ = stored_inputs({"keeps_rounding": True}, data.X, scaling.to_white)
    assert projection.shape[1] == 2


@pytest.mark.parametrize(
    "rounded",
    [
        lambda x: x.astype(np.float32),
        lambda x: x.round(6),
        lambda x: [float(f"{v:.7g}") for v in x],
    ],
)
def test_the_rounding_of_a_repeated_column_is_left_out_by_name(rounded):
    scaling = fit_scaling(table(celsius=rounded(10 * B), fahrenheit=rounded(18 * B + 32)))
    assert scaling.projection.shape[1] == 2 and "columns 'celsius', 'fahrenheit' repeat" in said(
        scaling.doubts
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [(0.3, 0.1 + 0.2), (0.3, float(np.float32(0.3))), (0.0, 0.1 + 0.2 - 0.3), (1e9, 1e9 + 1e-6)],
)
def test_a_column_that_is_constant_up_to_rounding_has_no_effect(one, other):
    scaling = fit_scaling(table(c=np.where(SOMETIMES, one, other)))
    assert not scaling.projection[1].any() and "constant up to rounding: column 'c'" in said(
        scaling.doubts
    )


@pytest.mark.parametrize(
    "column", [1e9 + B, 1e9 + SOMETIMES, 1e-20 * B, np.where(SOMETIMES, 1e-19, 3e-19)]
)
def test_a_column_that_varies_little_still_counts(column):
    assert fit_scaling(table(c=column)).projection.shape[1] == 2


def test_wild_cells_are_named_and_ordinary_columns_are_not():
    price = np.where(np.arange(300) == 5, -9999, 1000 + 300 * B)
    found = said(suspect_cells(table(np.where(np.arange(300) < 3, 999, Y), price=price)))
    assert "-9999 in column 'price', 999 in the target" in found
    with_totals = checked_data(np.append(A, A.sum()), np.append(Y, Y.sum()))
    assert "row of totals" in said(suspect_cells(with_totals))
    rare = (np.arange(300) == 5).astype(float)
    assert not said(
        suspect_cells(table(rare=rare, skewed=RNG.exponential(size=300), year=2020 + SOMETIMES))
    )


def test_what_float32_cannot_hold_is_named():
    assert "varies in column 'time'" in said(
        suspect_cells(table(time=(1.7e9 + 300 * B).astype(np.float32)))
    )
    assert beyond_float32(table(170 + 10 * Y, age=50 + 10 * B, one=np.ones(300))) == []
    assert beyond_float32(table(1e6 + Y, time=1.7e9 + 300 * B)) == ["column 'time'", "the target"]
    duration = np.round(20 * B)
    times = table(duration + 0.5 * Y, start=START, end=START + duration)
    assert beyond_float32(times) == ["column 'start'", "column 'end'"]
    assert beyond_float32(table(first=B, second=B + 1e-5 * RNG.standard_normal(300))) == [
        "column 'first'",
        "column 'second'",
    ]
