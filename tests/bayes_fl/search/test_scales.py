"""The law of a blind student's scales, against Bayes' rule written out."""

import numpy as np
import pytest
from scipy import stats

from bayes_fl.model._scales import SharedScale, UnitScales

EVERY = slice(None)


@pytest.mark.parametrize(
    "scale",
    [SharedScale(0, EVERY, 0.3), UnitScales(0, EVERY, 0.3), UnitScales(0, EVERY, 0.3, True)],
)
def test_drawing_the_scales_again_keeps_the_joint_law(scale):
    """Scales from the prior, and those drawn given their weights, standardise those alike."""
    rng = np.random.default_rng(0)
    before, after, standardised = [], [], []
    for _ in range(1500):
        prior = scale.draw(np.empty((0, 5)), rng)
        weights = prior.mean + prior.sd * rng.standard_normal((2, 5))
        again = scale.draw(weights, rng)
        before.append(np.ravel(prior.sd)[0])
        after.append(np.ravel(again.sd)[0])
        standardised.append(((weights - again.mean) / again.sd)[0, 0])
    assert stats.ks_2samp(before, after).pvalue > 1e-3
    assert stats.kstest(standardised, "norm").pvalue > 1e-3


def test_a_shared_variance_has_the_inverse_gamma_law():
    rng = np.random.default_rng(0)
    weights = 2 * rng.standard_normal((3, 4))
    draws = [SharedScale(0, EVERY, 0.5).draw(weights, rng).sd ** 2 for _ in range(2000)]
    exact = stats.invgamma((12 + 8) / 2, scale=(np.sum(weights**2) + 8 * 0.25) / 2)
    assert stats.kstest(draws, exact.cdf).pvalue > 1e-3


def test_weak_units_lean_as_the_others_do():
    rng = np.random.default_rng(0)
    readouts = 1 / np.arange(1.0, 31)[None]
    scale = UnitScales(0, EVERY, 0.2, can_lean=True)
    for sign in (-1, 1):
        assert np.all(sign * scale.draw(sign * readouts, rng).mean > 0)
