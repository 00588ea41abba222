"""The prior expects little of the weak axes of correlated columns, unless the labels need them.

Tolerances are 4 standard errors, or p = 0.001.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

from bayes_fl import Model, infer
from bayes_fl.inference._network import SampledNetwork
from bayes_fl.inference._prior import Prior, axis_variances, symmetry_moves
from bayes_fl.inference._scaling import Scaling, fit_scaling
from bayes_fl.inference.tables import Data, checked_data
from bayes_fl.model import get_activation

VARIANCES = np.array([2.5, 0.499, 0.001])  # of three inputs
N = 60
COLUMNS = 20
NOISE_VAR = 0.09


def nearly_equal_columns(rng, rows, count, spread):
    return rng.standard_normal((rows, 1)) + spread * rng.standard_normal((rows, count))


def test_the_inputs_are_the_standardised_columns_but_for_a_rotation():
    rng = np.random.default_rng(0)
    distinct = nearly_equal_columns(rng, 200, 3, 0.1) * [1e-3, 1, 1e4] + [0, 2020, 5]
    X = np.column_stack([distinct, 2 * distinct[:, 0]])
    scaling = fit_scaling(checked_data(X, rng.standard_normal(200)))
    inputs = scaling.inputs(X)
    standardised = stats.zscore(X)
    np.testing.assert_allclose(inputs @ inputs.T / 3, standardised @ standardised.T / 4, atol=1e-9)
    np.testing.assert_allclose(inputs.T @ inputs / 200, np.diag(scaling.input_sds**2), atol=1e-9)


def test_a_small_difference_is_kept_though_it_depends_on_a_category():
    rng = np.random.default_rng(0)
    kinds = np.repeat(["rare", "some", "most"], [2, 48, 150])
    start, own_part, y = rng.standard_normal((3, 200))
    end = start + 1e-6 * (own_part + 3 * (kinds == "some"))
    data = checked_data(pd.DataFrame({"start": start, "end": end, "kind": kinds}), y)
    scaling = fit_scaling(data)
    assert scaling.input_sds.size == 4 and not scaling.doubts
    white = scaling.white_inputs(data.X)
    added = np.append([0, 0], 0.25 - data.X[:, 2:].var(axis=0))  # as if each split the rows evenly
    tempered = white.T @ white / 200 + scaling.to_white.T * added @ scaling.to_white
    np.testing.assert_allclose(tempered, np.eye(4), atol=1e-6)
    assert abs(np.corrcoef(white[:, np.argmin(scaling.input_sds)], own_part)[0, 1]) > 0.95


def test_a_typical_unit_of_the_prior_sees_little_of_a_weak_axis():
    """With the median white share of 0.047, the difference has half of that as its variance."""
    rng = np.random.default_rng(0)
    X = nearly_equal_columns(rng, 200, 2, 1e-3)
    data = checked_data(X, rng.standard_normal(200))
    sampled = SampledNetwork(Model(50), data, fit_scaling(data), "float32")
    weights = sampled.prior(1000, rng).predictor["weights"][0]
    of_difference = (weights[..., 0] - weights[..., 1]) / 2 * np.std(X[:, 0] - X[:, 1])
    variances = np.mean(of_difference**2, axis=1)
    assert np.log(np.median(variances)) == pytest.approx(np.log(0.047 / 2), abs=4 * 2.4 / 1000**0.5)


def test_the_density_is_that_of_the_plain_model():
    """Less a constant, and with the Jacobian of the coordinates by autodiff."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, 3)) * np.sqrt(VARIANCES)
    y = rng.standard_normal(N)
    readouts = np.array([1.0, 0.1])
    scaling = Scaling(np.zeros(3), np.eye(3), 0.0, 1.0, np.sqrt(VARIANCES))
    model = Model(2, readouts=readouts, noise_var=0.5)
    sampled = SampledNetwork(model, Data(X, y, None), scaling, "float64")
    prior = Prior(get_activation("tanh2"), 2, is_white=False)
    target = sampled.target(sampled.coordinates(prior.draw(4, 3, rng, VARIANCES).flat()))

    def plain(drawn):
        share = jax.nn.sigmoid(drawn.white_logit)
        weights = drawn.rows / np.sqrt(VARIANCES)
        f = jnp.tanh(2 * (X @ weights.T + drawn.biases)) @ readouts + drawn.intercept
        terms = [
            dist.Normal(0, jnp.sqrt((1 - share + share / VARIANCES) / 3)).log_prob(weights),
            dist.Normal(-3, 2).log_prob(drawn.white_logit),
            dist.Normal(0, 0.5).log_prob(drawn.biases),
            dist.Normal().log_prob(drawn.intercept),
            dist.Normal(f, 0.5**0.5).log_prob(y),
        ]
        return sum(term.sum() for term in terms)

    def rows_at(free_rows, free):
        return target._decoded(free._replace(rows=free_rows).flat())[0].rows

    @jax.jit
    def gap(point):
        position = target.position(point)
        free = prior.unflatten(position)
        jacobian = jax.jacfwd(rows_at)(free.rows, free).reshape(6, 6)
        volume = jnp.linalg.slogdet(jacobian).logabsdet
        standardised = target.coordinates.outer_values(free)[1]
        idle = jnp.sum(standardised**2) + jnp.sum(free.hyper**2) + free.log_noise**2
        return target.evaluate(position)[0] - plain(prior.unflatten(point)) - volume + idle / 2

    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
        gaps = [gap(point) for point in prior.draw(4, 3, rng, VARIANCES).flat()]
    assert np.ptp(gaps) < 1e-6


