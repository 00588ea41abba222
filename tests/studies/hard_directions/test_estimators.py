"""Methods for hard directions against their theories, within 4 standard errors over seeds."""

import jax
import numpy as np
import pytest
from scipy import stats

from baselines import GAMP, DivergenceError, GradientDescent, Spectral
from baselines.gradient import descend
from baselines.studies.hard_directions._gradient_descent import lowest_eigenpairs
from bayes_fl import IndexProblem, Network, sample, studies
from bayes_fl.studies.hard_directions import Huber

slow = pytest.mark.slow


def assert_agree(measured, predicted, name):
    mean = np.mean(measured, axis=0)
    se = stats.sem(measured, axis=0)
    assert np.all(np.abs(mean - predicted) < 4 * se), f"{name}: {mean} +- {se}, not {predicted}"


def overlaps(estimator, delta, seeds=12, d=300, **problem):
    instances = (
        IndexProblem(d=d, n=round(delta * d), seed=seed, **problem).draw() for seed in range(seeds)
    )
    return [
        np.mean(np.sum((estimator.fit(X, y).components_ @ teacher.rows.T) ** 2, axis=0))
        for teacher, X, y in instances
    ]


@pytest.mark.parametrize(
    ("link", "noise_var", "delta"),
    [
        ("phase-retrieval", 0, 1.5),
        ("phase-retrieval", 0, 3),
        ("phase-retrieval", 1, 3),
        ("product", 0, 4),
        pytest.param("sign-product", 0, 8, marks=slow),
        (lambda a, b: a * a + b * b, 0, 6),
    ],
)
def test_the_optimal_spectral_method(link, noise_var, delta):
    measured = overlaps(
        Spectral(link=link, noise_var=noise_var), delta, link=link, noise_var=noise_var
    )
    assert_agree(
        measured,
        studies.spectral_overlap(link, delta, noise_var).mean(),
        f"{link}, {noise_var}, {delta}",
    )


def test_another_preprocessing():
    estimator = Spectral(1, preprocessing=lambda y: np.tanh(y), remove_linear=False)

    def on_standardised(y):
        return np.tanh((y - 1) / np.sqrt(2))

    centre = stats.chi2(1).expect(on_standardised)  # the estimator takes this off
    predicted = studies.spectral_overlap(
        "phase-retrieval", 4, preprocessing=lambda y: on_standardised(y) - centre
    )
    assert_agree(overlaps(estimator, 4), predicted[0], "tanh")


def test_gamp_recovers_exactly_only_above_its_threshold():
    assert min(overlaps(GAMP(), 1.5, seeds=4)) > 0.9999
    assert max(overlaps(GAMP(), 0.8, seeds=4)) < 0.9


@pytest.mark.parametrize(("link", "delta"), [("phase-retrieval", 2.5), ("tanh", 2)])
def test_noisy_gamp_follows_state_evolution(link, delta):
    measured = overlaps(GAMP(link, noise_var=0.25), delta, link=link, noise_var=0.25)
    assert_agree(measured, studies.state_evolution(link, 0.25).gamp_overlap(delta), link)


@pytest.mark.slow
def test_hmc_follows_state_evolution():
    problems = (IndexProblem(d=200, n=600, noise_var=0.25, seed=seed) for seed in range(10))
    measured = [sample(problem, rtol=0.05).matched_overlaps[0] for problem in problems]
    assert_agree(measured, studies.state_evolution(noise_var=0.25).optimal_overlap(3), "HMC")


