"""A posterior's plots show its own numbers."""

from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from bayes_fl import InputError, Posterior, Problem, sample
from bayes_fl.verdict import Finding, Verdict

PROBLEM = Problem(d=10, k=3, n=500, noise_var=0.05)
STORED = sorted((Path(__file__).parents[2] / "stored").glob("*/*/posteriors/*.nc"))
matplotlib.use("Agg")


@pytest.fixture(scope="module")
def posterior():
    """Return a short run, which counts as converged."""
    return replace(sample(PROBLEM, budget=3000), verdict=Verdict())


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def new_axes():
    return Figure().subplots()


def points(ax):
    """Return the x and the y of each series that has error bars."""
    return [container.lines[0].get_xydata().T for container in ax.containers]


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_sides_run_from_the_first_draw_to_what_the_result_reports(posterior):
    ax = posterior.plot("sides", ax=new_axes())
    reported = posterior.diagnostics["sides"].values()
    for (lengths, errors), side in zip(points(ax), reported, strict=True):
        assert lengths[-1] == posterior.diagnostics["chain_length"]
        assert lengths[:4].tolist() == [1, 2, 4, 8]
        assert errors[-1] == side["error"]
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend[1:] == ["chains from the teacher", "chains that never saw the teacher"]


def test_an_earlier_point_is_what_a_shorter_run_reports(posterior):
    """Only the teacher's side is compared, since the budget also limits the blind chains' start."""
    shorter = sample(PROBLEM, budget=1)
    (_, errors), _ = points(posterior.plot("sides", ax=new_axes()))
    assert errors[0] == pytest.approx(shorter.diagnostics["sides"]["teacher"]["error"])


def test_a_saved_posterior_draws_the_same(posterior, tmp_path):
    posterior.save(tmp_path / "posterior.nc")
    loaded = Posterior.load(tmp_path / "posterior.nc")
    for first, second in zip(posterior.plot(), loaded.plot(), strict=True):
        np.testing.assert_array_equal(points(first), points(second))


def test_the_overlaps_are_by_feature(posterior):
    ((features, overlaps),) = points(posterior.plot("overlaps", ax=new_axes()))
    assert features.tolist() == [1, 2, 3] and overlaps.tolist() == posterior.overlaps.tolist()


def test_students_stand_beside_the_optimum_with_their_ratios(posterior):
    optimum = posterior.error
    students = {
        r"$\x$": {"error": 2 * optimum, "error_se": 0.001},
        "number": np.float32(50 * optimum),
        "result": posterior,
    }
    *others, ax = posterior.plot(students=students)
    ax.figure.canvas.draw()  # which would fail if the label were read as a formula
    assert len(others) == 2 and row_names(ax)[0] == f"the optimum\n{optimum:.3g}"
    assert row_names(ax)[1] == f"$\\x$\n{2 * optimum:.3g} (2\u00d7)"
    assert [x[0] / optimum for x, _ in points(ax)] == pytest.approx([2, 50, 1])


def test_what_is_no_optimum_or_has_not_converged_says_so(posterior):
    failed = Verdict.of([Finding("drift", "rising")])
    other = replace(posterior, mismatched=True, verdict=failed, error_interval=(np.nan, np.nan))
    axes = other.plot(students={"mine": 0.1})
    assert all("NOT CONVERGED" in ax.get_title() for ax in axes)
    assert "optimum" not in axes[-1].get_title() + row_names(axes[-1])[0]


def test_a_result_without_sides_or_features_draws_its_error(posterior):
    bare = replace(posterior, diagnostics={}, start="teacher", overlaps=np.empty(0))
    assert bare.plot().get_title() == "The optimum and its 90% interval"
    for panel, message in (("sides", "Only the start 'both'"), ("overlaps", "Only a perceptron")):
        with pytest.raises(InputError, match=message):
            bare.plot(panel)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parts[-4])
def test_the_file_of_an_earlier_release_plots(path):
    stored = Posterior.load(path)
    ((_, overlaps),) = points(np.ravel(stored.plot())[-1])
    assert overlaps.tolist() in (stored.overlaps.tolist(), stored.matched_overlaps.tolist())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"panel": "overlap"}, "overlaps"),
        ({"students": [0.1]}, "give each a label"),
        ({"students": {"error": 0.1, "error_se": 0.0}}, "give each a label"),
        ({"students": {"mine": object()}}, "evaluation.score"),
        ({"students": {"mine": np.nan}}, "positive and finite"),
        ({"panel": "sides", "students": {"mine": 0.1}}, "in the panel 'error'"),
        ({"ax": new_axes()}, "The panels are sides, overlaps, but ax has 1"),
        ({"ax": Figure()}, "not Figure"),
    ],
)
def test_refusals(posterior, arguments, message):
    with pytest.raises(InputError, match=message):
        posterior.plot(**arguments)
    assert not pyplot.get_fignums()
