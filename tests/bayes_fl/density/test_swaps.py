"""Swap moves alone must give each arrangement of fixed rows its Boltzmann weight."""

from dataclasses import replace
from itertools import permutations, product

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from bayes_fl import Problem
from bayes_fl.density import Targets
from bayes_fl.density._swaps import swap_rows, swap_rows_by_passes
from bayes_fl.model import Weights
from bayes_fl.numerics import to_blocks


@pytest.mark.parametrize(
    ("activation", "readout", "likelihood"),
    [
        ("tanh2", [3, -2, 1], "gaussian"),
        ("relu", [3, 2, 1], "gaussian"),
        ("tanh2", [3, -2, 1], "student-t:3"),
    ],
)
def test_arrangements_have_their_exact_probabilities(activation, readout, likelihood):
    problem = Problem(
        d=4, k=3, n=7, noise_var=1.5, activation=activation, readout=readout, likelihood=likelihood
    )
    teacher, X, y = problem.draw()
    signs = list(product((1, -1), repeat=3)) if activation == "tanh2" else [(1, 1, 1)]
    states = np.array(
        [
            np.array(s)[:, None] * teacher.rows[list(p)]
            for p in permutations(range(3))
            for s in signs
        ]
    )
    noise = (y - teacher.readouts @ teacher.activation(states @ X.T)) / np.sqrt(1.5)
    exact = softmax(
        (stats.norm if likelihood == "gaussian" else stats.t(3)).logpdf(noise).sum(axis=1)
    )
    data = to_blocks(X, y, "float32", 16)
    one_block = jax.tree.map(lambda part: part[:1] if np.ndim(part) else part, data)
    target = replace(Targets(problem.model, X, y, "float32", swaps=True).near(), data=one_block)
    swap = swap_rows if likelihood == "gaussian" else swap_rows_by_passes

    def chain(key):
        def sweep(rows, key):
            weights = Weights(rows, target.readouts, target.intercept)
            return swap(key, target, weights, lone_flips=True).rows, None

        return jax.lax.scan(sweep, np.float32(teacher.rows), jax.random.split(key, 60))[0]

    ends = np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), 6000)))
    counts = np.bincount(
        np.abs(ends[:, None] - states).sum(axis=(2, 3)).argmin(axis=1), minlength=len(states)
    )
    rare = exact * 6000 < 5
    observed, expected = (
        np.append(x[~rare], [x[rare].sum()] * int(rare.any())) for x in (counts, 6000 * exact)
    )
    assert stats.chisquare(observed, expected).pvalue > 1e-3
    assert (
        stats.chisquare(counts).pvalue < 1e-6
    )  # the weights are far enough from equal for that to mean something
