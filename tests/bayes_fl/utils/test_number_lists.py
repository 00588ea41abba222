"""Files of readouts, as people and programs write them. Each reads as meant, or is refused."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from bayes_fl import InputError, Problem
from bayes_fl.utils._number_lists import parse_numbers

pytestmark = pytest.mark.filterwarnings("ignore:Line . of the file holds a number")


def parse_readouts(text, count=-1):
    return parse_numbers(text, "readout", count)


def readouts_in(path, k):
    return Problem(d=4, k=k, n=9, noise_var=1, readout=f"FILE:{path}").readout


@pytest.mark.parametrize(
    "content",
    [
        b"2\n-0.5\n0.25\n",
        b"\xef\xbb\xbf2\r\n-0.5\r\n\r\n0.25",
        b"2\r-0.5\r0.25",
        "\uff12\n\u2013\uff10\uff0e\uff15\n\u0660.\u0662\u0665".encode(),
        b"2,-0.5,0.25,\n",
        b"2 -.5\t2.5E-1",
        b"2;-0,5;0,25",
        b"[2, -0.5, 0.25]",
        b"Readouts (k = 3)\n[2, // the largest\n-0.5,\n0.25]",
        b'"2","-0.5","0.25"',
        b"# from run 7\nReadouts, 2026\n\nv\n2  # strongest\n-0.5\n0.25\n",
        b"note;Readout;n\nthe first;2;7\n;-0,5;8\nlast;0,25;9\n",
        b",v\n0,2.0\n1,-0.5\n2,0.25\n",
        "v\n2\n\N{MINUS SIGN}0.5\n0.25".encode("utf-16"),
        "Gewichte f\u00fcr k = 3\n2\n-0.5\n0.25".encode(),
    ],
)
def test_every_spelling_gives_the_same_readouts(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content)
    assert readouts_in(tmp_path / "v.txt", 3) == (2, -0.5, 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5\n0,25\n", "'0,5' on line 1 is ambiguous"),
        ("0,5 0,25", "ambiguous"),
        ("1,000;2,000", "ambiguous"),
        ("1\nO.5\n", "'O.5', which is not a number, in line 2"),
        ("1\n#DIV/0!\n2", "line 2"),
        ("v\nN/A\n1\n", "line 2 has 'N/A'"),
        ("nan\n1\n", "a missing value in line 1"),
        ("1\n1e999\n", "an infinite value in line 2"),
        ("1.250;0,5", "'1.250' in line 1 could be a decimal mark"),
        ("3 1\n5 2\n", "several rows and columns"),
        ("readouts\n", "no line of numbers"),
        ("2\u2075\n1\n", "line 1 has"),
        ("3\n\u00bd\n", "not a number, in line 2"),
        ("weight,count\n1,5\n2,7\n", "ambiguous"),
        ("1'250\n2'500\n", "line 1 has"),
        ("index\n1\n2\n", "no column of readouts"),
        ('2\n"1,250.5"\n', "separator of thousands"),
        ("1\u20133\n1\n", "line 1 has"),
        ("1\u202f000\n2\u202f000\n", "may separate thousands"),
        *(
            (f"{line}\n3\n2\n1\n", "line 1 has")
            for line in (
                "4 (largest)",
                "v1: 4",
                "first,4",
                "$4",
                "4%",
                "O.5",
                "4;x",
                "it is 4.5",
                "v0=0.9",
                "tensor(0.9)",
            )
        ),
        (",0\n0,3.0\n1,\n2,1.0\n", "a missing value in line 3"),
        (str(np.linspace(1, 0, 2000)), "'...'"),
    ],
)
def test_doubtful_files_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_readouts(text)


@given(st.text() | st.text("0123456789.,;e-+ \n\t\"'#[]naif"))
def test_any_text_gives_numbers_or_our_error(text):
    try:
        values = parse_readouts(text)
    except InputError:
        return
    assert values and all(map(math.isfinite, values))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1),
    st.sampled_from(["\n", ", ", ";", "\t", " "]),
)
def test_written_numbers_read_back(values, separator):
    assert parse_readouts(separator.join(map(repr, values))) == tuple(values)


def test_a_title_with_a_number_is_not_skipped_in_silence():
    with pytest.warns(UserWarning, match="Line 2 of the file holds a number"):
        assert parse_readouts("Readouts\nthe largest is 4\n3\n2") == (3, 2)


WRITERS = {
    "series": lambda v, path: pd.Series(v).to_csv(path),
    "no index": lambda v, path: pd.Series(v).to_csv(path, index=False),
    "no header": lambda v, path: pd.Series(v).astype(float).to_csv(path, header=False),
    "named": lambda v, path: pd.Series(v, name="v").rename_axis("i").to_csv(path),
    "axis": lambda v, path: pd.Series(v).rename_axis("unit").to_csv(path),
    "labelled": lambda v, path: pd.Series(v, [f"unit {i}" for i in v]).to_csv(path, sep="\t"),
    "german": lambda v, path: pd.Series(v).to_csv(path, sep=";", decimal=","),
    "row": lambda v, path: pd.DataFrame([v]).to_csv(path),
    "row, no index": lambda v, path: pd.DataFrame([v]).to_csv(path, index=False),
    "json": lambda v, path: pd.Series(v).to_json(path),
    "printed series": lambda v, path: path.write_text(str(pd.Series(v, name="v"))),
    "savetxt": lambda v, path: np.savetxt(path, v, header="readouts of run 3"),
    "savetxt row": lambda v, path: np.savetxt(path, [v], delimiter=","),
    "tofile": lambda v, path: v.tofile(path, sep=","),
    "str": lambda v, path: path.write_text(str(v)),
    "repr": lambda v, path: path.write_text(repr(v.astype(np.float32))),
    "list": lambda v, path: path.write_text(repr(list(v))),
    "npy": lambda v, path: np.save(path, v),
}


@pytest.mark.parametrize("values", [np.arange(40, 0, -1), np.array([2, -0.5, 0.25])])
@pytest.mark.parametrize("writer", WRITERS)
def test_what_pandas_and_numpy_write_is_read(writer, values, tmp_path):
    WRITERS[writer](values, path := tmp_path / ("v.npy" if writer == "npy" else "v.csv"))
    assert readouts_in(path, len(values)) == tuple(values)


def test_a_file_past_the_limit_is_refused_without_being_read(tmp_path):
    with (tmp_path / "v.txt").open("wb") as file:
        file.truncate(10**9)
    tracemalloc.start()
    with pytest.raises(InputError, match=r"limit of 1\.0 MB"):
        readouts_in(tmp_path / "v.txt", 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**8
