"""Inputs other than N(0, I): what is drawn, what is measured, and what is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from bayes_fl import InputError, Network, Problem, exact_error, matched_overlaps, monte_carlo_error
from bayes_fl.teacher import found_mask, split_error

WHITE = Problem(d=6, k=3, n=1500, noise_var=0.04, activation="gelu")
POWER = replace(WHITE, inputs="power:1.5")
VARIANCES = np.arange(1, 7) ** -1.5 / np.mean(np.arange(1, 7) ** -1.5)
TABLE = np.random.default_rng(0).integers(0, 9, (40, 6)).astype(float)


def near(teacher):
    rng = np.random.default_rng(1)
    rows, linear = (
        teacher.rows + 0.1 * rng.standard_normal(teacher.rows.shape),
        rng.standard_normal(len(teacher.linear)),
    )
    return Network(rows, teacher.readouts, "gelu", 0.05 * linear, 0.1)


def test_gaussian_inputs_have_the_spectrum_and_a_prefix():
    teacher, X, y = replace(POWER, n=40_000).draw()
    np.testing.assert_allclose(
        np.cov(X.T / np.sqrt(VARIANCES)[:, None]), np.eye(6), atol=4 * (2 / len(X)) ** 0.5
    )
    assert np.var(y - teacher.predict(X)) == pytest.approx(0.04, rel=4 * (2 / len(X)) ** 0.5)
    np.testing.assert_array_equal(POWER.draw().y, y[:1500])
    np.testing.assert_array_equal(teacher.rows, WHITE.teacher().rows)


def test_white_inputs_stay_out_of_the_settings():
    for spelling in ("Gaussian", "power:0", [2] * 6):
        assert replace(WHITE, inputs=spelling).settings() == WHITE.settings()
    assert (
        "inputs" not in WHITE.settings()
        and replace(WHITE, inputs=" POWER: 1.50").settings()["inputs"] == "power:1.5"
    )


def test_a_spectrums_file_becomes_its_numbers(tmp_path):
    pd.DataFrame({"share": 1, "eigenvalue": 7 * VARIANCES}).to_csv(tmp_path / "l.csv", index=False)
    problem = replace(WHITE, inputs=f"spectrum:{tmp_path / 'l.csv'}")
    (tmp_path / "l.csv").unlink()
    np.testing.assert_allclose(Problem(**problem.settings()).draw().X, POWER.draw().X, rtol=1e-6)


def test_errors_and_overlaps_are_under_the_law():
    student = near(teacher := POWER.teacher())
    X = np.random.default_rng(2).standard_normal((200_000, 6)) * np.sqrt(VARIANCES)
    squares, error = (student.predict(X) - teacher.predict(X)) ** 2, exact_error(student, teacher)
    se = squares.std() / len(X) ** 0.5
    assert (
        abs(error - squares.mean())
        < 4 * se
        < abs(exact_error(student, WHITE.teacher()) - squares.mean())
    )
    value, its_se = monte_carlo_error(student.predict, teacher)
    assert abs(value - error) < 4 * its_se
    cosines = np.array(
        [np.corrcoef(X @ a, X @ b)[0, 1] for a, b in zip(student.rows, teacher.rows, strict=True)]
    )
    assert (
        np.abs(matched_overlaps(student.rows, teacher) - cosines)
        < 4 * (1 - cosines**2) / len(X) ** 0.5
    ).all()


def test_what_is_missed_is_what_a_linear_fit_leaves():
    teacher, X, _ = replace(POWER, n=200_000).draw()
    basis = np.column_stack([X, np.ones(len(X))])
    squares = (teacher.predict(X) - basis @ np.linalg.lstsq(basis, teacher.predict(X))[0]) ** 2
    missed = split_error(1.0, found_mask(np.empty((0, 6)), teacher), teacher, None).missed
    assert abs(missed - squares.mean()) < 4 * squares.std() / len(X) ** 0.5


def test_real_rows_are_split_once_and_scored_on_the_held_out_ones(tmp_path):
    np.save(tmp_path / "digits.npy", pixels := load_digits().data)
    problem = replace(WHITE, d=64, n=1438, inputs=f"file:{tmp_path / 'digits.npy'}")
    teacher, X, y = problem.draw()
    rows = (pixels - pixels.mean(axis=0)) / np.sqrt(pixels.var(axis=0).mean())
    used = (X @ rows.T - np.sum(rows**2, axis=1) / 2).argmax(axis=1)
    np.testing.assert_allclose(X, rows[used], atol=1e-5)
    held_out, student = np.delete(rows, used, axis=0), near(teacher)
    assert len(held_out) == 359
    error = np.mean((student.predict(held_out) - teacher.predict(held_out)) ** 2)
    assert [
        exact_error(student, teacher),
        monte_carlo_error(student.predict, teacher).value,
    ] == pytest.approx([error] * 2)
    ours, theirs = student.rows @ held_out.T, teacher.rows @ held_out.T
    cosines = (
        np.vecdot(ours, theirs) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    )
    np.testing.assert_allclose(matched_overlaps(student.rows, teacher), cosines, rtol=1e-5)
    np.testing.assert_array_equal(replace(problem, n=100).draw().y, y[:100])
    assert not np.array_equal(replace(problem, seed=1).draw().X, X)
    with pytest.raises(InputError, match="at most 1,438: 359 of its 1,797 rows are held out"):
        replace(problem, n=1439)


WRITERS = {
    "rows.npz": lambda path: np.savez(path, X=TABLE, y=TABLE[:, 0]),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(TABLE, np.uint8)),
    "numpy.txt": lambda path: np.savetxt(path, TABLE),
    "whole.csv": lambda path: np.savetxt(path, TABLE, "%d", ","),
    "pandas.csv": lambda path: pd.DataFrame(TABLE).to_csv(path, index=False),
    "named.csv": lambda path: pd.DataFrame(TABLE, columns=list("abcdef")).to_csv(
        path, index=False, sep=";"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_of_file_gives_the_same_problem(name, tmp_path):
    np.save(tmp_path / "rows.npy", TABLE)
    WRITERS[name](tmp_path / name)
    first, second = (
        replace(WHITE, n=32, inputs=f"file:{tmp_path / one}") for one in ("rows.npy", name)
    )
    np.testing.assert_array_equal(first.draw().X, second.draw().X)
    assert first.settings()["inputs_fingerprint"] == second.settings()["inputs_fingerprint"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("powr:1", "Did you mean 'power'"),
        ("power", "Write it like 'power:0.5'"),
        ("power:0,5", "decimal point"),
        ("power:-1", "0 or more"),
        ("gaussian:2", "Write it like 'gaussian'"),
        ([1, 2], "2 eigenvalues .* d is 6"),
        ([1, 2, 3, 4, 5, -1], "Each eigenvalue must be 0 or more"),
        ([0] * 6, "above 0"),
        (TABLE, "numpy.save"),
        ("spectrum:absent.txt", "Cannot read the eigenvalue file"),
        ("file:absent.npy", "Cannot read the input file"),
    ],
)
def test_a_bad_law_is_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        replace(WHITE, inputs=inputs)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            np.column_stack([TABLE, TABLE[:, 0]]),
            "7 columns, but d is 6. Leave out any column of labels",
        ),
        (TABLE[:4], "4 rows"),
        (TABLE * 0 + 0.1, "all the same"),
        (np.where(TABLE == 3, np.nan, TABLE), "a missing value in column"),
        (TABLE.reshape(40, 2, 3), "shape .rows, columns."),
        (TABLE.astype(object), "as an .npy file of numbers"),
    ],
)
def test_bad_rows_are_refused(rows, message, tmp_path):
    np.save(tmp_path / "rows.npy", rows)
    with pytest.raises(InputError, match=message):
        replace(WHITE, n=2, inputs=f"file:{tmp_path / 'rows.npy'}")
