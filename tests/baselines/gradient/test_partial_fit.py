"""`partial_fit` learns in any units, from batches of any size, after any beginning."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

import baselines
from baselines import SGD, Adam
from baselines.base import Scales, Window
from bayes_fl import InputError
from bayes_fl.likelihood import GAUSSIAN

RNG = np.random.default_rng(0)
DIRECTION = np.ones(10) / np.sqrt(10)
X, FRESH, OTHER = RNG.standard_normal((3, 6144, 10))
Y = np.tanh(2 * X @ DIRECTION) + 0.1 * RNG.standard_normal(len(X))
NOISE = RNG.standard_normal(256)
BEGINNINGS = {
    "constant labels": (OTHER[:256], np.full(256, 0.1)),
    "nothing but zeros": (0 * OTHER[:256], np.full(256, -3e4)),
    "one sample": (X[:1], Y[:1]),
    "tiny labels": (OTHER[:256], 1e-6 * NOISE),
    "huge labels": (OTHER[:256], 1e6 * NOISE),
    "tiny inputs": (1e-6 * OTHER[:256], NOISE),
    "huge inputs": (1e6 * OTHER[:256], NOISE),
}


def fed(model, inputs, labels, size):
    """Return the model after calls with `size` samples, which are in units far from 1."""
    for first in range(0, len(labels), size):
        model.partial_fit(
            1e3 * inputs[first : first + size], 300 + 0.01 * labels[first : first + size]
        )
    return model


def explained(model):
    """Return R^2 against the true function, of which the best linear one explains 0.84."""
    return r2_score(300 + 0.01 * np.tanh(2 * FRESH @ DIRECTION), model.predict(1e3 * FRESH))


@pytest.mark.filterwarnings("ignore:The columns of X")
@pytest.mark.parametrize("kind", [Adam, SGD])
@pytest.mark.parametrize("beginning", BEGINNINGS.values(), ids=BEGINNINGS)
def test_any_beginning_is_forgotten(kind, beginning):
    model = fed(kind(6, batch_size=32), *beginning, size=256)
    assert explained(fed(model, X, Y, size=256)) > 0.95


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Adam", {"width": 6}),
        ("SGD", {"width": 6}),
        pytest.param(
            "SphericalSGD", {"standardize": True}, marks=pytest.mark.study("learning_rate")
        ),
    ],
)
def test_it_learns_from_one_sample_at_a_time(name, settings):
    model = getattr(baselines, name)(**settings)
    assert explained(fed(model, X[:1000], Y[:1000], size=1)) > 0.84


@pytest.mark.parametrize("kind", [Adam, SGD])
@pytest.mark.parametrize("size", [1, 10])
def test_it_goes_on_from_a_fit_to_sorted_samples(kind, size):
    order = np.argsort(Y[:2000])
    model = kind(6, epochs=60).fit(1e3 * X[order], 300 + 0.01 * Y[order])
    for first in range(2000, 2000 + 10 * size, size):
        assert explained(fed(model, X[first : first + size], Y[first : first + size], size)) > 0.98


def test_an_odd_batch_does_not_undo_a_long_pass():
    model = fed(Adam(6, batch_size=32), X, Y, size=2048)
    stray = OTHER[:32] * np.where(np.arange(32) == 0, 1e4, 1)[:, None]
    assert explained(fed(model, stray, np.tanh(2 * stray @ DIRECTION), size=32)) > 0.95
    assert explained(fed(model, OTHER[:32], np.zeros(32), size=32)) > 0.95


def test_a_window_has_the_scales_of_the_later_half():
    window = Window().extended(X, 1e3 + Y)
    for _ in range(2):
        window = window.extended(5 * X, 7 + 0.01 * Y)
    scales = window.revised(Scales(), GAUSSIAN, latest=len(Y))
    count = len(window.labels)
    assert 1024 <= count <= 2048
    assert scales.inputs == pytest.approx(5, rel=4 / np.sqrt(2 * 10 * count))
    assert scales.labels == pytest.approx(0.01 * Y.std(), rel=4 / np.sqrt(2 * count))
    assert scales.centre == pytest.approx(7, abs=4 * 0.01 * Y.std() / np.sqrt(count))


def test_a_steady_stream_keeps_its_first_scales():
    model = fed(Adam(6), X[:256], Y[:256], size=256)
    first = model._pass_.scales
    assert fed(model, X[256:], Y[256:], size=256)._pass_.scales == first


def test_a_schedule_reaches_every_sample_or_the_call_is_refused():
    short = Adam(6, schedule="cosine").partial_fit(X, Y, total_samples=100)
    exact = Adam(6, schedule="cosine").partial_fit(X, Y, total_samples=len(Y))
    np.testing.assert_array_equal(short.predict(FRESH), exact.predict(FRESH))
    with pytest.raises(InputError, match="larger total_samples"):
        exact.partial_fit(X, Y, total_samples=len(Y))
    assert exact.samples_seen_ == len(Y)
