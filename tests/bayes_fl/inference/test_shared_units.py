"""The density, the moves and the start of a model with several outputs.

Tolerances are 4 standard errors, or p = 0.001.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from bayes_fl import Model, Problem
from bayes_fl.inference._network import SampledNetwork
from bayes_fl.inference._prior import Prior, symmetry_moves
from bayes_fl.inference._scaling import Scaling
from bayes_fl.inference._shared_start import search_shared
from bayes_fl.inference.tables import Data
from bayes_fl.model import get_activation
from bayes_fl.numerics import unit_rows

D, K, M, N = 2, 3, 4, 20
UNSCALED = Scaling(np.zeros(D), np.eye(D), 0.0, 1.0)
UNIT_VARIANCE = stats.norm.expect(lambda z: np.tanh(2 * z) ** 2)


def plain_log_joint(likelihood, drawn, X, y):
    """The model as the manual states it, in the unknowns that are sampled."""
    mean, log_beta, logit = drawn.hyper
    scatter = 0.003 * (2 / 0.003) ** jax.nn.sigmoid(logit)
    sizes = drawn.ranks ** -jnp.exp(log_beta)
    sizes /= jnp.sqrt(UNIT_VARIANCE * jnp.sum(sizes**2))
    terms = [
        dist.Normal(0, D**-0.5).log_prob(drawn.rows),
        dist.Normal(0, 0.5).log_prob(drawn.biases),
        dist.Normal(0, scatter * sizes[:, None]).log_prob(drawn.readouts),
        dist.Normal().log_prob(drawn.intercept),
        dist.Normal().log_prob(mean),
        dist.Gamma(2, 2).log_prob(jnp.exp(log_beta)) + log_beta,
        dist.Logistic().log_prob(logit),
    ]
    f = jnp.tanh(2 * (X @ drawn.rows.T + drawn.biases)) @ drawn.readouts + drawn.intercept
    if likelihood == "softmax":
        contrasts = [[1] * i + [-i] + [0] * (M - 1 - i) for i in range(1, M)]
        terms.append(dist.Categorical(logits=f @ unit_rows(np.array(contrasts, float))).log_prob(y))
    else:
        sds = jnp.exp(drawn.log_noise / 2)
        law = dist.Normal(f, sds) if likelihood == "gaussian" else dist.StudentT(3, f, sds)
        terms += [law.log_prob(y), dist.Normal(np.log(0.1), 2.5).log_prob(drawn.log_noise)]
    return sum(term.sum() for term in terms)


@pytest.mark.parametrize(
    "likelihood", [pytest.param("gaussian", marks=pytest.mark.slow), "student-t:3", "softmax"]
)
def test_the_density_and_its_gradient_are_those_of_the_plain_model(likelihood):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, D))
    has_classes = likelihood == "softmax"
    if has_classes:
        y = np.arange(N) % M
        data = Data(X, y.astype(float), None, classes=tuple(range(M)))
    else:
        y = rng.standard_normal((N, M))
        data = Data(X, y, None, targets=tuple(range(M)))
    sampled = SampledNetwork(Model(K, likelihood=likelihood), data, UNSCALED, "float64")
    prior = Prior(get_activation("tanh2"), K, (M,), has_classes)
    target = sampled.target(sampled.coordinates(prior.draw(4, D, rng).flat()))

    def plain(position):
        """With the log Jacobian of the coordinates, of which only the readouts' part varies."""
        drawn, _ = target._decoded(position)
        law = prior.readout_law(drawn.hyper, drawn.ranks)
        volume = jnp.log(target.coordinates.readouts(*law).scales).sum()
        idle = prior.unflatten(position).log_noise ** 2 / 2 if has_classes else 0
        return plain_log_joint(likelihood, drawn, X, y) + volume - idle

    @jax.jit
    def both(point):
        position = target.position(point)
        again = target._decoded(position)[0].flat()
        return target.evaluate(position), jax.value_and_grad(plain)(position), again

    gaps = []
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
        for point in prior.draw(3, D, rng).flat():
            (value, gradient), (expected, slopes), again = both(point)
            np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)
            np.testing.assert_allclose(again[:-1], point[:-1], atol=1e-8)
            gaps.append(value - expected)
    assert np.ptp(gaps) < 1e-4


@pytest.mark.slow
def test_the_moves_keep_the_function_and_the_prior():
    prior = Prior(get_activation("relu"), 5, (M,))
    rng = np.random.default_rng(0)
    before, fresh = prior.draw(4000, D, rng), prior.draw(4000, D, rng)

    def moves(key, drawn):
        def move(index, one):
            return symmetry_moves(jax.random.fold_in(key, index), prior, one, np.ones(D))

        return jax.lax.fori_loop(0, 4, move, drawn)

    keys = jax.random.split(jax.random.key(0), 4000)
    after = jax.device_get(jax.jit(jax.vmap(moves))(keys, before))

    def outputs(drawn):
        hidden = prior.activation(drawn.rows @ np.array([0.3, -1]) + drawn.biases)
        return np.einsum("cu,cuo->co", hidden, drawn.readouts)

    def statistics(drawn):
        _, sd = prior.readout_law(drawn.hyper, drawn.ranks)
        squares = [np.sum(part**2, axis=(1, 2)) for part in (drawn.readouts / sd, drawn.rows)]
        return *drawn.hyper.T, *squares

    np.testing.assert_allclose(outputs(after), outputs(before), atol=1e-4)
    assert np.mean(after.ranks != before.ranks) > 0.1
    assert np.mean(after.biases != np.float32(before.biases)) > 0.5
    pairs = zip(statistics(after), statistics(fresh), strict=True)
    assert min(stats.ks_2samp(*pair).pvalue for pair in pairs) > 1e-3


@pytest.mark.slow
def test_the_search_finds_each_feature_once_though_no_target_has_them_all():
    teacher, X, _ = Problem(d=20, k=6, n=4000, noise_var=0.01).draw()
    rng = np.random.default_rng(0)
    hidden = np.tanh(2 * X @ teacher.rows.T)
    Y = hidden.reshape(-1, 3, 2) @ [1, 0.6] + [0.02, 0.1, 0.3] * rng.standard_normal((4000, 3))
    prior = Prior(get_activation("tanh2"), 9, (3,))
    (found,) = search_shared(prior, X, (Y - Y.mean(axis=0)) / Y.std(axis=0), rng)
    is_near = np.abs(unit_rows(found.rows) @ unit_rows(teacher.rows).T) > 0.9
    assert list(is_near.sum(axis=0)) == [1] * 6
