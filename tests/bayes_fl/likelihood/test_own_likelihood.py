"""A new likelihood is one class with one method. These are added from outside the package."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import softmax

import evaluation
from baselines import Adam
from bayes_fl import InputError, Likelihood, NoTheoryError, Posterior, Problem, sample, solve_theory
from bayes_fl.likelihood import get_likelihood


class Counts(Likelihood):
    def law(self, f, noise_var):
        return dist.Poisson(jnp.exp(f))


class HeavyTails(Likelihood):
    def law(self, f, noise_var):
        return dist.StudentT(3, f, noise_var**0.5)


COUNTS = Counts("counts")
PROBLEM = Problem(d=2, k=1, n=40, noise_var=1, activation="tanh", likelihood=COUNTS)


def test_all_that_follows_from_the_law_agrees_with_our_closed_forms():
    own = HeavyTails("heavy")
    ours = get_likelihood("student-t:3")
    y, f = np.random.default_rng(0).standard_normal((2, 50))
    with jax.enable_x64(True):
        found, expected = (one.misfit(jnp.array(y), jnp.array(f), 0.3) for one in (own, ours))
        shift = 2 * 0.3 * (own.log_constant(0.3) - ours.log_constant(0.3))
        np.testing.assert_allclose(found.squares - shift, expected.squares, atol=1e-9)
    np.testing.assert_allclose(found[1:], expected[1:], atol=1e-9)
    # The information is a mean of 4,096 squared scores, each of which scatters by its own size.
    assert own.effective_noise(0.3, 1.0) == pytest.approx(
        ours.effective_noise(0.3, 1.0), rel=4 / 64
    )
    assert own.sensitivity(0.3, 1.0) == pytest.approx(1)
    labels = own.draw(np.ones(5000), 0.3, np.random.default_rng(0))
    assert stats.kstest(labels, stats.t(3, 1, 0.3**0.5).cdf).pvalue > 1e-3


def error_by_quadrature(problem):
    teacher, X, y = problem.draw()
    axis = np.linspace(-3.5, 3.5, 71)
    rows = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    log_likelihood = stats.poisson.logpmf(y, np.exp(np.tanh(rows @ X.T))).sum(axis=1)
    weights = softmax(log_likelihood - np.sum(rows**2, axis=1))
    nodes, masses = np.polynomial.hermite_e.hermegauss(30)
    inputs = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    mean = weights @ np.exp(np.tanh(rows @ inputs.T))
    squares = (mean - np.exp(np.tanh(inputs @ teacher.rows[0]))) ** 2
    return np.average(squares, weights=np.outer(masses, masses).ravel())


def test_the_optimum_for_counts_is_that_of_a_quadrature(tmp_path):
    posterior = sample(PROBLEM, start="teacher", swaps=False, budget=20_000)
    error = error_by_quadrature(PROBLEM)
    assert abs(posterior.error - error) < 4 * posterior.error_se < error

    posterior.save(tmp_path / "run.nc")
    with pytest.raises(InputError, match="give the likelihood 'counts'"):
        Posterior.load(tmp_path / "run.nc").predict(np.eye(2))
    with pytest.raises(InputError, match="differs"):
        Posterior.load(tmp_path / "run.nc", likelihood=HeavyTails("counts"))
    loaded = Posterior.load(tmp_path / "run.nc", likelihood=COUNTS)
    np.testing.assert_array_equal(loaded.predict(np.eye(2)), posterior.predict(np.eye(2)))


def test_adam_learns_from_counts():
    """The Fisher information of 4,000 counts leaves four weights an error of about 0.001."""
    teacher, X, y = replace(PROBLEM, n=4000).draw()
    # The last epoch is kept, since 200 held-out counts cannot tell such small errors apart.
    settings = {"epochs": 100, "validation_fraction": 0}
    fitted = Adam(2, activation="tanh", likelihood=COUNTS, **settings).fit(X, y)
    assert evaluation.score(fitted, teacher)["error"] < 0.01 < teacher.predict(X).var() / 10


def test_it_has_no_theory_and_cannot_take_one_of_our_names():
    with pytest.raises(NoTheoryError, match="'counts'"):
        solve_theory(PROBLEM)
    with pytest.raises(InputError, match="another name"):
        replace(PROBLEM, likelihood=Counts("gaussian"))
    with pytest.raises(InputError, match="law"):
        replace(PROBLEM, likelihood=Likelihood("empty"))
