"""Categories and gaps become the inputs that scikit-learn would give. Nothing here samples."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.preprocessing import StandardScaler

from bayes_fl import InputError
from bayes_fl.inference import read_data, read_new_rows
from bayes_fl.inference._scaling import fit_scaling
from bayes_fl.inference.tables import Encoding, checked_data

ROWS = np.arange(120)
A, B, Y = np.random.default_rng(0).standard_normal((3, 120)).round(3)
GAPS = ROWS % 10 == 3
PAIN = np.array(["None", "Mild", "Severe"])[ROWS % 3]
MARKS = ["", "NA", "NaN", "nan", "?", " ?", "#N/A", "N/A", "NULL", "<NA>", "."]


def inputs(**columns):
    data = checked_data(pd.DataFrame({"a": A} | columns), Y)
    return pd.DataFrame(data.X, columns=data.columns)


def from_file(folder, has_classes=False, **columns):
    pd.DataFrame({"a": A, "y": Y} | columns).to_csv(folder / "a.csv", index=False)
    read = read_data(folder / "a.csv", "y", (), None, 0, has_classes=has_classes)
    return checked_data(*read, has_classes)


def with_gaps(values, mark):
    return np.where(GAPS, mark, np.asarray(values, object))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_categories_are_pandas_dummies_and_a_gap_is_one_more(dtype):
    pain = pd.Series(with_gaps(PAIN, None), dtype=dtype)
    found = inputs(pain=pain, b=B)
    expected = pd.get_dummies(pain.astype(object).fillna("(missing)"), "pain", "=", dtype=float)
    pd.testing.assert_frame_equal(found[expected.columns], expected)
    assert found.shape[1] == 2 + 4
    np.testing.assert_array_equal(found.iloc[:, 2], B)  # a column of numbers keeps its place


def test_gaps_are_filled_as_by_scikit_learn():
    table = np.column_stack([100 + A, 1e4 * (A + 0.1 * B), B])
    table[GAPS, 1] = np.nan
    table[::8, 0] = np.nan
    marked = np.column_stack([table, np.isnan(table[:, :2])])
    scaler = StandardScaler().fit(marked)
    scaled = scaler.transform(marked)
    limits = {"min_value": np.nanmin(scaled, axis=0), "max_value": np.nanmax(scaled, axis=0)}
    imputer = IterativeImputer(max_iter=1, tol=1e9, initial_strategy="median", **limits)
    expected = scaler.inverse_transform(imputer.fit_transform(scaled))

    data = checked_data(table, Y)
    np.testing.assert_allclose(data.X, expected, atol=1e-6)
    assert np.isnan(table[GAPS, 1]).all()  # the user's array is left alone
    stored = Encoding.from_settings(json.loads(json.dumps(data.settings())))
    np.testing.assert_allclose(stored.inputs(pd.DataFrame(table)), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", object])
def test_nullable_columns_are_floats_with_nan(dtype):
    values = with_gaps(B > 0, None)
    nullable = pd.array(values, dtype="boolean").astype(dtype)
    pd.testing.assert_frame_equal(inputs(b=nullable), inputs(b=values.astype(float)))


@pytest.mark.parametrize("mark", MARKS)
def test_each_mark_of_a_gap_reads_as_nan(mark, tmp_path):
    labels = np.where(ROWS < 2, np.nan, Y)
    table = pd.DataFrame({"a": A, "b": with_gaps(B, np.nan), "pain": with_gaps(PAIN, None)})
    expected = checked_data(table, labels)
    written = np.where(ROWS < 2, mark, Y.astype(object))
    found = from_file(tmp_path, b=with_gaps(B, mark), pain=with_gaps(PAIN, mark), y=written)
    np.testing.assert_array_equal(found.X, expected.X)
    np.testing.assert_array_equal(found.y, Y[2:])
    assert "pain=None" in found.columns
    assert (
        next(found.preparation()) == "the label is missing in 2 of the 120 rows, which are left out"
    )


@pytest.mark.parametrize("mark", ["", "NA", "?", "#N/A"])
@pytest.mark.parametrize("classes", [("Mild", "None"), (2, 10)])
def test_a_missing_label_is_no_class(classes, mark, tmp_path):
    labels = with_gaps(np.array(classes)[ROWS % 2], mark)
    for data in (from_file(tmp_path, True, y=labels), checked_data(A, labels, has_classes=True)):
        assert repr(data.classes) == repr(classes)
        assert data.unlabelled_rows == 12
        np.testing.assert_array_equal(data.y, ROWS[~GAPS] % 2)
    with pytest.raises(InputError, match="missing in 12 rows and 'yes' in all others"):
        from_file(tmp_path, True, y=with_gaps(["yes"] * 120, mark))


def test_none_is_a_gap_among_numbers(tmp_path):
    assert from_file(tmp_path, True, y=with_gaps(ROWS % 2, "None")).classes == (0, 1)
    assert from_file(tmp_path, b=with_gaps(B, "None")).columns == ("a", "b", "b=(missing)")


def test_one_of_two_names_in_memory_may_be_na():
    assert checked_data(A, ["EU", "NA"] * 60, has_classes=True).classes == ("EU", "NA")


@pytest.mark.parametrize(
    "values",
    [
        ["2", "3", "4", "5more"],
        ["0", "1", "2", "3+"],
        ["10-19", "20-29", "30-39"],
        ["36 months", "48 months", "60 months"],
        ["True", "False", "maybe"],
        pd.Categorical([1, 2, 3]),
    ],
)
def test_these_are_categories(values):
    found = inputs(b=pd.Series(values).iloc[ROWS % len(values)].reset_index(drop=True))
    assert set(found.columns) == {"a", *(f"b={value}" for value in values)}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.where(ROWS == 7, "ask", B), "'ask', which is not a number, in column 'b'"),
        (np.where(ROWS == 7, "many", ROWS % 3), "'many', which is not a number, in column 'b'"),
        (np.where(ROWS % 3, "unknown", B), "'unknown', which is not a number, in column 'b'"),
        ([f"{row % 3},5" for row in ROWS], "ambiguous comma, in column 'b'"),
        ([f"{row % 4}0%" for row in ROWS], "not a number, in column 'b'"),
        ([f"{row % 15}.5 kg" for row in ROWS], "not a number, in column 'b'"),
        ([f"2020-01-0{1 + row % 4}" for row in ROWS], "not a number, in column 'b'"),
        ([f"person {row}" for row in ROWS], "names or identifiers in column 'b'"),
        (pd.Categorical([f"id{row // 3}" for row in ROWS]), "names or identifiers in column 'b'"),
    ],
)
def test_these_are_refused_by_name(values, message, tmp_path):
    with pytest.raises(InputError, match=message):
        inputs(b=values)
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, b=values)


def test_an_empty_column_has_no_effect():
    data = checked_data(pd.DataFrame({"a": A, "b": None}), Y)
    assert not fit_scaling(data).projection[1].any()
    assert list(data.preparation()) == ["column 'b' has only missing values, and is left out"]


def test_a_rare_category_does_not_swamp_the_other_inputs():
    data = checked_data(pd.DataFrame({"a": A, "b": np.where(ROWS == 0, "rare", "usual")}), Y)
    scaling = fit_scaling(data)
    for to_inputs in (scaling.inputs, scaling.white_inputs):
        step = np.diff(to_inputs(np.array([[0.0, 0], [0, 1]])), axis=0)
        assert np.linalg.norm(step) == pytest.approx(2, rel=0.01)  # as between two even halves


def test_a_checkpoint_knows_the_table_by_its_given_cells():
    data = checked_data(np.column_stack([A, with_gaps(B, np.nan)]), Y)
    rounded = data.X.copy()
    rounded[GAPS, 1] += 1e-15
    assert data._replace(X=rounded).fingerprint() == data.fingerprint()
    rounded[0, 1] += 1e-9
    assert data._replace(X=rounded).fingerprint() != data.fingerprint()


def test_new_rows_are_read_as_the_fitted_ones_were(tmp_path):
    fitted = pd.DataFrame({"a": A, "code": np.array(["01", "02", "x"])[ROWS % 3]})
    (tmp_path / "new.csv").write_text("code;other;a\n01;x;1,5\n02;y;NA\n")
    rows = read_new_rows(tmp_path / "new.csv", fitted, ",", 0)
    np.testing.assert_array_equal(rows["a"], [1.5, np.nan])
    found = checked_data(fitted, Y).encoding.inputs(rows)
    np.testing.assert_array_equal(found[:, 1:], [[1, 0, 0], [0, 1, 0]])


def test_new_rows_may_be_a_single_column(tmp_path):
    (tmp_path / "new.csv").write_text("a\n1.5\n2\n")
    rows = read_new_rows(tmp_path / "new.csv", pd.DataFrame({"a": A}), None, 0)
    assert rows["a"].tolist() == [1.5, 2]
