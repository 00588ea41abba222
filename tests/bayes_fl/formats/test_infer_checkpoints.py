"""A stored run of `infer` goes on with the posterior that it began with."""

from pathlib import Path

import jax
import numpy as np
import pytest

from bayes_fl import Model
from bayes_fl.formats import stored_inputs
from bayes_fl.inference._infer import _scaling
from bayes_fl.inference._network import SampledNetwork
from bayes_fl.inference._scaling import fit_scaling
from bayes_fl.inference._warm_up import WarmUp
from bayes_fl.inference.tables import checked_data
from bayes_fl.mcmc import load_checkpoint, stored_checkpoint

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize(
    ("release", "model"),
    [("v0.2", Model(2, remove_linear=True)), ("v0.3", Model(1, likelihood="logistic"))],
)
def test_the_chains_keep_their_gradient(release, model):
    arrays = np.load(STORED / release / "instance.npz")
    has_classes = model.likelihood == "logistic"
    y = np.where(arrays["y"] > 0, "yes", "no") if has_classes else arrays["y"]
    data = checked_data(arrays["X"], y, has_classes=has_classes)
    checkpoint = stored_checkpoint(STORED / release / "infer-checkpoint.npz")
    sampled = SampledNetwork(model, data, _scaling(model, data, checkpoint), "float32")
    target = sampled.target(WarmUp.from_arrays(checkpoint.extras).coordinates)
    evaluate = jax.jit(target.evaluate)
    for chain in load_checkpoint(checkpoint).chains:
        value, gradient = evaluate(chain.position)
        assert value == pytest.approx(chain.logdensity, abs=1e-2)
        np.testing.assert_allclose(gradient, chain.logdensity_grad, atol=1e-2)


def test_a_repeated_column_is_whitened_as_it_was_in_both_releases():
    """Release 0.2's whitening is computed afresh, and 0.3 had the same for an exact repetition."""
    distinct = np.random.default_rng(0).standard_normal((100, 3))
    X = np.column_stack([distinct, 2 * distinct[:, 0]])
    to_white = fit_scaling(checked_data(X, distinct.sum(axis=1))).to_white
    expected, _ = stored_inputs({"keeps_rounding": True}, X, to_white)
    np.testing.assert_allclose(stored_inputs({}, X, to_white)[0], expected, atol=1e-9)
