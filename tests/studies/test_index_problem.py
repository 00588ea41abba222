import numpy as np
import pytest
from scipy.special import eval_gegenbauer, eval_hermitenorm

from bayes_fl import IndexProblem, InputError, monte_carlo_error
from bayes_fl.numerics import unit_rows
from bayes_fl.studies.links import Zonal, gegenbauer, harmonics


@pytest.mark.parametrize(
    ("link", "formula"),
    [
        ("Phase_Retrieval", lambda z: z[0] ** 2),
        ("product", lambda z: z[0] * z[1]),
        ("sign-product", lambda z: np.sign(z[0] * z[1])),
        ("easy-hard", lambda z: z[0] + z[1] ** 2),
        ("hermite:0.5:0:0:2", lambda z: z[0] / 2 + 2 * eval_hermitenorm(4, z[0])),
        (lambda a, b, c: a * b * c, lambda z: z.prod(axis=0)),
        ("numpy:abs", lambda z: np.abs(z[0])),
    ],
)
def test_labels_follow_the_link(link, formula):
    teacher, X, y = IndexProblem(d=7, n=50, link=link).draw()
    np.testing.assert_allclose(teacher.rows @ teacher.rows.T, np.eye(len(teacher.rows)), atol=1e-12)
    np.testing.assert_allclose(y, formula(teacher.rows @ X.T), atol=1e-9)


def test_a_stream_and_a_network_give_the_same_instance():
    problem = IndexProblem(d=5, n=2500, noise_var=0.3, seed=3)
    _, X, y = problem.draw()
    for inputs, labels in (
        problem.as_network().draw()[1:],
        map(np.concatenate, zip(*problem.stream(700), strict=True)),
    ):
        np.testing.assert_array_equal(inputs, X)
        np.testing.assert_allclose(labels, y, atol=1e-12)
    assert next(IndexProblem(d=5, n=10**15).stream(10))[0].shape == (10, 5)


def test_zonal_functions_against_scipy_and_monte_carlo():
    t = np.linspace(-1, 1, 9)
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(
        gegenbauer(t, 20), [eval_gegenbauer(k, 9, t) / eval_gegenbauer(k, 9, 1) for k in (2, 4)]
    )
    assert list(harmonics(20)) == [209, 8645]
    teacher = IndexProblem(d=5, n=1, link="gegenbauer:0.6:0.45").teacher()
    student = Zonal(
        unit_rows(teacher.rows + rng.standard_normal((4, 5)) / 3), rng.random((2, 4)) / 2, 0.3
    )
    value, se = monte_carlo_error(student.predict, teacher)
    assert abs(teacher.distance(student) - value) < 4 * se


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("phase-retreival", "Did you mean 'phase-retrieval'"),
        ("hermite:0:0", "not all 0"),
        ("hermite:a", "numbers"),
        ("gegenbauer:1", "needs 2 numbers"),
        (lambda z: 0 * z, "not always the same"),
        (lambda z: z.nothing, "one NumPy array for each index"),
        (3, "a name or a function"),
    ],
)
def test_bad_links(link, message):
    with pytest.raises(InputError, match=message):
        IndexProblem(d=5, n=10, link=link)