@pytest.mark.parametrize(("loss", "activation"), [("huber", "gelu"), ("square", "square")])
def test_a_step_and_the_hessian_against_autodiff(loss, activation):
    _, X, y = IndexProblem(d=6, n=300, link="easy-hard").draw()
    settings = {"activation": activation, "loss": loss, "huber": 0.7, "learning_rate": 0.1}
    model = GradientDescent(3, steps=1, eigenpairs=2, **settings).fit(X, y)

    def risk(rows):
        z = rows @ X.T
        r = abs(
            (jax.nn.gelu(z, approximate=False) if activation == "gelu" else z * z).mean(axis=0) - y
        )
        return jax.numpy.where((r < 0.7) | (loss == "square"), r * r / 2, 0.7 * r - 0.245).mean()

    start = model.snapshots_[0][1].rows
    np.testing.assert_allclose(
        model.network_.rows, start - 0.3 * jax.jit(jax.grad(risk))(start), atol=1e-5
    )
    np.testing.assert_allclose(
        model.history_["train_loss"], [risk(start), risk(model.network_.rows)], rtol=1e-4
    )
    values, vectors = np.linalg.eigh(np.reshape(jax.jit(jax.hessian(risk))(start), (18, 18)))
    np.testing.assert_allclose(model.hessians_[0][1], values[:2], atol=1e-4)
    assert abs(model.hessians_[0][2][0].ravel() @ vectors[:, 0]) > 0.999


@pytest.mark.parametrize(
    ("d", "seeds", "delta", "steps"),
    [
        (600, 8, 7, 3),
        *(
            pytest.param(1500, 8, *point, marks=slow)
            for point in [(7, 0), (7, 3), (7, 25), (4, 10), (12, 10)]
        ),
    ],
)
def test_dmft_and_the_outlier_equation(d, seeds, delta, steps):
    """DMFT keeps the overlap at 0, so the student's inputs lack the teacher's component."""
    measured = []
    for seed in range(seeds):
        teacher, X, y = IndexProblem(d=d, n=delta * d, seed=seed).draw()
        target = teacher.rows[0]
        row = np.random.default_rng(seed + 100).standard_normal(d)
        row -= (row @ target) * target
        start = Network([row / np.linalg.norm(row)], [1], "gelu")
        blind = X - np.float32(np.outer(X @ target, target))
        (rows, _), losses = descend(
            blind, y, start, 1.5, [steps, steps + 1], loss=Huber(np.float32(1))
        )
        values, vectors = lowest_eigenpairs(Network(rows, [1], "gelu"), X, y, 1.0, 1)
        measured.append(
            [np.linalg.norm(rows), losses[-1], values[0], (vectors[0, 0] @ target) ** 2]
        )
    theory = studies.descent_dynamics(delta, steps, paths=400_000)
    predicted = np.array([theory.norm, theory.loss, theory.eigenvalue, theory.squared_overlap])[
        :, -1
    ]
    # The start's norm is exactly 1, and without an outlier the limit leaves out terms of order
    # d^(-2/3) and 1/d.
    compared = np.array([steps > 0, True, theory.margin[-1] > 0, theory.margin[-1] > 0])
    assert_agree(
        np.array(measured)[:, compared], predicted[compared], "norm, loss, eigenvalue, overlap"
    )


def test_a_spectral_start_succeeds_where_a_random_one_fails():
    assert np.median(overlaps(GradientDescent(steps=300), 3, seeds=5)) < 0.1
    assert np.median(overlaps(GradientDescent(steps=300, init="spectral"), 4, seeds=5)) > 0.5


def test_divergence_is_an_error():
    with pytest.raises(DivergenceError, match="learning rate"):
        GradientDescent(activation="square", loss="square").fit(
            *IndexProblem(d=10, n=100).draw()[1:]
        )


def test_two_outliers_along_one_direction_do_not_hide_the_other():
    def link(a, b):
        return a * a + b * b / 2

    assert min(overlaps(Spectral(link=link), 30, seeds=4, d=100, link=link)) > 0.9


def test_labels_in_other_units_or_of_another_law():
    teacher, X, y = IndexProblem(d=60, n=600).draw()
    model = GradientDescent(init="spectral", standardize=True, steps=1).fit(X, 100 * y + 5)
    start = model.snapshots_[0][1].rows[0]
    assert (start @ teacher.rows[0]) ** 2 > 0.8 * (start @ start)
    with pytest.raises(ValueError, match="Give noise_var"):
        GAMP().fit(X, y - 0.1)
