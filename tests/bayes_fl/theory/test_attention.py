"""The theory of attention, against published errors, that of he2 and random matrices."""

from dataclasses import replace

import numpy as np
import pytest

from bayes_fl import Problem, solve_theory

PROBLEM = Problem(architecture="attention", d=400, k=200, n=8000, noise_var=0.05)


@pytest.mark.parametrize(
    ("n_over_d2", "error"), [(0.046331, 0.74790), (0.108092, 0.34294), (0.169854, 0.05536)]
)
def test_the_published_errors(n_over_d2, error):
    """They are from Boncoraglio, Troiani, Erba and Zdeborova (arXiv:2506.01582)."""
    sizes = {"d": 1000, "k": 500, "n": round(n_over_d2 * 10**6)}
    problem = replace(PROBLEM, **sizes, readout="constant", noise_var=1e-12)
    assert solve_theory(problem).error == pytest.approx(error, abs=5e-4)


def test_three_tokens_are_worth_five_samples_of_he2():
    found = solve_theory(replace(PROBLEM, tokens=3))
    he2 = solve_theory(Problem(d=400, k=200, n=5 * 8000, noise_var=0.05, activation="he2"))
    assert found.error == pytest.approx(he2.error, rel=1e-4)
    assert found.mutual_information == pytest.approx(he2.mutual_information, rel=1e-3)


@pytest.mark.parametrize(
    ("readout", "n"),
    [("power:1", 2000), ("power:1", 30_000), ("constant", 30_000), ("gaussian", 20_000)],
)
def test_the_effective_rank_counts_the_eigenvalues_of_a_noisy_matrix(readout, n):
    """Eigenvalues repel one another, so a count scatters by about 1. The theory rounds."""
    problem = replace(PROBLEM, readout=readout, n=n)
    theory = solve_theory(problem)
    t = 4 * n / 400**2 / (0.05 + theory.error)
    counts = []
    for seed in range(8):
        teacher = replace(problem, seed=seed).teacher()
        noise = np.random.default_rng(seed).standard_normal((400, 400))
        observed = (
            teacher.architecture.matrix(teacher.weights) + (noise + noise.T) / (800 * t) ** 0.5
        )
        counts.append(np.sum(np.abs(np.linalg.eigvalsh(observed)) > 2 / t**0.5))
    assert abs(np.mean(counts) - theory.k_c) < 0.5 + 4 / 8**0.5
    assert theory.n_thresholds[theory.k_c - 1] < 1.01 * n < 1.02 * theory.n_thresholds[theory.k_c]
