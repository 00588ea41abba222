"""`Spectral` and `Tensor`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from baselines import Ridge, Spectral, Tensor
from baselines.moments._tensor import _by_pairs, _by_slices, contract
from bayes_fl import Problem, exact_error, features_found

ODD = Problem(d=30, k=4, n=8000, noise_var=0.01, rows="orthogonal")


def test_products_equal_those_with_the_stored_tensor():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (5000, 6))
    residual = rng.standard_normal(5000)
    u = np.eye(6)[:2] * 0.6 + 0.3
    tensor = np.einsum("n,ni,nj,nk->ijk", residual, X, X, X)
    for gram in (_by_pairs, _by_slices):
        np.testing.assert_allclose(
            gram(X, residual), np.einsum("ijk,ljk->il", tensor, tensor), rtol=1e-9
        )
    np.testing.assert_allclose(
        contract(X, residual, u)[1], np.einsum("ijk,aj,ak->ai", tensor, u, u) / 5000, atol=1e-12
    )


@pytest.mark.parametrize("activation", ["tanh2", "he3", "sin"])
def test_tensor_finds_the_features_and_then_stops(activation):
    teacher, X, y = replace(ODD, activation=activation).draw()
    fitted = Tensor(activation=activation).fit(X, y)
    assert len(fitted.components_) == features_found(fitted.components_, teacher) == 4
    assert (
        exact_error(fitted.network_, teacher)
        < exact_error(Ridge().fit(X, y).network_, teacher) / 20
    )
    assert len(Tensor(2, activation=activation).fit(X, y).components_) == 2


@pytest.mark.parametrize("method", [Tensor, Spectral])
@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_on_shuffled_labels(method, seed):
    _, X, y = replace(ODD, n=3000, seed=seed).draw()
    assert len(method().fit(X, np.random.default_rng(seed).permutation(y)).components_) == 0


def test_tensor_does_not_store_the_tensor():
    _, X, y = replace(ODD, d=400, n=1000).draw()
    tracemalloc.start()
    Tensor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 400**3 / 5


@pytest.mark.parametrize("preprocessing", ["auto", "identity", np.tanh])
def test_spectral_finds_even_features_of_either_sign(preprocessing):
    teacher, X, y = replace(ODD, activation="relu", readout=[4, -3, 2, -1.5]).draw()
    fitted = Spectral(preprocessing=preprocessing, activation="relu").fit(X, y)
    assert len(fitted.components_) == features_found(fitted.components_, teacher) == 4
    assert (
        exact_error(fitted.network_, teacher) < exact_error(Ridge().fit(X, y).network_, teacher) / 3
    )


def test_an_odd_activation_shows_only_through_the_preprocessing():
    teacher, X, y = ODD.draw()
    found = {
        name: features_found(Spectral(1, preprocessing=name).fit(X, y).components_, teacher)
        for name in ("identity", "square")
    }
    assert found == {"identity": 0, "square": 1}


@pytest.mark.slow
def test_tensor_finds_ten_features_at_d_100():
    found = []
    for seed in range(5):
        teacher, X, y = Problem(
            d=100, k=50, n=20_000, noise_var=0.01, rows="orthogonal", seed=seed
        ).draw()
        found.append(features_found(Tensor().fit(X, y).components_, teacher))
        assert len(Tensor().fit(X, np.random.default_rng(seed).permutation(y)).components_) == 0
    print(f"features found: {found}")
    assert np.mean(found) >= 10
