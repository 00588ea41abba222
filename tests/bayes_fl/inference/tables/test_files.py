"""Tables as spreadsheets, R, NumPy and pandas save them. Each reads as meant, or is refused."""

import numpy as np
import pandas as pd
import pytest

from bayes_fl import InputError
from bayes_fl.inference import read_data

TABLE = pd.DataFrame(
    {"a": [0.5, -2.25, 3, 4, 5], "y": [1250.0, 700, 1234567.5, 7, 8], "fold": [0.0, 1, 2, 0, 1]}
)
ROWS = [f"{a:g},{y:.10g},{fold:g}" for a, y, fold in TABLE.to_numpy()]
GERMAN = ["0,5;1.250;0", "-2,25;700;1", "3;1.234.567,5;2", "4;7;0", "5;8;1"]
R_ROWS = [f'"{index + 1}" ' + row.replace(",", " ") for index, row in enumerate(ROWS)]


def lines(*parts):
    return lambda path: path.write_text("\n".join(parts) + "\n", encoding="utf-8")


def saved_twice(path):
    TABLE.to_csv(path)
    pd.read_csv(path).to_csv(path)


def read(write, folder, decimal=None, drop=("fold",), **flags):
    write(folder / "a.csv")
    return read_data(folder / "a.csv", "y", drop, decimal, 0, **flags)


READABLE = {
    "savetxt": (lambda path: np.savetxt(path, TABLE, header="a y fold"), {}),
    "savetxt with commas": (
        lambda path: np.savetxt(path, TABLE, delimiter=",", header="a,y,fold"),
        {},
    ),
    "savetxt aligned": (lambda path: np.savetxt(path, TABLE, "%14.2f ", header="a y fold"), {}),
    "pandas twice": (saved_twice, {}),
    "pandas as text": (
        lambda path: path.write_text(TABLE.to_string(float_format="%.2f")),
        {"row_labels": True},
    ),
    "write.table": (lines('"a" "y" "fold"', *R_ROWS), {"row_labels": True}),
    "write.csv2": (
        lambda path: TABLE.to_csv(path, sep=";", decimal=",", quoting=1),
        {"decimal": ","},
    ),
    "a comma after each row": (lines("a,y,fold", *(f"{row}," for row in ROWS)), {}),
    "commas in names": (
        lines("area, m2, all;y;fold", *(row.replace(",", ";") for row in ROWS)),
        {},
    ),
    "a name on two lines": (lines('"area\nin m2",y,fold', *ROWS), {}),
    "blank lines first": (lines("", ",,", "a,y,fold", "", *ROWS), {}),
    "a long blank row": (lines("a,y,fold", *ROWS[:2], ",,,,,,", *ROWS[2:], ",,,,"), {}),
    "notes on some rows": (
        lines("a,y,fold,note", ROWS[0] + ",new", *ROWS[1:]),
        {"drop": ["fold", "note"]},
    ),
    "points for thousands": (lines("a;y;fold", *GERMAN), {"decimal": ",", "thousands": "."}),
    "spaces for thousands": (
        lines("a;y;fold", *(row.replace(".", "\u00a0") for row in GERMAN)),
        {"decimal": ",", "thousands": "space"},
    ),
    "commas for thousands": (
        lambda path: TABLE.map("{:,}".format).to_csv(path, index=False),
        {"thousands": ","},
    ),
}


@pytest.mark.filterwarnings("ignore:Column . of .* has no name")
@pytest.mark.parametrize("name", READABLE)
def test_a_table_reads_as_it_was_meant(name, tmp_path):
    write, flags = READABLE[name]
    X, y = read(write, tmp_path, **flags)
    np.testing.assert_allclose(np.column_stack([X, y]), TABLE[["a", "y"]], rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (
            ["a;y;fold", *GERMAN],
            {"decimal": ","},
            "'1.250', with an ambiguous point.* line 2.*--thousands",
        ),
        (
            ["a;y;fold", "1;700;0", "2;1.250;1"],
            {},
            r"'1.250' in line 3.*--decimal \..*--thousands \.",
        ),
        (
            ["a;y;fold", "1;1.250;0", "2;1.25;1"],
            {"thousands": "."},
            "'1.25', with an ambiguous point.* line 3",
        ),
        (
            ["a;y;fold", "0,5;1;0", "ask;2;1"],
            {"decimal": ","},
            "'ask', which is not a number.* line 3.*--drop",
        ),
        (["a,y,fold", '1,2,"two\nlines"', "ask,2,1"], {}, "'ask', which is not a number.* line 4"),
        (["a, m2;y", "0,5;1", "1,5;2"], {}, "separator could be ',' or ';'.*--separator"),
        (['"a" "y" "fold"', *R_ROWS], {}, "line 2 has 4 cells.* names 3.*--row-labels"),
        (
            ["a,y,fold", *(f"{index},{row}" for index, row in enumerate(ROWS))],
            {},
            "line 2 has 4 cells",
        ),
        (["a,y,fold", *ROWS], {"row_labels": True}, "Leave --row-labels out"),
        (["a,y,fold,", "1,2,0,", "2,1,250,1"], {}, "line 3 has 4 cells"),
        (["a,y,fold", "1,2,0", "2,1"], {}, "line 3 has 2 cells"),
        (["floor area y fold", "1 2 0", "2 3 1"], {}, "line 2 has 3 cells.* names 4"),
        (["a y fold", "1 2 one", "3  two"], {}, "line 3 has 2 cells"),
        (["Sales", "a,y,fold", *ROWS], {}, "--skip-lines"),
        (["3,1,2", "4,5,6"], {}, "line 1 should name the columns"),
        (["a,y,fold", *ROWS], {"decimal": ",", "thousands": ","}, "cannot be both"),
        (["a,y,fold", *ROWS], {"separator": ":"}, "Unknown separator"),
    ],
)
def test_what_is_ambiguous_is_refused(text, flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(lines(*text), tmp_path, **flags)


def test_the_flag_that_a_refusal_names_settles_it(tmp_path):
    grouped = lines("a;y;fold", "1;700;0", "2;1.250;1")
    assert read(grouped, tmp_path, decimal=".")[1].tolist() == [700, 1.25]
    assert read(grouped, tmp_path, decimal=",", thousands=".")[1].tolist() == [700, 1250]
    X, _ = read(lines("a, m2;y", "0,5;1", "1,5;2"), tmp_path, ",", (), separator=";")
    assert X["a, m2"].tolist() == [0.5, 1.5]
