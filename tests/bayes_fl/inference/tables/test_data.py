"""A user's tables and files, and the commands' refusals. Nothing here samples."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bayes_fl import InputError, Model, Problem, infer
from bayes_fl.inference import read_data
from bayes_fl.inference._scaling import fit_scaling
from bayes_fl.inference.tables import checked_data
from evaluation.cli._commands import app

TEXT = "size,âge,price\n1.5,2,30.25\n2,3,41\n-3e2,1,12\n4,0,7\n5,9,8\n"
TABLE = pd.DataFrame(
    {"size": [1.5, 2, -300, 4, 5], "âge": [2.0, 3, 1, 0, 9], "price": [30.25, 41, 12, 7, 8]}
)
X, Y = TABLE.drop(columns="price"), TABLE["price"]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("content", "decimal", "skipped"),
    [
        (TEXT.encode(), ".", 0),
        (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), ".", 0),
        (TEXT.replace(",", "\t").encode("utf-16"), ".", 0),
        (TEXT.replace(",", ";").replace(".", ",").encode("utf-8-sig"), ",", 0),
        (("Sales, 2020\n\n" + TEXT.replace(",", " , ") + ",,\n\n").encode(), ".", 2),
        (TEXT.replace("\n", ",,\n").encode(), ".", 0),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content, decimal, skipped, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(content)
    data = checked_data(*read_data(path, "Price", (), decimal, skipped))
    assert data.columns == ("size", "âge")
    np.testing.assert_array_equal(np.column_stack([data.X, data.y]), TABLE)


def test_a_file_in_a_code_page_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(f"Sales\r\n{TEXT}".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2 is ambiguous.*CSV UTF-8"):
        read_data(path, "price", (), None, 1)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (TEXT.replace("2,3,41", "2,3,"), "--target price", "at least 5 rows with a label"),
        (
            TEXT.replace("4,0", "big,0"),
            "--target price",
            "'big', which is not a number, in column 'size', line 5",
        ),
        (
            TEXT.replace(",", ";").replace(".", ","),
            "--target price",
            "'1,5', with an ambiguous comma.*--decimal",
        ),
        (TEXT, "--target prize", "Did you mean 'price'"),
        (TEXT, "", "--target. Choose from: size, âge, price"),
        (TEXT, "--target price --drop colour", "Unknown column 'colour'"),
        (TEXT.replace("âge", "price"), "--target price", "two columns named 'price'"),
        (TEXT, "--target price --readouts [1,2,3]", "3 readouts were given, but the width is 2"),
        (TEXT, "--target price --out a.csv", "different files"),
        ("", "--target price", "Cannot read"),
    ],
)
def test_the_command_names_what_is_wrong(text, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        command("infer", "a.csv", "--width", 2, *flags.split())


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        (X.mask(X == 3, np.inf), Y, "X has an infinite value in column 'âge', row 1"),
        (X.assign(town=list("abcde")), Y, "names or identifiers in column 'town'"),
        (X.to_numpy(), [1, 2, np.inf, 4, 5], "y has an infinite value in row 2"),
        (X, Y[:4], "X has 5 rows and y has 4"),
        (X, Y[::-1], "different orders"),
        (X, "price", "not their name"),
        (TABLE, Y, "Column 'price' of X is the target itself"),
        (X, X, "Column 'size' of X is the target 'size' itself"),
        (X, np.ones(5), "nothing to learn"),
        (np.ones((5, 2)), Y, "constant"),
    ],
)
def test_infer_names_what_is_wrong(inputs, labels, message):
    with pytest.raises(InputError, match=message):
        infer(Model(2), inputs, labels)


def test_scaling_whitens_and_drops_what_repeats():
    mixing = [[1e-6, 1, 0], [0, 1, 5e4], [0, 0.1, 1e4]]
    raw = np.random.default_rng(0).standard_normal((5000, 3)) @ mixing + [1, 1e6, 0]
    data = checked_data(
        np.column_stack([raw, np.full(5000, 0.1), raw[:, 1] - raw[:, 2]]), raw[:, 1] * 3
    )
    white = fit_scaling(data).white_inputs(data.X)
    np.testing.assert_allclose(white.T @ white / 5000, np.eye(3), atol=1e-6)


def test_an_exported_instance_is_the_problems(tmp_path):
    problem = "--d 4 --k 2 --n 2000 --noise-var 0.04 --remove-linear --seed 3"
    flags = problem.split()
    command("export", *flags, "--out", path := tmp_path / "a.npz")
    stored = dict(np.load(path))
    z = stored["X"] @ stored["rows"].T
    noise = stored["y"] - (np.tanh(2 * z) - stored["slope"] * z) @ stored["readouts"]
    assert (
        np.mean(noise**2) == pytest.approx(0.04, rel=4 * (2 / 2000) ** 0.5)
        and stored["format_version"] == 1
    )
    drawn = Problem(**json.loads(stored["problem"].item())).draw()
    for read, expected in zip(read_data(path, None, (), ".", 0), drawn[1:], strict=True):
        np.testing.assert_array_equal(read, expected)
    with pytest.raises(InputError, match="npz file"):
        command("export", *flags, "--out", tmp_path / "a.csv")
