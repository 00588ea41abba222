"""What an accelerator would be given.

These run on any machine; the measurement `accelerator` runs on a real one.
"""

import os
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

from baselines import Adam, Optax
from baselines.gradient import _mini_batch, _one_pass
from evaluation.sweep import make_plan

X = np.random.default_rng(0).standard_normal((1000, 10), dtype=np.float32)
Y = np.tanh(X[:, 0])
CONFIG = {
    "problem": {"d": 8, "k": 2, "n": 200, "noise_var": 0.05},
    "seeds": 8,
    "methods": [{"name": "ridge"}],
}


@pytest.fixture
def sent(monkeypatch):
    """A list of the blocks that training is given, once the device passes for an accelerator."""
    blocks = []
    train = _one_pass.train

    def watched(rules, plan, data, *rest):
        blocks.append(data)
        return train(rules, plan, data, *rest)

    monkeypatch.setattr("bayes_fl.numerics._blocks.on_accelerator", lambda: True)
    monkeypatch.setattr(_one_pass, "train", watched)
    monkeypatch.setattr(_mini_batch, "train", watched)
    return blocks


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_is_sent_little_more_than_its_data_and_learns_the_same(method, request):
    def trained():
        student = Adam(4, batch_size=100, **{"epochs": 2} if method == "fit" else {})
        return getattr(student, method)(X, Y).network_.rows

    usual = trained()
    sent = request.getfixturevalue("sent")
    np.testing.assert_allclose(trained(), usual, atol=1e-4)
    assert sent[0].y.shape[1] < 2 * 100
    assert sent[0].X.nbytes < 2 * X.nbytes


def test_an_optimisers_own_products_are_at_full_precision():
    precisions = set()

    def update(gradient, state, weights=None):
        precisions.add(jax.config.jax_default_matmul_precision)
        return optax.tree.scale(-0.01, gradient), state

    Optax(2, optimizer=optax.GradientTransformation(lambda _: (), update), epochs=1).fit(X, Y)
    assert "highest" in precisions


def test_a_sweep_takes_no_more_jobs_than_the_device_holds(monkeypatch):
    monkeypatch.setattr("evaluation.sweep._plan.cores", lambda: 8)
    plan = make_plan(CONFIG | {"optimum": "theory"}, None, None, None, None, None)
    assert plan.jobs == 8
    monkeypatch.setattr(
        "bayes_fl.numerics.accelerator_memory", lambda: 3.5 * plan.missing[0].cost.memory
    )
    assert plan.jobs == 3


def test_planning_a_sweep_reserves_no_memory():
    code = (
        "import os; from evaluation.sweep import make_plan;"
        f"make_plan({CONFIG}, None, None, None, None, None);"
        "assert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'false'"
    )
    unset = {
        name: value for name, value in os.environ.items() if name != "XLA_PYTHON_CLIENT_PREALLOCATE"
    }
    subprocess.run([sys.executable, "-c", code], check=True, env=unset)
