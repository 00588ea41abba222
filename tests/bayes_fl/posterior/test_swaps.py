"""Swap moves alone must give each arrangement of fixed rows its Boltzmann weight."""

from itertools import permutations, product

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from bayes_fl import Problem
from bayes_fl.model import Units
from bayes_fl.numerics import to_blocks
from bayes_fl.posterior._swaps import swap_rows


@pytest.mark.parametrize(("activation", "readout"), [("tanh2", [3, -2, 1]), ("relu", [3, 2, 1])])
def test_arrangements_have_their_exact_probabilities(activation, readout):
    problem = Problem(d=4, k=3, n=7, noise_var=1.5, activation=activation, readout=readout)
    teacher, X, y = problem.draw()
    signs = list(product((1, -1), repeat=3)) if activation == "tanh2" else [(1, 1, 1)]
    states = np.array([np.array(s)[:, None] * teacher.rows[list(p)] for p in permutations(range(3)) for s in signs])
    exact = softmax(-np.sum((y - teacher.readouts @ teacher.activation(states @ X.T)) ** 2, axis=1) / 3)
    fixed = jax.numpy.array(teacher.readouts), np.float32(1.5), to_blocks(X, y, "float32", 16), True

    def chain(key):
        def sweep(rows, key):
            return swap_rows(key, Units(teacher.activation), rows, *fixed), None

        return jax.lax.scan(sweep, np.float32(teacher.rows), jax.random.split(key, 60))[0]

    ends = np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), 6000)))
    counts = np.bincount(np.abs(ends[:, None] - states).sum(axis=(2, 3)).argmin(axis=1), minlength=len(states))
    rare = exact * 6000 < 5
    observed, expected = (np.append(x[~rare], [x[rare].sum()] * int(rare.any())) for x in (counts, 6000 * exact))
    assert stats.chisquare(observed, expected).pvalue > 1e-3
    assert stats.chisquare(counts).pvalue < 1e-6  # the weights are far enough from equal for that to mean something