@pytest.mark.slow
def test_rescaling_a_unit_keeps_the_prior():
    prior = Prior(get_activation("relu"), 5, is_white=False)
    before = prior.draw(4000, 3, np.random.default_rng(0), VARIANCES)

    def moves(key, drawn):
        def move(index, one):
            return symmetry_moves(jax.random.fold_in(key, index), prior, one, VARIANCES)

        return jax.lax.fori_loop(0, 8, move, drawn)

    keys = jax.random.split(jax.random.key(0), 4000)
    after = jax.device_get(jax.jit(jax.vmap(moves))(keys, before))
    variances = axis_variances(after.white_logit[:, None], VARIANCES)
    squares = 3 * np.sum(after.rows**2 / variances, axis=(1, 2))
    assert np.mean(after.biases != np.float32(before.biases)) > 0.5
    assert stats.kstest(squares, stats.chi2(15).cdf).pvalue > 1e-3


def fit_and_error(X, truth, rng):
    """Return the fit to the first N rows, and its squared error on the others."""
    y = truth[:N] + NOISE_VAR**0.5 * rng.standard_normal(N)
    fit = infer(Model(1), X[:N], y)
    assert fit.predictions_converged
    return fit, np.mean((fit.predict(X[N:]) - truth[N:]) ** 2)


@pytest.mark.slow
def test_weak_axes_that_say_nothing_cost_little():
    """Least squares would have NOISE_VAR / N for each of the 23 weights, of which 4 matter."""
    rng = np.random.default_rng(0)
    X = nearly_equal_columns(rng, 2000, COLUMNS, 0.05)
    fit, error = fit_and_error(X, np.tanh(X.mean(axis=1)), rng)
    assert error < NOISE_VAR / N * stats.chi2.isf(1e-3, 4)
    assert np.median(fit.draws["white_share"]) < 0.047  # the prior's


@pytest.mark.slow
@pytest.mark.parametrize("spread", [1e-2, 1e-8])
def test_a_signal_in_a_small_difference_alone_is_learned(spread):
    rng = np.random.default_rng(0)
    dates = nearly_equal_columns(rng, 2000, 2, spread)
    X = np.column_stack([dates, rng.standard_normal((2000, 2))])
    duration = stats.zscore(dates[:, 1] - dates[:, 0])
    fit, error = fit_and_error(X, np.tanh(2 * duration), rng)
    assert error < NOISE_VAR / N * stats.chi2.isf(1e-3, 7)  # as for least squares with 7 weights
    assert np.median(fit.draws["white_share"]) > 0.047
