import math

import pytest
from hypothesis import given, strategies as st

from bayes_fl import InputError, Problem
from bayes_fl.model._readout_file import parse_readouts


@pytest.mark.parametrize(
    "content",
    [
        b"2\n-0.5\n0.25\n",
        b"\xef\xbb\xbf2\r\n-0.5\r\n\r\n0.25",
        b"2\r-0.5\r0.25",
        b"2,-0.5,0.25,\n",
        b"2 -.5\t2.5E-1",
        b"2;-0,5;0,25",
        b"[2, -0.5, 0.25]",
        b'"2","-0.5","0.25"',
        b"# from run 7\nReadouts, 2026\n\nv\n2  # strongest\n-0.5\n0.25\n",
        b"note;Readout;n\nthe first;2;7\n;-0,5;8\nlast;0,25;9\n",
        b",v\n0,2.0\n1,-0.5\n2,0.25\n",
        "v\n2\n\N{MINUS SIGN}0.5\n0.25".encode("utf-16"),
        "Gewichte f\u00fcr k = 3\n2\n-0.5\n0.25".encode("cp1252"),
    ],
)
def test_every_spelling_gives_the_same_readouts(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content)
    assert Problem(d=4, k=3, n=9, noise_var=1, readout=f"FILE:{tmp_path / 'v.txt'}").readout == (
        2,
        -0.5,
        0.25,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5\n0,25\n", "'0,5' on line 1 is ambiguous"),
        ("0,5 0,25", "ambiguous"),
        ("1,000;2,000", "ambiguous"),
        ("1\nO.5\n", "line 2 has 'O.5'"),
        ("1\n#DIV/0!\n2", "line 2"),
        ("v\nN/A\n1\n", "line 2 has 'N/A'"),
        ("nan\n1\n", "not a finite number"),
        ("3 1\n5 2\n", "several rows and columns"),
        ("readouts\n", "no line of numbers"),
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
